"""Says what a contended address is, and which of the program's own lines a place belongs to."""

import functools
import operator
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cpuscope._abi.sharing import ON_HEAP, ON_STACK
from cpuscope.backends.engine.analyses.sharing import Sharing
from cpuscope.results.locations import is_system_file, with_callers
from cpuscope.results.sharing import Frame, Variable
from cpuscope.symbols.library import FunctionName
from cpuscope.symbols.lines import Locations
from cpuscope.symbols.members import Types, member_path
from cpuscope.symbols.names import abridged, demangled
from cpuscope.symbols.objects import ObjectFile
from cpuscope.symbols.sources import read_source

_RUNTIMES = re.compile(
    r"(ld-|lib(c|m|pthread|gcc_s|atomic|stdc\+\+|c\+\+(abi)?|g?i?omp5?|(je|mi|tc)malloc\w*)[.-])"
)
_STANDARD = re.compile(
    r"(\S+ )?<?(std|__gnu_cxx|core|alloc|__rustc)::|operator new|__aarch64_|_*(rust|rdl|pthread)_"
)
_INSTALLED = re.compile(r"/(site-packages|dist-packages|lib-dynload)/|/libffi[.-]")
_MAX_FRAMES = 8
# All that a use's home depends on, but for its type.
_HOME_FIELDS = "start", "size", "kind", "context", "python_line", "is_shared"
_whereabouts = operator.attrgetter("space", "address", *(f"home_{name}" for name in _HOME_FIELDS))


class Home(NamedTuple):
    variable: Variable
    start: int
    #: Its DWARF type, where one was found.
    type: Any = None

    def member_at(self, address: int) -> str | None:
        path = member_path(self.type, address - self.start)
        return self.variable.name.partition(" in ")[0] + path if path else None


