"""What the caches tell the reader about lines that bounce, and cores that threads share."""

import pytest
from cpuscope._abi.kernels import cs_analysis
from kernels.scenarios import HEAP
from kernels.synthetic import READ, WRITE, Access, Driver, Instruction, Path, Record, Shape

from cpuscope.backends.engine.analyses.hierarchy import Hierarchy
from cpuscope.machine.presets import REFERENCE

STORE = Path((Instruction(0x1000, accesses=(Access(8, WRITE),)),))
SCAN = Path((Instruction(0x2000, accesses=(Access(8, READ, shape=Shape.STRING),)),))
TURNS, WAYS, L1_SET_BYTES = 20, 8, 4096


@pytest.mark.parametrize("scanned_words", [1, 100_000])
@pytest.mark.parametrize(("bytes_apart", "bounces"), [(8, TURNS - 6), (64, 0)])
def test_a_line_bounces_however_many_lookups_a_turn_has(scanned_words, bytes_apart, bounces):
    """It moves in each turn but the first. Each core's third move is its first bounce, and those
    of the last turn are yet to be reported."""
    hierarchy = Hierarchy(REFERENCE)
    with Driver(hierarchy) as driver:
        threads = driver.start_thread(), driver.start_thread()
        for turn in range(TURNS):
            store = Record(STORE, (HEAP + turn % 2 * bytes_apart,))
            scan = Record(SCAN, ((2 * HEAP, scanned_words),))
            driver.run((threads[turn % 2], [store, scan, store]))
        found = cs_analysis.from_address(hierarchy.handle).contention
    assert found == bounces


def test_a_write_takes_a_line_from_each_thread_of_a_shared_core():
    """Threads 0 and 255 share one, and have the line in different ways of their L1Is."""
    line = HEAP + L1_SET_BYTES - 64
    fetches = [Record(Path((Instruction(line + n * L1_SET_BYTES),))) for n in range(WAYS)]
    with Driver(Hierarchy(REFERENCE)) as driver:
        threads = [driver.start_thread() for _ in range(256)]
        driver.run(*((thread, [Record(STORE, (64 * thread.index,))]) for thread in threads))
        driver.run((threads[0], fetches[::-1]), (threads[255], fetches[1:-1] + fetches[:1]))
        hits = []
        for writer in threads[2:4]:
            driver.run((writer, [Record(STORE, (line,))]))
            hits.append(driver.events(writer)["CACHE.L1I.SNOOP.LOCAL.HIT"])
    assert hits == [1, 0]
