"""All the code of a run, with a number for each function (native/kernels/profile/symbol_map.h)."""

import bisect
import queue
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cpuscope._abi import profile
from cpuscope.symbols.disassembly import disassembler
from cpuscope.symbols.dwarf import Dwarf
from cpuscope.symbols.generated import GeneratedCode, advice_for
from cpuscope.symbols.lines import Locations
from cpuscope.symbols.mapped_files import GENERATED_CODE, MappedFiles
from cpuscope.symbols.objects import ObjectFile

_FIRST_GENERATED = 1 << 31
#: By object and debug folders. The supervisor of a Python process may profile many blocks.
_parsed = weakref.WeakKeyDictionary[MappedFiles, dict[tuple[object, ...], ObjectFile]]()


class FunctionName(NamedTuple):
    name: str
    #: The path of its object.
    object: str


class Library:
    def __init__(self, debug_folders: Sequence[str] = (), reads_ahead: bool = False) -> None:
        """With `reads_ahead`, a thread reads each object's lines while the program runs."""
        self._debug_folders, self._reads_ahead = debug_folders, reads_ahead
        #: By `cs_path.object`.
        self.objects: dict[int, ObjectFile] = {}
        # The number of each object's first range, in order.
        self._firsts: list[tuple[int, ObjectFile]] = []
        self._next_function = profile.UNKNOWN_FUNCTION + 1
        self._files = MappedFiles()
        self.generated = GeneratedCode(self._files)
        self._generated: dict[str, int] = {}
        self._generated_names: list[str] = []
        self._unread: queue.SimpleQueue[Dwarf] = queue.SimpleQueue()
        self._reader: threading.Thread | None = None

    def use_code(self, files: MappedFiles, generated: GeneratedCode) -> None:
        """Both grow as the run goes on."""
        self._files, self.generated = files, generated

    def add(self, number: int) -> NDArray[np.void]:
        """Returns the object's code ranges, in the order of their offsets."""
        parsed, key = _parsed.setdefault(self._files, {}), (number, *self._debug_folders)
        if key not in parsed:
            parsed[key] = ObjectFile(self._files.files[number], self._debug_folders)
        found = self.objects[number] = parsed[key]
        ranges = np.zeros(len(found.ranges), np.dtype(profile.code_range))
        ranges["role"], ranges["is_entry"] = found.ranges["role"], found.ranges["is_entry"]
        ranges["start"] = found.range_offsets()
        ranges["function"] = found.ranges["owner"] + self._next_function
        self._firsts.append((self._next_function, found))
        self._next_function += len(ranges)
        if self._reads_ahead and found.dwarf:
            self._read_ahead(found.dwarf)
        return ranges[np.argsort(ranges["start"], kind="stable")]

    def _read_ahead(self, found: Dwarf) -> None:
        def read_all() -> None:
            while not self._unread.empty():
                self._unread.get().read()

        self._unread.put(found)
        if not (self._reader and self._reader.is_alive()):
            self._reader = threading.Thread(target=read_all, daemon=True)
            self._reader.start()

    def generated_function(self, offset: int) -> tuple[int, bool]:
        """The function's number, and whether it begins with the block at `offset`."""
        if function := self.generated.function_at(offset):
            is_entry = function.start == self.generated.address_of(offset)
            return self._number_generated(function.name), is_entry
        return self._number_generated(GENERATED_CODE), False

    def _number_generated(self, name: str) -> int:
        if name not in self._generated:
            self._generated[name] = _FIRST_GENERATED + len(self._generated)
            self._generated_names.append(name)
        return self._generated[name]

    def final_functions(
        self, places: NDArray[np.void], numbers: NDArray[np.uint32]
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Applies the names of generated code that came after it had run.

        `numbers` has the number of each function that the places refer to. Returns the index of
        each place's function, and `numbers` with any new ones added.
        """
        self.generated.read_late_names()
        owners, is_generated = places["function"].copy(), places["object"] == 0
        indices = {number: index for index, number in enumerate(numbers.tolist()) if index}
        owners[is_generated] = [
            indices.setdefault(self._number_generated(name), len(indices) + 1)
            for name, _ in self.generated.describe(places["offset"][is_generated].tolist())
        ]
        return owners, np.array([numbers[0], *indices], np.uint32)

    def advice_on_generated_code(self) -> str:
        return advice_for(self._files.paths)

    def range_of(self, function: int) -> tuple[ObjectFile, int] | None:
        if not profile.UNKNOWN_FUNCTION < function < _FIRST_GENERATED:
            return None
        after = bisect.bisect_right(self._firsts, function, key=lambda first: first[0])
        first, found = self._firsts[after - 1]
        return found, function - first

    def name_of(self, function: int) -> FunctionName:
        if code_range := self.range_of(function):
            return FunctionName(code_range[0].function_name(code_range[1]), code_range[0].label)
        if function < _FIRST_GENERATED:
            return FunctionName("[unknown]", "")
        return FunctionName(self._generated_names[function - _FIRST_GENERATED], GENERATED_CODE)

    def locate(self, places: NDArray[np.void], locations: Locations) -> NDArray[np.int64]:
        """The number of each place's source location."""
        numbers = np.zeros(len(places), np.int64)
        objects, offsets = places["object"].copy(), places["offset"].astype(np.int64)
        for number in np.flatnonzero(np.bincount(objects)).tolist():
            here = objects == number
            if number in self.objects:
                numbers[here] = self.objects[number].locate(offsets[here], locations)
            else:
                found = self.generated.describe(offsets[here].tolist())
                numbers[here] = [locations.number(location) for _, location in found]
        return numbers

    def disassemble(self, places: NDArray[np.void]) -> list[tuple[int, str]]:
        """The address and the text of each instruction of one function; none if that fails."""
        disassemble, offsets = disassembler(), places["offset"].astype(np.int64)
        if not disassemble or not len(places):
            return []
        if (found := self.objects.get(int(places["object"][0]))) is None:
            addresses = list(map(self.generated.address_of, offsets.tolist()))
            codes = map(self.generated.code_at, offsets.tolist())
            return [
                (at, disassemble(code, at)[0]) for at, code in zip(addresses, codes, strict=True)
            ]
        return found.disassemble(offsets, disassemble)

    def notes(self) -> list[str]:
        """What is wrong with the files' names or lines."""
        paths: dict[str, list[str]] = {}
        for path, problem in dict.fromkeys(self._problems()):
            paths.setdefault(problem, []).append(path)
        return [
            f"{some[0]}{f' and {len(some) - 1} more' if some[1:] else ''}: {problem}"
            for problem, some in paths.items()
        ]

    def _problems(self) -> Iterator[tuple[str, str]]:
        for found in self.objects.values():
            yield from ((found.label, problem) for problem in found.problems)
        yield from self.generated.problems()
