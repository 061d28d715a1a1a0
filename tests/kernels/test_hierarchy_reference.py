"""Every build of the hierarchy kernel against the plain reference, event by event."""

import ctypes
import itertools
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from cpuscope._abi.kernels import CS_MAX_ROUNDS, cs_analysis
from cpuscope._abi.model import cs_contact, cs_contacts, cs_hierarchy_watch
from kernels import synthetic
from kernels.hierarchy_reference import Reference
from kernels.scenarios import CODE, HEAP, LARGE, MIB, SHARED, WIDTHS, Program, cut_up, happened
from kernels.synthetic import (
    ANONYMOUS,
    HUGE_ADVISED,
    HUGE_EXPLICIT,
    HUGE_REFUSED,
    MODIFY,
    READ,
    WRITE,
    Access,
    Driver,
    Instruction,
    Path,
    Record,
)

from cpuscope.backends.engine.analyses.hierarchy import EVENTS, Hierarchy
from cpuscope.backends.engine.analyses.hierarchy_events import needs_detail
from cpuscope.machine.parameters import CacheShape, Prefetcher, TlbShape
from cpuscope.machine.presets import PRESETS, REFERENCE

WITHOUT_DETAIL = {name for name in EVENTS if not needs_detail(name)}


def small_machine(seed):
    rng = random.Random(seed)
    line = [64, 32, 64, 128, 256][seed % 5]

    def cache(sets, ways):
        count = rng.choice(ways)
        return CacheShape(rng.choice(sets) * count * line, count)

    def tlb(sets, ways):
        count = rng.choice(ways)
        return TlbShape(rng.choice(sets) * count, count)

    return replace(
        REFERENCE,
        line_bytes=line,
        l1i=cache([1, 3, 4], [1, 2, 8, 12]),
        l1d=cache([1, 3, 4], [1, 2, 8, 12, 20]),
        l2=cache([4, 5, 16], [2, 8, 10, 20]) if seed % 4 else None,
        ll=cache([7, 24, 32], [8, 11, 16, 70]),
        itlb=tlb([1, 2], [2, 4]),
        dtlb=tlb([1, 3], [2, 8, 16, 32, 72]),
        stlb=tlb([4, 6], [4, 8, 24]),
        huge_pages=["never", "madvise", "always"][seed % 3],
        fill_window=[32, 64, 32, 5, 0, 17][seed % 6],
        prefetcher=Prefetcher(rng.choice([0, 1, 2, 8]), rng.choice([1, 4, 16]), seed % 7 != 0),
    )


def random_script(rng, turns):
    """Steps over three processes' threads, which are named by number."""
    program, alive, started = Program(rng), [0], 1
    yield "map", 0, SHARED, SHARED + 8192, {"object": 1}
    yield "map", 0, SHARED + 8192, SHARED + 12288, {"object": 1}  # An alias of the first page.
    yield "map", 0, LARGE + 4096, LARGE + 9 * MIB, {"flags": ANONYMOUS | HUGE_ADVISED}
    yield "run", 0, program.records(500)
    for _ in range(turns):
        thread, luck = rng.choice(alive), rng.random()
        if luck < 0.2 and len(alive) < 5:
            yield rng.choice(["start", "start", "fork"]), thread
            alive.append(started)
            started += 1
        elif luck < 0.24 and len(alive) > 1:
            alive.remove(thread)
            yield "end", thread
        elif luck < 0.3:
            start = rng.choice([LARGE, HEAP]) + 2 * MIB * rng.randrange(4)
            flags = rng.choice([0, HUGE_EXPLICIT, ANONYMOUS, ANONYMOUS | HUGE_REFUSED])
            size = 2 * MIB if flags == HUGE_EXPLICIT else rng.choice([4096, MIB, 4 * MIB])
            yield "map", thread, start, start + size, {"flags": flags}
        elif luck < 0.33:
            yield "map", thread, SHARED, SHARED + 4096, {"object": rng.randrange(3), "offset": 4096}
        elif luck < 0.335:
            yield "reset", thread
        else:
            yield "run", thread, program.records(rng.choice([1, 2, 5, 30]))


def play(script, driver, reference=None, rng=None, after_run=None):
    """With `rng`, the slices end at random."""
    driver.start_thread()
    for verb, number, *rest in script:
        thread = driver.threads[number]
        if verb == "run":
            for slices in cut_up(rng, thread, *rest) if rng else [[(thread, *rest)]]:
                driver.run(*slices)
                after_run and after_run()
            reference and reference.run(thread, *rest)
        elif verb == "map":
            driver.map(thread.process, *rest[:2], **rest[2])
            reference and reference.space_changed(thread.process, *rest[:2])
        elif verb == "end":
            driver.end_thread(thread)
            reference and reference.end_thread(thread)
        elif verb == "reset":
            driver.analyses[0].reset()
            reference and reference.reset()
        else:
            process = driver.start_process(thread.process) if verb == "fork" else thread.process
            driver.start_thread(process, thread)


