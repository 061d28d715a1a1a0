"""The Python side of native/kernels/characteristics/."""

import ctypes
import struct
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from cpuscope import _abi
from cpuscope._abi import characteristics as c
from cpuscope._abi import protocol
from cpuscope.backends.engine.analyses.base import Analysis
from cpuscope.backends.engine.dataflow import Operation, RegisterNumbers
from cpuscope.backends.engine.reader import worker_limit
from cpuscope.errors import CpuscopeError
from cpuscope.events.characteristics import counters
from cpuscope.events.characteristics.groups import LEFTOVER
from cpuscope.events.characteristics.settings import MAX_INTERVALS, Settings
from cpuscope.tools.characterize.classify import Traced, groups_of
from cpuscope.tools.characterize.instructions import describer

_PARTS = {
    "ilp": c.CS_ILP,
    "mix": c.CS_MIX,
    "ppm": c.CS_PPM,
    "reg": c.CS_REGISTERS,
    "stride": c.CS_STRIDES,
    "footprint": c.CS_FOOTPRINT,
    "reuse": c.CS_REUSE,
    "blocks": c.CS_BLOCKS,
}
# Shares of about equal cost. All that needs the decoder is in one, so that it decodes once.
_HALVES = ("ilp", "reg", "mix", "stride", "blocks"), ("ppm", "footprint", "reuse")
_THIRDS = ("ilp", "reg", "mix"), ("ppm", "stride", "blocks"), ("footprint", "reuse")

_FACTS = _abi.packer(protocol.cs_facts, "length branch classes element")
_DESCRIPTION = _abi.packer(
    c.cs_description, "read_count write_count reads:bytes writes:bytes counter_count"
)


class LaneInterval(NamedTuple):
    """The part of one interval that one lane measured."""

    thread: int
    counts: counters.Counts
    #: Basic block (`cs_block_count.block`) -> its instructions.
    blocks: dict[int, int]


class LaneFindings(NamedTuple):
    """What a lane reports in addition to its counters."""

    intervals: list[LaneInterval]
    leftover_categories: set[str]


class _Descriptions:
    """The kernels' callback: describes each new encoding, as a `struct cs_description`."""

    def __init__(self, settings: Settings, parts: Collection[str]) -> None:
        self._settings = settings
        self._parts = parts
        self._describe = describer()
        self._numbers = RegisterNumbers()
        self._counters: dict[tuple[Operation, tuple[int, ...], int, int], bytes] = {}
        self.leftover_categories: set[str] = set()
        self.failure: CpuscopeError | None = None

    def write(self, code_at: int, facts_at: int, access: int, address: int) -> int:
        head = _FACTS.unpack(ctypes.string_at(facts_at, _FACTS.size))
        encoding = ctypes.string_at(code_at, head[0])
        try:
            operation, reads, writes, operands = self._describe(encoding, self._settings.as_mica)
            key = (operation, head[1:], access, operands)
            if (indices_bytes := self._counters.get(key)) is None:
                traced = Traced(head[1], head[2], head[3], access)
                indices_bytes = self._counters[key] = self._counter_indices(
                    operation, traced, operands
                )
            number = self._numbers.__getitem__
            registers = bytes(map(number, reads)), bytes(map(number, writes))
            packed = _DESCRIPTION.pack(len(reads), len(writes), *registers, len(indices_bytes) // 2)
        except Exception as error:  # It cannot pass through C, and must not become a wrong count.
            self.failure = CpuscopeError(
                f"cannot characterise the instruction {encoding.hex(' ')} ({error!r}); "
                "please report this, and meanwhile leave out ilp, mix and reg with --only"
            )
            return 0
        packed += indices_bytes
        ctypes.memmove(address, packed, len(packed))
        return len(packed)

    def _counter_indices(self, operation: Operation, traced: Traced, operands: int) -> bytes:
        indices = [counters.FIRST["registers"]] * operands
        if "mix" in self._parts:
            groups = groups_of(operation, traced, self._settings)
            names = self._settings.group_names
            indices += [counters.FIRST["groups"] + names.index(group) for group in groups]
            if traced.is_vector and operation.vector_bits:
                width = min((operation.vector_bits - 1 >> 6).bit_length(), 4)
                indices.append(counters.FIRST["vector_widths"] + width)
            if LEFTOVER in groups:
                self.leftover_categories.add(operation.category)
        return struct.pack(f"{len(indices)}H", *indices)


class Characteristics(Analysis):
    """Some of the analyses that `settings` ask for, on one lane."""

    def __init__(
        self,
        settings: Settings,
        parts: Collection[str],
        lane: int = 0,
        max_intervals: int = MAX_INTERVALS,
    ) -> None:
        self._settings = settings
        self._named = {*parts, "always"} if lane == 0 else set(parts)
        self._descriptions = _Descriptions(settings, parts)
        self._callback = _abi.callback(c.cs_settings, "describe", self._descriptions.write)
        self._counter_count = counters.FIRST["groups"] + len(settings.group_names)
        packed = c.cs_settings(
            describe=self._callback,
            interval=settings.interval or 0,
            max_intervals=max_intervals,
            parts=sum(_PARTS[part] for part in parts),
            group_count=len(settings.group_names),
            window_count=len(settings.windows),
            windows=settings.windows,
            block_shift=settings.block_size.bit_length() - 1,
            page_shift=settings.page_size.bit_length() - 1,
            as_mica=settings.as_mica,
            reuse_reads_only=settings.reuse == "reads",
        )
        self.handle = c.cs_characterizer_new(ctypes.byref(packed), lane)
        self.free_with(c.cs_characterizer_free)

    def events(self, counters_: Sequence[int], /) -> dict[str, int]:
        return counters.named(counters_, self._settings, self._named)

    def findings(self) -> LaneFindings:
        """Call it once all threads have ended."""
        if self._descriptions.failure:
            raise self._descriptions.failure
        return LaneFindings(list(self._intervals()), self._descriptions.leftover_categories)

    def _intervals(self) -> Iterator[LaneInterval]:
        length = ctypes.c_size_t()
        address = c.cs_characterizer_log(self.handle, ctypes.byref(length))
        if not address:
            return
        array = (ctypes.c_uint64 * length.value).from_address(address)
        words = iter(memoryview(array).cast("B").cast("Q"))
        for thread in words:
            row = [0] * self._counter_count
            for _ in range(next(words)):
                index = next(words)
                row[index] = next(words)
            blocks = {next(words): next(words) for _ in range(next(words))}
            counts = self.events(row).items()
            kept = {k: n for k, n in counts if n or not k.startswith(counters.REUSE_AT)}
            yield LaneInterval(thread, kept, blocks)


def lanes(settings: Settings, max_intervals: int = MAX_INTERVALS) -> list[Characteristics]:
    """The analyses that together measure what `settings` ask for."""
    wanted = {*settings.only, "blocks"} if settings.interval else set(settings.only)
    split = _THIRDS if worker_limit() >= len(_THIRDS) else _HALVES
    shares = [share for names in split if (share := wanted.intersection(names))]
    return [Characteristics(settings, share, i, max_intervals) for i, share in enumerate(shares)]
