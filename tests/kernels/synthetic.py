"""Feeds made-up traces to analyses (native/kernels/trace.h), with no engine, on any architecture.

    load = Instruction(pc=0x1000, accesses=(Access(8, READ),))
    with Driver(Hierarchy(model)) as driver:
        thread = driver.start_thread()
        driver.run((thread, [Record(Path((load,)), values=(address,)) for address in addresses]))
        driver.events(thread)["CACHE.L1D.MISS"]

A record says in plain terms what ran (`Record.steps`), which is all that a reference needs.
"""

import ctypes
import enum
import itertools
from collections import Counter, defaultdict
from ctypes import c_bool
from ctypes import c_uint64 as u64
from dataclasses import dataclass
from functools import cached_property

from cpuscope import _abi
from cpuscope._abi import kernels, protocol

READ, WRITE, HINT, MASKED = (
    protocol.CS_READ,
    protocol.CS_WRITE,
    protocol.CS_HINT,
    protocol.CS_MASKED,
)
MODIFY = READ | WRITE
ANONYMOUS, HUGE_ADVISED = kernels.CS_ANONYMOUS, kernels.CS_HUGE_ADVISED
HUGE_REFUSED, HUGE_EXPLICIT = kernels.CS_HUGE_REFUSED, kernels.CS_HUGE_EXPLICIT


def _with_short_names(constants):
    names = {each.name.removeprefix("CS_").removeprefix("DIRECT_"): each for each in constants}
    names = {name.replace("NO_BRANCH", "NONE"): int(value) for name, value in names.items()}
    return enum.IntEnum(constants.__name__, names)


Branch = _with_short_names(protocol.cs_branch)
Shape = _with_short_names(protocol.cs_shape)
Notice = _with_short_names(kernels.cs_notice_kind)


@dataclass(frozen=True)
class Access:
    """Its value in a record is an address, or by shape: SIZED (address, size); STRING (address,
    count), which runs downwards if negative; INDEXED (base, indices), scaled by the size."""

    size: int
    direction: int
    displacement: int = 0
    shape: Shape = Shape.PLAIN

    def words(self, value):
        if self.shape == Shape.STRING:
            return [value[0], value[0] + value[1] * self.size]
        if self.shape == Shape.SIZED:
            return [value[0] - self.displacement, value[1]]
        if self.shape == Shape.INDEXED:
            return [value[0] - self.displacement, *value[1]]
        return [value - self.displacement]

    def elements(self, value, lanes):
        """The (address, size) of each single access, given the active lanes."""
        if self.shape == Shape.SIZED:
            return [value]
        if self.shape == Shape.STRING:
            first, indices = value[0], range(0, value[1], 1 if value[1] > 0 else -1)
        elif self.shape == Shape.INDEXED:
            first, indices = value[0], [value[1][lane] for lane in lanes]
        else:
            by_shape = {Shape.PLAIN: [0], Shape.LANES: lanes, Shape.PACKED: range(len(lanes))}
            first, indices = value, by_shape[self.shape]
        return [(first + index * self.size, self.size) for index in indices]


@dataclass(frozen=True)
class Instruction:
    pc: int
    length: int = 4
    accesses: tuple[Access, ...] = ()
    branch: Branch = Branch.NONE
    taken: bool = False
    lanes: int = 1
    classes: int = 0
    code: bytes = bytes(16)


@dataclass(frozen=True, eq=False)
class Path:
    instructions: tuple[Instruction, ...]
    object: int = 0
    object_offset: int = 0

    @property
    def accesses(self):
        return [access for each in self.instructions for access in each.accesses]

    @cached_property
    def is_dynamic(self):
        is_masked = any(each.classes & MASKED for each in self.instructions)
        return is_masked or any(access.shape != Shape.PLAIN for access in self.accesses)

    @cached_property
    def described(self):
        """Slots hold the accesses' values, then the masks, then the target and the frame."""
        path = kernels.cs_path(self.instructions[0].pc, self.object, self.object_offset)
        slot = 1
        for index, each in enumerate(self.instructions):
            facts = protocol.cs_facts(each.length, each.branch, each.classes, lanes=each.lanes)
            facts.access_count = len(each.accesses)
            path.instructions[index] = kernels.cs_instruction(
                each.pc,
                ctypes.cast(each.code, ctypes.c_void_p).value or 0,
                facts,
                each.taken,
                path.access_count,
            )
            for access in each.accesses:
                operand = protocol.cs_operand(
                    access.displacement, access.size, access.direction, access.shape
                )
                operand.scale, operand.index_size, operand.elements = access.size, 8, each.lanes
                path.accesses[path.access_count] = kernels.cs_access(operand, index, slot)
                path.access_count += 1
                widths = {Shape.SIZED: 2, Shape.STRING: 2, Shape.INDEXED: 1 + each.lanes}
                slot += widths.get(access.shape, 1)
        for index, each in enumerate(self.instructions):
            if each.classes & MASKED:
                path.instructions[index].mask_slot, slot = slot, slot + 1
        path.instruction_count = len(self.instructions)
        last = self.instructions[-1].branch
        path.target_slot = slot if last >= Branch.INDIRECT_JUMP else 0
        if last in (Branch.CALL, Branch.INDIRECT_CALL, Branch.RETURN):
            path.frame_slot = slot + 1
        return path