class VariableResolver:
    def __init__(self, sharing: Sharing, keeps_source: bool) -> None:
        self._library, self._line_bytes = sharing.library, sharing.line_bytes
        self._places, self._contexts = sharing.places(), sharing.contexts()
        self._numbers = sharing.function_numbers().tolist()
        self._python_lines, self._python_functions = (
            sharing.python_lines(),
            sharing.python_functions(),
        )
        self._interpreters = {each.label for each in self._library.objects.values() if each.python}
        self._locations = Locations()
        self._keeps_source = keeps_source
        # By space: each object, and what to add to its addresses. The latest come first.
        self._loads: dict[int, list[tuple[ObjectFile, int]]] = {}
        for pc, offset, number, space, _ in sharing.loads().tolist()[::-1]:
            found = self._library.objects[number]
            self._loads.setdefault(space, []).append((found, pc - _address(found, offset)))
        self._types = functools.cache(lambda found: Types(found.debug_file))
        self._frames_at = functools.cache(self._find_frames)
        self.code_of = functools.cache(self._find_code)
        self._allocated_by = functools.cache(self._find_allocation)
        self._object_at = functools.cache(self._find_object)
        self._with_text = functools.cache(self._add_text)
        self._homes: dict[tuple[int, ...], Home] = {}
        self._text = functools.cache(lambda file, line: read_source(file, [line]).get(line))

    def _function_at(self, place: int) -> FunctionName:
        return self._library.name_of(self._numbers[self._places["function"][place]])

    def python_frame(self, python_line: int) -> Frame | None:
        if not python_line:
            return None
        function, line, *_ = self._python_lines[python_line].tolist()
        name, file, *_ = self._python_functions[function]
        return self._with_text(Frame(name, file, line))

    def _find_frames(self, place: int) -> list[tuple[Frame, bool]]:
        """The inlined functions there, and the real one; each with whether it is a library's."""
        here = self._places[place : place + 1]
        name, path = self._function_at(place)
        [number] = self._library.locate(here, self._locations)
        is_runtime = bool(_RUNTIMES.match(os.path.basename(path)))
        is_runtime |= path in self._interpreters or bool(_INSTALLED.search(path))
        frames = [
            Frame(each.inlined or name, each.file, each.line)
            for each in with_callers(self._locations.in_order, int(number))
        ]
        return [
            (f, is_runtime or is_system_file(f.file) or bool(_STANDARD.match(abridged(f.function))))
            for f in frames
        ]

    def _stack(self, place: int, context: int, python_line: int) -> Iterator[tuple[Frame, bool]]:
        """A Python line takes the place of the interpreter's frames and all below them."""
        python, innermost = self.python_frame(python_line), place
        while place:
            is_python = python and self._function_at(place).object in self._interpreters
            if not is_python or place == innermost:
                yield from self._frames_at(place)
            if is_python:
                break
            context, place, *_ = self._contexts[context].tolist()
        if python:
            yield python, False

    def _add_text(self, frame: Frame) -> Frame:
        text = self._text(frame.file, frame.line) if self._keeps_source and frame.line else None
        return replace(frame, text=text and text.strip())

    def _find_code(self, place: int, context: int, python_line: int) -> tuple[Frame, str | None]:
        """The program's own innermost line, and the library function that it called, if any."""
        via = None
        for frame, is_library in self._stack(place, context, python_line):
            if not is_library:
                return self._with_text(frame), via
            via = frame.function
        return self._frames_at(place)[0][0], None

    def _find_allocation(self, context: int, python_line: int) -> tuple[Frame, ...]:
        parent, site, *_ = self._contexts[context].tolist()
        frames = list(self._stack(site, parent, python_line))
        own = [
            frame for frame, is_library in frames if not is_library and frame.function != "_start"
        ]
        return tuple(map(self._with_text, (own or [frame for frame, _ in frames])[:_MAX_FRAMES]))

    def home_of(self, use: Any, with_types: bool) -> Home:
        """`use` has the fields of a row of `Sharing.uses`. Types are slow to find."""
        key = *_whereabouts(use), with_types and use.place
        if key not in self._homes:
            self._homes[key] = self._find_home(use, with_types)
        return self._homes[key]

    def _find_object(self, space: int, address: int) -> tuple[ObjectFile, int] | None:
        loads = self._loads.get(space, ())
        return next((load for load in loads if load[0].holds(address - load[1])), None)

    def _find_home(self, use: Any, with_types: bool) -> Home:
        is_shared = bool(use.home_is_shared)
        if load := self._object_at(use.space, use.address):
            return self._global(use, *load, with_types)
        if use.home_kind == ON_HEAP:
            frames = self._allocated_by(use.home_context, use.home_python_line)
            origin = f" from {_place_text(frames[0])}" if frames else ""
            name = f"{'shared memory' if is_shared else 'heap block'}{origin}"
            size = use.home_size or None
            return Home(Variable(name, "heap", size, frames, is_shared), use.home_start)
        if use.home_kind == ON_STACK:
            return self._local(use)
        name = "shared memory" if is_shared else "unnamed memory"
        return Home(Variable(name, "unknown", is_shared_memory=is_shared), self._line_start(use))

    def _line_start(self, use: Any) -> int:
        return int(use.address & -self._line_bytes)

    def _global(self, use: Any, found: ObjectFile, shift: int, with_types: bool) -> Home:
        symbol = found.variable_at(use.address - shift)
        if symbol is None:
            start = self._line_start(use)
            return Home(Variable(f"{found.name}+{start - shift:#x}", "global"), start)
        offset, number, _ = self._places[use.place].tolist()
        kind = None
        if with_types and self._library.objects.get(number) is found:
            used_at = _address(found, offset)
            kind = self._types(found).of_global(symbol.address, symbol.name, used_at)
        # A C function's static variable is numbered: counts.0.
        name = re.sub(r"\.\d+$", "", demangled(symbol.name))
        name = re.sub(r"^__(\w+?)_MOD_", r"\1::", name)  # of a Fortran module
        return Home(Variable(name, "global", symbol.size), symbol.address + shift, kind)

    def _local(self, use: Any) -> Home:
        number = self._numbers[self._contexts["function"][use.home_context]]
        function = abridged(self._library.name_of(number).name)
        local = None
        if code_range := self._library.range_of(number):
            found, index = code_range
            entry = found.ranges["address"].item(index)
            local = self._types(found).local_at(entry, use.address - use.home_start)
        if local is None:
            return Home(Variable(f"the stack frame of {function}", "stack"), self._line_start(use))
        variable = Variable(f"{local.name} in {function}", "stack", local.size)
        return Home(variable, use.home_start + local.start, local.type)


def _address(found: ObjectFile, offset: int) -> int:
    return int(found.addresses_of(np.array([offset], np.int64))[0])


def _place_text(frame: Frame) -> str:
    where = f" ({os.path.basename(frame.file)}:{frame.line})" if frame.line else ""
    return abridged(frame.function) + where
