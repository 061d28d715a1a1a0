"""What lies at an offset in a variable, by its DWARF type: `stats[1].hits`."""

import contextlib
import functools
import importlib.util
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from cpuscope.symbols.mapped_files import MappedFile

#: A debugging information entry of pyelftools.
Entry = Any

_SCOPES = {"DW_TAG_namespace", "DW_TAG_module", "DW_TAG_lexical_block", "DW_TAG_inlined_subroutine"}
_RECORDS = {"DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"}
_POINTERS = {"DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type"}
_AT_ADDRESS, _AT_FRAME_OFFSET, _FRAME_IS_CALLERS_STACK_POINTER = 0x03, 0x91, [0x9C]
_FORTRAN = {0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D}  # DW_LANG of each standard
_MAX_DEPTH = 32
_PATIENCE_SECONDS = 10.0


class Local(NamedTuple):
    name: str
    #: From the stack pointer before the function's call.
    start: int
    size: int
    type: Entry


class Types:
    """The types of one object. Any question may go unanswered: the names are a courtesy."""

    def __init__(self, file: MappedFile | None) -> None:
        self._dwarf: Any = None
        self._deadline = time.process_time() + _PATIENCE_SECONDS
        self._globals: dict[int, Entry | None] = {}
        self._locals: dict[int, list[Local]] = {}
        if file and importlib.util.find_spec("elftools"):
            from elftools.elf.elffile import ELFFile

            with _forgiving(), file.open() as opened:
                self._dwarf = ELFFile(opened).get_dwarf_info(follow_links=False)

    def of_global(self, address: int, name: bytes, used_at: int) -> Entry | None:
        """The variable's type, looked for in the unit of code that uses it."""

        def is_it(entry: Entry) -> bool:
            if _value(entry, "DW_AT_declaration"):
                return name in (_value(entry, "DW_AT_linkage_name"), _value(entry, "DW_AT_name"))
            expected = [_AT_ADDRESS, *address.to_bytes(8, "little")]
            return bool(_value(entry, "DW_AT_location") == expected)

        if self._globals.get(address) is None:
            with _forgiving():
                found = next(filter(is_it, self._variables(self._unit_at(used_at), _is_defined)))
                self._globals[address] = _inherited(found, "DW_AT_type")
        return self._globals.get(address)

    def local_at(self, function: int, offset: int) -> Local | None:
        """In the frame of the function at that address."""
        if function not in self._locals:
            self._locals[function] = []
            with _forgiving():
                self._locals[function] += self._locals_of(function)
        return next((v for v in self._locals[function] if 0 <= offset - v.start < v.size), None)

    def _locals_of(self, function: int) -> Iterator[Local]:
        from elftools.dwarf.dwarf_expr import DWARFExprParser

        def is_wanted(entry: Entry) -> bool:
            base = _value(entry, "DW_AT_frame_base")
            return bool(base == _FRAME_IS_CALLERS_STACK_POINTER and _start(entry) == function)

        for entry in self._variables(self._unit_at(function), is_wanted):
            location = _value(entry, "DW_AT_location")
            if isinstance(location, list) and location[:1] == [_AT_FRAME_OFFSET]:
                first, *more = DWARFExprParser(entry.cu.structs).parse_expr(location)
                kind, name = _inherited(entry, "DW_AT_type"), _inherited(entry, "DW_AT_name")
                if kind and name and not more:
                    yield Local(_text(name), first.args[0], _size(kind), kind)

    @functools.cached_property
    def _unit_ranges(self) -> Any:
        """pyelftools parses the whole section each time it is asked."""
        return self._dwarf.get_aranges()

    def _unit_at(self, address: int) -> Entry:
        offset = self._unit_ranges.cu_offset_at_addr(address)
        return self._dwarf.get_CU_at(offset).get_top_DIE()

    def _variables(self, scope: Entry, enters: Callable[[Entry], bool]) -> Iterator[Entry]:
        """Those of the scope itself first, then those of its functions that `enters` chooses."""
        inner = []
        for entry in scope.iter_children():
            if time.process_time() > self._deadline:
                raise TimeoutError
            if entry.tag == "DW_TAG_variable":
                yield entry
            elif entry.tag in _SCOPES or (entry.tag == "DW_TAG_subprogram" and enters(entry)):
                inner.append(entry)
        for entry in inner:
            if _value(entry, "DW_AT_name") != b"std":
                yield from self._variables(entry, enters)