@dataclass(frozen=True, eq=False)
class Record:
    path: Path
    #: One for each access of the path.
    values: tuple = ()
    #: One for each masked instruction.
    masks: tuple[int, ...] = ()
    target: int = 0
    frame: int = 0

    @cached_property
    def steps(self):
        """Each instruction, with the (address, size) elements of each of its accesses."""
        values, masks, steps = iter(self.values), iter(self.masks), []
        for each in self.path.instructions:
            mask = next(masks) if each.classes & MASKED else -1
            lanes = [lane for lane in range(each.lanes) if mask >> lane & 1]
            steps.append((each, [access.elements(next(values), lanes) for access in each.accesses]))
        return steps

    @cached_property
    def slots(self):
        pairs = zip(self.path.accesses, self.values, strict=True)
        words = [word for access, value in pairs for word in access.words(value)]
        has_ending = self.path.instructions[-1].branch >= Branch.CALL
        return [*words, *self.masks, *([self.target, self.frame] if has_ending else [])]


def items_of(growing_array, item):
    """Those of a `cs_charges` or a `cs_contacts`."""
    return list((item * growing_array.count).from_address(growing_array.items))


class Process:
    """An address space and its code. `mappings` holds every (start, end, object, offset, flags)
    so far; the latest that covers an address is in force."""

    def __init__(self, number, parent, describe):
        self.number, self.space = number, kernels.cs_space_new(number, parent and parent.space)
        self.mappings = list(parent.mappings) if parent else []
        self.code = kernels.cs_code(describe)


class Thread:
    def __init__(self, index, process, counter_count):
        self.index, self.process, self.has_ended = index, process, False
        self.counters = (u64 * counter_count)()
        code, counters = ctypes.addressof(process.code), ctypes.addressof(self.counters)
        self.c = kernels.cs_thread(
            index, process.number, index + 1, process.space, code, counters=counters
        )
        self.address = ctypes.addressof(self.c)