def watched_transfers(model, script):
    """The events and the transfers of a run with cs_hierarchy_watch."""
    hierarchy, by_round, transfers = Hierarchy(model), (cs_contacts * CS_MAX_ROUNDS)(), []
    cs_hierarchy_watch(hierarchy.handle, ctypes.byref(by_round))
    in_turn = itertools.cycle(by_round)

    def collect():
        contacts = next(in_turn)
        numbers = {thread.address: thread.index for thread in driver.threads}
        for each in synthetic.items_of(contacts, cs_contact):
            record = driver.records[each.record]
            elements = [pair for touched in record.steps[each.instruction][1] for pair in touched]
            touched = {a + n for a, size in elements for n in range(size)}
            assert touched.issuperset(range(each.address, each.address + each.size))
            if each.transfer:
                how = [None, "L1D", "L2"][each.transfer - 1]
                place = id(record), each.instruction, each.address
                transfers.append((numbers[each.thread], numbers[each.holder], *place, how))
        contacts.count = 0

    with Driver(hierarchy, first_stages=len(script) % 2) as driver:
        play(script, driver, after_run=collect)
        return happened(driver.events(), model.ll_alias), transfers


def counts_without_detail(model, width, script, rng):
    """Each thread's. Now and then detail is wanted, as when blocks of Python nest."""
    hierarchy = Hierarchy(model, widest_vectors=width)
    wishes = itertools.cycle([WITHOUT_DETAIL] * 9 + [None])
    hierarchy.keep_to(WITHOUT_DETAIL)
    with Driver(hierarchy, first_stages=rng.randrange(3)) as driver:
        play(script, driver, rng=rng, after_run=lambda: hierarchy.keep_to(next(wishes)))
        hierarchy.keep_to(WITHOUT_DETAIL)
        return [happened(driver.events(thread), model.ll_alias) for thread in driver.threads]


def check(model, seed, turns):
    rng = random.Random(seed)
    script, reference = list(random_script(rng, turns)), Reference(model)
    with Driver(Hierarchy(model)) as driver:
        play(script, driver, reference)
        expected = [happened(reference.by_thread[thread]) for thread in driver.threads]
        assert [happened(driver.events(t), model.ll_alias) for t in driver.threads] == expected
        totals = happened(driver.events(), model.ll_alias)

    for width in WIDTHS:
        charged = width == WIDTHS[seed % 3]
        hierarchy, stages = Hierarchy(model, widest_vectors=width), rng.randrange(4)
        with Driver(hierarchy, charged=charged, first_stages=stages) as driver:
            play(script, driver, rng=rng)
            assert [happened(driver.events(t), model.ll_alias) for t in driver.threads] == expected
            for pc, events in driver.events_by_instruction().items() if charged else ():
                assert happened(events, model.ll_alias) == happened(reference.by_pc[pc])

        assert counts_without_detail(model, width, script, rng) == [
            {name: n for name, n in events.items() if name in WITHOUT_DETAIL} for events in expected
        ]

    events, transfers = watched_transfers(model, script)
    assert events == totals
    assert sorted(transfers, key=str) == sorted(
        ((t.index, h.index, id(record), *rest) for t, h, record, *rest in reference.transfers),
        key=str,
    )
    return totals


@pytest.mark.parametrize("seed", range(6))
def test_small_machines_agree_with_the_reference(seed):
    check(small_machine(seed), seed, turns=60)


@pytest.mark.parametrize("name", ["reference", "icelake"])
def test_presets_agree_with_the_reference(name):
    check(PRESETS[name], 100, turns=40)


def test_a_crowd_of_threads_on_a_few_lines_agrees_with_the_reference():
    """More cores than a word of the directory has bits. They all end, and others follow."""
    rng, script, started = random.Random(6), [], 1
    paths = [Path((Instruction(CODE, 4, (Access(8, each),)),)) for each in (READ, WRITE, MODIFY)]

    def run(thread):
        chosen = rng.choices(paths, [6, 1, 1], k=rng.randint(1, 3))
        return "run", thread, [Record(p, (HEAP + 64 * rng.randrange(5) ** 3,)) for p in chosen]

    for size in 80, 7:
        crowd = range(started, started := started + size)
        script += [("start", 0)] * size
        script += map(run, rng.choices([0, *crowd], k=12 * size))
        script += [("end", thread) for thread in crowd]
        script += map(run, [0] * 20)
    model = replace(REFERENCE, ll=CacheShape(MIB, 16))
    reference = Reference(model)
    with Driver(Hierarchy(model)) as driver:
        play(script, driver, reference)
        for thread in driver.threads:
            assert happened(driver.events(thread), "L3") == happened(reference.by_thread[thread])
        assert driver.events()["LDST.DSRC.REMOTE.HITM.RET"] > 200


