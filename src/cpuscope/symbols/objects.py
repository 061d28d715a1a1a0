"""One program or library: its functions, its variables and its lines."""

import bisect
import contextlib
import functools
import io
import lzma
import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from cpuscope._abi import protocol
from cpuscope.results.locations import Location
from cpuscope.symbols import cpython, elf
from cpuscope.symbols.debug_files import find_debug_file
from cpuscope.symbols.disassembly import Disassembler
from cpuscope.symbols.dwarf import Dwarf
from cpuscope.symbols.elf import Elf, Segment, Symbol
from cpuscope.symbols.functions import RANGE_FIELDS, Role, assign_roles, code_ranges
from cpuscope.symbols.go import GoTable, find_go_table
from cpuscope.symbols.lines import Locations
from cpuscope.symbols.mapped_files import MappedFile
from cpuscope.symbols.names import abridged, cause, demangled, label

_FROM_MEMORY = "it was deleted before it could be opened, so only its exported symbols are known"


class ObjectFile:
    """It adds whatever cannot be read to `problems`, and never raises."""

    def __init__(self, file: MappedFile, debug_folders: Sequence[str] = ()) -> None:
        self.file, self.label = file, label(file.path)
        self.name = os.path.basename(self.label).strip("[]")
        whole = 0, f"[{self.name}]".encode(), 0, Role.ORDINARY, False
        self.ranges = np.array([whole], RANGE_FIELDS)
        self.dwarf: Dwarf | None = None
        #: Why it lacks names or source lines.
        self.problems: list[str] = []
        #: The interpreter that it holds; or the name of one that is not understood.
        self.python: cpython.CPython | None = None
        self.other_python: str | None = None
        self._loads: list[Segment] = []
        self._symbols = np.empty(0, elf.SYMBOL_FIELDS)
        self._go: GoTable | None = None
        with self._noting("its symbols"), file.open() as opened:
            self._read(Elf(opened, file.loaded_at), debug_folders)

    @contextlib.contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, OverflowError, lzma.LZMAError) as error:
            self.problems.append(f"cannot read {what}: {cause(error)}")

    def _read(self, file: Elf, debug_folders: Sequence[str]) -> None:
        self._symbols = file.symbols()
        if file.has_dwarf:
            self.dwarf = Dwarf(self.file, file, debug_folders, self.problems)
        elif path := find_debug_file(self.file, file, debug_folders, self.problems):
            separate = MappedFile(path)
            with self._noting(f"its debug file {label(path)}"), separate.open() as opened:
                debug = Elf(opened)
                self._add_symbols(debug.symbols())
                if debug.has_dwarf:
                    self.dwarf = Dwarf(separate, debug, debug_folders, self.problems)
        elif self.file.loaded_at:
            self.problems.append(_FROM_MEMORY)
        with self._noting("its .gnu_debugdata"):
            if packed := file.contents(file.sections.get(b".gnu_debugdata")):
                self._add_symbols(Elf(io.BytesIO(lzma.decompress(packed))).symbols())
        with self._noting("its Go functions"):
            self._go = find_go_table(file)
        if self._go and b".symtab" not in file.sections:
            self._add_symbols(np.array(self._go.symbols, elf.SYMBOL_FIELDS))
        if len(ranges := code_ranges(file, self._symbols)):
            self.ranges = ranges
        self._loads = file.loads
        self._mark_roles(cpython.find_interpreter(file))

    def _add_symbols(self, symbols: elf.Symbols) -> None:
        self._symbols = np.concatenate([self._symbols, symbols])

    def _mark_roles(self, interpreter: cpython.CPython | str | None) -> None:
        roles = self._go.roles() if self._go else {}
        if isinstance(interpreter, cpython.CPython):
            self.python = interpreter
            functions = self.ranges[["address", "symbol"]].tolist()
            roles = cpython.interpreter_roles(interpreter, functions)
        elif interpreter:
            self.other_python = interpreter
        elif cpython.is_greenlet_module(self.name):
            self.ranges["role"][self.ranges["role"] == Role.ORDINARY] = Role.GREENLET
        assign_roles(self.ranges, roles)

    @property
    def debug_file(self) -> MappedFile | None:
        return self.dwarf.file if self.dwarf else None

    def function_name(self, index: int) -> str:
        address, symbol, *_ = self.ranges.item(index)
        return demangled(symbol) if symbol else f"{self.name}+{address:#x}"

    def range_offsets(self) -> NDArray[np.int64]:
        """Where each range lies in the file."""
        addresses = self.ranges["address"]
        offsets = np.zeros_like(addresses)
        for load in self._loads:
            inside = addresses - load.address < load.file_size
            offsets[inside] = addresses[inside] - load.address + load.offset
        return offsets.astype(np.int64)

    def addresses_of(self, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """The addresses that the linker gave to code at these places in the file."""
        unsigned = offsets.astype(np.uint64)
        addresses = unsigned.copy()
        for load in self._loads:
            inside = unsigned - load.offset < load.file_size
            if load.is_code:
                addresses[inside] = unsigned[inside] - load.offset + load.address
        return addresses.astype(np.int64)

    def holds(self, address: int) -> bool:
        return any(0 <= address - load.address < load.size for load in self._loads)

    @functools.cached_property
    def _variables(self) -> list[Symbol]:
        is_variable = (self._symbols["type"] == elf.VARIABLE) & (self._symbols["size"] > 0)
        found = map(Symbol._make, self._symbols[is_variable].tolist())
        return sorted(found, key=lambda s: (s.address, not s.name.startswith(b"_"), s.name))

    def variable_at(self, address: int) -> Symbol | None:
        after = bisect.bisect_right(self._variables, address, key=lambda symbol: symbol.address)
        before = self._variables[after - 1] if after else None
        return before if before and address < before.address + before.size else None

    def _branch_target(self, address: int) -> str:
        after = bisect.bisect_right(self.ranges["address"], address)
        start, symbol, *_ = self.ranges.item(after - 1)
        if not (after and self.holds(address) and symbol):
            return ""
        within = address - start
        return f" <{abridged(self.function_name(after - 1))}{f'+{within:#x}' * bool(within)}>"

    def disassemble(
        self, offsets: NDArray[np.int64], disassemble: Disassembler
    ) -> list[tuple[int, str]]:
        """The address and the text of the instruction at each of these places in the file."""
        found = []
        with self._noting("its code"), self.file.open() as opened:
            for offset, at in zip(
                offsets.tolist(), self.addresses_of(offsets).tolist(), strict=True
            ):
                opened.seek(offset)
                text, target = disassemble(opened.read(protocol.CS_LONGEST_INSTRUCTION), at)
                found.append((at, text + (self._branch_target(target) if target else "")))
        return found

    def locate(self, offsets: NDArray[np.int64], locations: Locations) -> NDArray[np.int64]:
        """The numbers of the source locations of the code at these places in the file."""
        unknown, addresses = Location(f"[{self.name}]", 0), self.addresses_of(offsets)
        if self.dwarf and self._loads:
            return self.dwarf.locate(addresses, self._loads[0].address, unknown, locations)
        if self._go:
            with self._noting("its source lines"):
                lines = self._go.lines(np.unique(addresses).tolist())
                numbers = [locations.number(lines.get(at, unknown)) for at in addresses.tolist()]
                return np.array(numbers, np.int64)
        return np.full(len(offsets), locations.number(unknown))