def member_path(kind: Entry | None, offset: int) -> str:
    """What to write after the variable's name. It stops short of a library's inner members."""
    path = ""
    with _forgiving():
        for _ in range(_MAX_DEPTH if kind else 0):
            kind = _plain(kind)
            if kind.tag == "DW_TAG_array_type":
                element = _inherited(kind, "DW_AT_type")
                index, offset = divmod(offset, _size(element))
                path += _subscripts(kind, index)
                kind = element
            elif kind.tag in _RECORDS:
                joint = "%" if _is_fortran(kind) else "."
                start, name, kind = _member_at(kind, offset)
                offset -= start
                path += joint + name if name and not name.startswith(("_M_", "__")) else ""
                if name.startswith(("_M_", "__")) and "elems" not in name:  # std::array's
                    break
            else:
                break
    return path


def _forgiving() -> contextlib.suppress:
    """pyelftools raises all manner of errors at what it does not know."""
    return contextlib.suppress(Exception)


def _value(entry: Entry, name: str) -> Any:
    return entry.attributes[name].value if name in entry.attributes else None


def _text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def _inherited(entry: Entry, name: str) -> Any:
    """An attribute, which may be on the declaration; a type, as its entry."""
    if name in entry.attributes:
        return entry.get_DIE_from_attribute(name) if name == "DW_AT_type" else _value(entry, name)
    for origin in ("DW_AT_specification", "DW_AT_abstract_origin"):
        if origin in entry.attributes:
            return _inherited(entry.get_DIE_from_attribute(origin), name)
    return None


def _is_defined(function: Entry) -> bool:
    return not _value(function, "DW_AT_declaration")


def _start(function: Entry) -> int | None:
    if "DW_AT_ranges" not in function.attributes:
        start: int | None = _value(function, "DW_AT_low_pc")
        return start
    lists = function.dwarfinfo.range_lists()
    base = _value(function.cu.get_top_DIE(), "DW_AT_low_pc") or 0
    for each in lists.get_range_list_at_offset(_value(function, "DW_AT_ranges"), function.cu):
        if not hasattr(each, "base_address"):
            return int(each.begin_offset + (0 if each.is_absolute else base))
        base = each.base_address
    return None


def _plain(kind: Entry) -> Entry:
    """Without typedefs and qualifiers."""
    for _ in range(_MAX_DEPTH):
        is_layer = kind.tag == "DW_TAG_typedef" or kind.tag in {
            f"DW_TAG_{word}_type" for word in ("const", "volatile", "atomic", "restrict")
        }
        kind = kind.get_DIE_from_attribute("DW_AT_type") if is_layer else kind
    return kind


def _is_fortran(entry: Entry) -> bool:
    return _value(entry.cu.get_top_DIE(), "DW_AT_language") in _FORTRAN


def _dimensions(array: Entry) -> list[range]:
    """One whose bounds are not constants is empty."""

    def dimension(each: Entry) -> range:
        first, last = _value(each, "DW_AT_lower_bound"), _value(each, "DW_AT_upper_bound")
        first = first if isinstance(first, int) else int(_is_fortran(array))
        count = _value(each, "DW_AT_count") or (last + 1 - first if isinstance(last, int) else 0)
        return range(first, first + count)

    subranges = (each for each in array.iter_children() if each.tag == "DW_TAG_subrange_type")
    return list(map(dimension, subranges))


def _subscripts(array: Entry, index: int) -> str:
    """Of the element that is `index` from the start. Fortran's first subscript varies fastest."""
    is_fortran = _is_fortran(array)
    *faster, slowest = _dimensions(array)[:: 1 if is_fortran else -1]
    subscripts = []
    for dimension in faster:
        index, inner = divmod(index, len(dimension))
        subscripts.append(dimension[inner])
    subscripts.append(slowest.start + index)
    if is_fortran:
        return f"({','.join(map(str, subscripts))})"
    return "".join(f"[{each}]" for each in reversed(subscripts))


def _size(kind: Entry) -> int:
    kind = _plain(kind)
    if kind.tag != "DW_TAG_array_type":
        return _value(kind, "DW_AT_byte_size") or (8 if kind.tag in _POINTERS else 0)
    size = _size(_inherited(kind, "DW_AT_type"))
    for dimension in _dimensions(kind):
        size *= len(dimension)
    return size


def _member_at(record: Entry, offset: int) -> tuple[int, str, Entry]:
    """A base class is a member without a name."""
    for entry in record.iter_children():
        start = _value(entry, "DW_AT_data_member_location")
        if entry.tag in ("DW_TAG_member", "DW_TAG_inheritance") and isinstance(start, int):
            kind = _inherited(entry, "DW_AT_type")
            if 0 <= offset - start < _size(kind):
                return start, _text(_value(entry, "DW_AT_name") or b""), kind
    raise LookupError