@pytest.mark.parametrize("earlier", [20, 1500])
@pytest.mark.parametrize("events", [WITHOUT_DETAIL, None], ids=["plain", "detailed"])
@pytest.mark.parametrize("model", [PRESETS["icelake"], small_machine(2)], ids=["usual", "small"])
def test_a_reset_machine_counts_as_a_new_one(model, events, earlier):
    records = Program(random.Random(3)).records(earlier)

    def counts(*runs):
        hierarchy = Hierarchy(model)
        hierarchy.keep_to(events)
        with Driver(hierarchy) as driver:
            thread = driver.start_thread()
            driver.map(thread.process, LARGE, LARGE + 12 * MIB, flags=HUGE_EXPLICIT)
            for run in runs:
                hierarchy.reset()
                driver.run((thread, run))
            return Counter(driver.events())

    assert counts(records, records[::-1]) == counts(records) + counts(records[::-1])


def test_merges_do_not_depend_on_what_was_wanted_earlier():
    records = Program(random.Random(4)).records(60)

    def later_counts(earlier_wish):
        hierarchy, totals = Hierarchy(REFERENCE), Counter()
        with Driver(hierarchy) as driver:
            thread = driver.start_thread()
            for earlier, later in zip(records[::2], records[1::2], strict=True):
                hierarchy.keep_to(earlier_wish)
                driver.run((thread, [earlier]))
                hierarchy.keep_to(None)
                totals.subtract(driver.events())
                driver.run((thread, [later]))
                totals.update(driver.events())
        return totals

    assert later_counts(WITHOUT_DETAIL) == later_counts(None)
    assert later_counts(None)["CACHE.L1D.MERGE"]


@pytest.mark.parametrize("width", WIDTHS)
def test_requests_that_are_put_off_and_served_by_another_thread(width):
    """Small caches of the usual form, so that there are enough misses for many parcels."""
    caches = {"l1i": CacheShape(1024, 8), "l1d": CacheShape(2048, 8), "l2": CacheShape(8192, 16)}
    model = replace(REFERENCE, ll=CacheShape(3 * 8192, 16), **caches)
    rng = random.Random(width)
    records, reference = Program(rng).records(1500), Reference(model)
    hierarchy = Hierarchy(model, widest_vectors=width)
    hierarchy.keep_to(WITHOUT_DETAIL)
    help_out = cs_analysis.from_address(hierarchy.handle).help
    with Driver(hierarchy) as driver, ThreadPoolExecutor(1) as helper:
        thread = driver.start_thread()
        reference.run(thread, records)
        for start in range(0, len(records), 100):
            helping = helper.submit(lambda: sum(help_out(hierarchy.handle) for _ in range(300)))
            driver.run((thread, records[start : start + 100]))
        helping.result()
        expected = happened(reference.by_thread[thread])
        assert happened(driver.events(), model.ll_alias) == {
            name: n for name, n in expected.items() if name in WITHOUT_DETAIL
        }

        # With no help the backlog fills up, and a detailed run has none.
        with Driver(Hierarchy(model)) as detailed:
            detailed.run((detailed.start_thread(), records * 13))
            driver.run((thread, records * 12))
            assert driver.events().items() <= detailed.events().items()
            assert driver.events()["CACHE.L2.ACCESS"] > 20 * 4096


@pytest.mark.parametrize(
    "event", ["CACHE.L1D.MERGE", "INST.LOAD.DSRC.L2.RET", "CACHE.L1D.SNOOP.REMOTE.HIT"]
)
def test_the_charges_of_one_event_are_enough_to_place_it(event):
    script, reference = list(random_script(random.Random(5), 25)), Reference(REFERENCE)
    script[3] = ("run", 0, script[3][2][:100])
    with Driver(Hierarchy(REFERENCE), charged=True) as driver:
        driver.want_only(event)
        play(script, driver, reference)
        placed = {pc: events[event] for pc, events in driver.events_by_instruction().items()}
    assert placed == {pc: events[event] for pc, events in reference.by_pc.items()}
    assert any(placed.values())


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_many_machines_agree_and_reach_every_event():
    reached = set()
    for seed in range(6, 128):
        reached.update(check(small_machine(seed), seed, turns=120))
    assert set(happened(dict.fromkeys(Hierarchy(REFERENCE).sums, 1), "L3")) <= reached