class Driver:
    """Plays the reader's part for the analyses of one lane. With `charged`, it collects their
    charges itself, for `events_by_instruction`."""

    def __init__(self, *analyses, charged=False, first_stages=0):
        self.analyses, self.threads, self.processes = analyses, [], []
        self._c = [kernels.cs_analysis.from_address(analysis.handle) for analysis in analyses]
        self._counter_count = 0
        self._charges = [kernels.cs_charges() for _ in analyses]
        for index, c in enumerate(self._c):
            c.analysis_index, c.first_counter = index, self._counter_count
            self._counter_count += c.counter_count
            if charged:
                c.charges = ctypes.addressof(self._charges[index])
        self._stages = []
        for analysis, c in zip(analyses, self._c, strict=True):
            if c.split:
                stages = (ctypes.c_void_p * first_stages)()
                c.split(analysis.handle, ctypes.addressof(stages), first_stages)
                self._stages += map(kernels.cs_analysis.from_address, stages)
        self._is_charged, self._ids, self._paths, self._wanted = charged, {}, [], []
        self._describe = _abi.callback(kernels.cs_code, "describe", self._write_path)
        self._runs, self._charged = Counter(), defaultdict(Counter)
        #: Of the latest `run`: the address of a record's header -> the record.
        self.records = {}

    def _write_path(self, _code, id, address):
        path = self._paths[id].described
        ctypes.memmove(address, ctypes.byref(path), ctypes.sizeof(path))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for thread in self.threads:
            self.end_thread(thread)
        for process in self.processes:
            self.notify(Notice.CODE_ENDING, code=ctypes.addressof(process.code))
            self.notify(Notice.SPACE_ENDING, space=process.space)
            kernels.cs_space_free(process.space)

    def want_only(self, event):
        """Lets the analyses leave out the charges that `event` does not need."""
        for analysis, c in zip(self.analyses, self._c, strict=True):
            needed = dict(analysis.sums.get(event, ()))
            wanted = [counter in needed for counter in range(c.counter_count)]
            self._wanted.append((c_bool * len(wanted))(*wanted))
            kernels.cs_charges.from_address(c.charges).wanted = ctypes.addressof(self._wanted[-1])

    def notify(self, kind, **fields):
        notice = kernels.cs_notice(kind, **{name: value or 0 for name, value in fields.items()})
        for analysis, c in zip(self.analyses, self._c, strict=True):
            c.notify(analysis.handle, ctypes.addressof(notice))

    def start_process(self, parent=None):
        self.processes.append(Process(len(self.processes) + 1, parent, self._describe))
        return self.processes[-1]

    def start_thread(self, process=None, parent=None):
        """In the first process, unless another is given."""
        process = process or (self.processes[0] if self.processes else self.start_process())
        thread = Thread(len(self.threads), process, self._counter_count)
        self.threads.append(thread)
        self.notify(Notice.THREAD_STARTED, thread=thread.address, parent=parent and parent.address)
        return thread

    def end_thread(self, thread):
        if not thread.has_ended:
            thread.has_ended = True
            self.notify(Notice.CODE_LEAVING, thread=thread.address, code=thread.c.code)
            self.notify(Notice.THREAD_ENDING, thread=thread.address)

    def map(self, process, start, end, *, object=0, offset=0, flags=0):
        process.mappings.append((start, end, object, offset, flags))
        mapping = ctypes.byref(kernels.cs_mapping(start, end, object, offset, flags))
        kernels.cs_space_map(process.space, mapping)
        self.notify(Notice.SPACE_CHANGED, space=process.space, start=start, end=end)

    def run(self, *slices):
        """Hands over (thread, records) pairs in one call."""
        self.records, c_slices, self._buffers = {}, [], []
        for thread, records in slices:
            encoded = [[self._header(record), *record.slots] for record in records]
            words = list(itertools.chain(*encoded))
            self._buffers.append((u64 * (len(words) + 16))(*words, *[0x5A5A5A5A5A5A5A7F] * 16))
            begin = end = ctypes.addressof(self._buffers[-1])
            for record, its_words in zip(records, encoded, strict=True):
                self.records[end] = record
                self._runs[record.path] += 1
                end += 8 * len(its_words)
            c_slices.append(kernels.cs_slice(thread.address, begin, end))
        array = (kernels.cs_slice * len(c_slices))(*c_slices)
        for stage in self._stages:
            stage.consume(ctypes.addressof(stage), ctypes.addressof(array), len(array))
        for analysis, c in zip(self.analyses, self._c, strict=True):
            c.consume(analysis.handle, ctypes.addressof(array), len(array))
            if self._is_charged:
                self._collect(c)

    def _header(self, record):
        if record.path not in self._ids:
            self._ids[record.path] = len(self._paths)
            self._paths.append(record.path)
        undefined = 0xDEADBEEF << 32
        flags = record.path.is_dynamic << 7 | 1 + len(record.slots)
        return undefined | self._ids[record.path] << 8 | flags

    def _collect(self, c):
        charges = kernels.cs_charges.from_address(c.charges)
        order = {address: n for n, address in enumerate(self.records)}
        items = items_of(charges, kernels.cs_charge)
        places = [order[charge.record] for charge in items]
        assert places == sorted(places), "charges must come in trace order"
        for charge in items:
            path = self.records[charge.record].path
            self._charged[path, charge.instruction][c.first_counter + charge.counter] += (
                charge.amount
            )
        charges.count = 0

    def _events(self, counters):
        events = {}
        for analysis, c in zip(self.analyses, self._c, strict=True):
            events |= analysis.events(counters[c.first_counter :][: c.counter_count])
        return events

    def events(self, *threads):
        """The events of these threads, or of all, added up."""
        threads = threads or self.threads
        for thread in threads:
            if not thread.has_ended:
                self.notify(Notice.COUNTERS_WANTED, thread=thread.address)
        return self._events([sum(n) for n in zip(*(t.counters for t in threads), strict=True)])

    def events_by_instruction(self):
        """{pc: events}, from `tally` and the charges alone."""
        rows = defaultdict(u64 * self._counter_count)
        for path, times in self._runs.items():
            for index, instruction in enumerate(path.instructions):
                row = rows[instruction.pc]
                for analysis, c in zip(self.analyses, self._c, strict=True):
                    own = ctypes.addressof(row) + 8 * c.first_counter
                    c.tally(analysis.handle, ctypes.addressof(path.described), index, times, own)
                for counter, amount in self._charged[path, index].items():
                    row[counter] += amount
        return {pc: self._events(list(row)) for pc, row in rows.items()}
