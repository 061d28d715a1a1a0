"""Source lines and inlined calls. symbolic turns DWARF into a "symcache" of sorted tables."""

import contextlib
import os
import struct
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cpuscope._util.disk_cache import DiskCache
from cpuscope.results.locations import Location
from cpuscope.symbols.mapped_files import MappedFile
from cpuscope.symbols.names import demangled

# The format is private to symbolic, so pyproject.toml pins its version, and `_FORMAT` is checked.
# Its public interface, `SymCache.lookup`, takes one address at a time, at 14 µs each: seconds for
# an interpreter's profile, and six times the cost of reading the tables.
_HEADER = struct.Struct("<4sI36xIIIII16x")
_FORMAT = (b"SYMC", 9)
_WORDS = (6, 4, 4, 1)  # in a file, a function, a source location and a range
_NONE = 0xFFFF_FFFF
_WORTH_CACHING_BYTES = 256 << 10


class Locations:
    """Numbers locations. A caller comes before what is inlined into it."""

    def __init__(self) -> None:
        self.in_order: list[Location] = []
        self._numbers: dict[Location, int] = {}

    def number(self, location: Location) -> int:
        number = self._numbers.setdefault(location, len(self.in_order))
        if number == len(self.in_order):
            self.in_order.append(location)
        return number

    def number_stack(self, stack: Sequence[Location]) -> int:
        """That of the last, where each is inlined into the one before it."""
        number = self.number(stack[0])
        for location in stack[1:]:
            number = self.number(location._replace(caller=number))
        return number


class LineTable:
    def __init__(self, symcache: memoryview) -> None:
        magic, version, *counts, _ = _HEADER.unpack_from(symcache)
        if (magic, version) != _FORMAT:
            raise ValueError("this version of symbolic is not the one that cpuscope asks for")
        tables, at = [], _HEADER.size
        for count, words in zip(counts, _WORDS, strict=True):
            tables.append(np.frombuffer(symcache, "<u4", count * words, at).reshape(count, words))
            at += 4 * count * words + 7 & ~7
        self._files, self._functions, self._locations, ranges = tables
        self._starts, self._strings = ranges[:, 0], symcache[at:]

    @property
    def is_empty(self) -> bool:
        return not len(self._files)

    def ranges_of(self, addresses: NDArray[np.int64]) -> NDArray[np.int64]:
        """Addresses of one range have one location. -1 is before all ranges."""
        return np.searchsorted(self._starts, addresses.astype(np.uint32), "right") - 1

    def locate(
        self, addresses: NDArray[np.int64], unknown: Location, locations: Locations
    ) -> NDArray[np.int64]:
        """`addresses` count from the object's first segment. Returns their locations' numbers."""
        distinct, inverse = np.unique(self.ranges_of(addresses), return_inverse=True)
        paths: dict[int, str] = {}
        names: dict[int, str] = {}
        numbers: dict[tuple[int, ...], int] = {}

        def number(row: tuple[int, ...]) -> int:
            if row in numbers:
                return numbers[row]
            file, line, function, caller = row
            if file not in paths and file != _NONE:
                paths[file] = self._path(file)
            location = unknown if file == _NONE else Location(paths[file], line)
            if caller != _NONE:
                if function not in names:
                    names[function] = demangled(self._string(self._functions[function, 0]))
                outer = number(tuple(self._locations[caller].tolist()))
                location = Location(*location[:2], names[function], outer)
            numbers[row] = locations.number(location)
            return numbers[row]

        # The last of the source locations belong to the ranges, one each.
        rows = self._locations[len(self._locations) - len(self._starts) + distinct[distinct >= 0]]
        before_all = [locations.number(unknown) for _ in distinct[distinct < 0]]
        found = [*before_all, *map(number, map(tuple, rows.tolist()))]
        return np.array(found, np.int64)[inverse]

    def _path(self, file: int) -> str:
        parts = (self._string(at).decode(errors="backslashreplace") for at in self._files[file, :3])
        return os.path.normpath(os.path.join(*parts))

    def _string(self, start: int) -> bytes:
        """Each follows its length, in LEB128."""
        if start == _NONE:
            return b""
        at, size, shift = int(start), 0, 0
        while True:
            size |= (self._strings[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
            if self._strings[at - 1] < 0x80:
                return bytes(self._strings[at : at + size])


def read_lines(file: MappedFile) -> LineTable:
    """Raises ValueError if the DWARF is unreadable. Large tables are kept with the translations."""
    with contextlib.closing(DiskCache(__name__, "symbolic")) as cache:
        kind = "lines" if file.content is None else f"lines{zlib.crc32(file.content):08x}"
        name = cache.name_for(file.path, kind) if file.is_at_its_path else None
        kept = cache.load(name, lambda size: memoryview(bytearray(size))) if name else None
        symcache = kept or _convert(file)
        table = LineTable(symcache)
        if name and not kept and len(symcache) > _WORTH_CACHING_BYTES:
            cache.store(name, [symcache])
            cache.trim()
        return table


def _convert(file: MappedFile) -> memoryview:
    from symbolic.debuginfo import Archive
    from symbolic.exceptions import SymbolicError

    try:
        with file.open_with_descriptor() as opened:  # symbolic takes only paths that are UTF-8.
            [found] = Archive.open(f"/proc/self/fd/{opened.fileno()}").iter_objects()
        return memoryview(found.make_symcache().open_stream().read())
    except (OSError, SymbolicError) as error:
        raise ValueError(str(error).partition("\n")[0]) from error
