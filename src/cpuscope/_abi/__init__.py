"""The interface of the C libraries. The build generates its modules (native/generate_abi.py).

There is a module for each folder of native/, named after it, and `protocol` for the headers in
native/ itself. A module has, under their C names, the folder's exported functions, and all that
the files which define them declare or include:

- Enum constants and integer macros are plain integers. A named enum is also an IntEnum.
- A struct is a ctypes.Structure, which `numpy.dtype` accepts too.
- A function has its signature. A pointer argument takes any `Pointer`, and a pointer that is
  returned or stored is an integer, which is 0 for NULL.

All but the integers are made on first use, so an import costs next to nothing. A name that two
files of one folder define differently is left out.
"""

import ctypes
import enum
import functools
import importlib
import struct
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from cpuscope._util import native

if TYPE_CHECKING:
    from _ctypes import CFuncPtr, _CArgObject

Pointer: TypeAlias = (
    "int | bytes | ctypes.c_void_p | ctypes.Array[Any] | CFuncPtr | _CArgObject | None"
)
Record: TypeAlias = type[ctypes.Structure]


class Declarations:
    """The `__getattr__` of a generated module."""

    def __init__(self, namespace: dict[str, Any], table: dict[str, tuple[Any, ...]]) -> None:
        self._namespace, self._table = namespace, table

    def __call__(self, name: str) -> Any:
        if name not in self._table:
            raise AttributeError(f"{self._namespace['__name__']} has no {name!r}")
        kind, *details = self._table[name]
        if kind == "enum":
            made = cast(Any, enum.IntEnum)(name, details)
        elif kind == "function":
            made = self.function(name, _library(details[0]))
        else:
            made = _record(name, kind, *details)
            made.__module__ = self._namespace["__name__"]  # where pickle finds it
        return self._namespace.setdefault(name, made)

    def function(self, name: str, library: ctypes.CDLL) -> Any:
        function = getattr(library, name)
        function.restype, *arguments = map(_ctype, self._table[name][2:])
        function.argtypes = arguments
        return function

    def declare_functions(self, library: ctypes.CDLL) -> None:
        for name, (kind, *_) in self._table.items():
            if kind == "function":
                self.function(name, library)


def declare_functions(module: ModuleType, library: ctypes.CDLL) -> None:
    """Gives the module's signatures to the functions of a copy that the caller has loaded."""
    vars(module)["__getattr__"].declare_functions(library)


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    """Calls release the GIL, except those of the bridge, which calls into CPython."""
    path = native.library_path(name)
    return ctypes.PyDLL(path) if name == "bridge" else ctypes.CDLL(path, use_errno=True)


def _ctype(description: Any) -> Any:
    match description:
        case None:
            return None
        case str() if "." in description:
            module, name = description.split(".")
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        case str():
            return getattr(ctypes, description)
        case "array", element, length:
            return _ctype(element) * length
        case "callback", *signature:
            return ctypes.CFUNCTYPE(*map(_ctype, signature))
    return _record("anonymous", *description)


def _record(name: str, kind: str, size: int, *members: tuple[str, int, Any]) -> type:
    """Padding is a field only where ctypes would not put it, as after an _Alignas."""
    fields: list[tuple[str, Any]] = []
    anonymous: list[str] = []
    end, alignment = 0, 1

    def pad(offset: int, natural_alignment: int) -> None:
        start = end if kind == "Structure" else 0
        if offset > end + -end % natural_alignment:
            fields.append((f"_padding_{offset}", ctypes.c_uint8 * (offset - start)))

    for member, offset, description in members:
        ctype = _ctype(description)
        pad(offset, ctypes.alignment(ctype))
        if not member:
            anonymous.append(member := f"_anonymous_{len(anonymous)}")
        fields.append((member, ctype))
        end = max(end, offset + ctypes.sizeof(ctype))
        alignment = max(alignment, ctypes.alignment(ctype))
    pad(size, alignment)
    record = type(name, (getattr(ctypes, kind),), {"_anonymous_": anonymous, "_fields_": fields})
    if ctypes.sizeof(record) != size:
        raise TypeError(f"ctypes cannot lay out struct {name} as the compiler does")
    return record


def _locate(record: Any, path: str) -> tuple[int, Any]:
    offset = 0
    for name in path.split("."):
        offset += getattr(record, name).offset
        record = dict(record._fields_)[name]
    return offset, record


def offset_of(record: Record, path: str) -> int:
    """The offset of a field, such as "key" or "key.variant"."""
    return _locate(record, path)[0]


_kept_thread_states = threading.local()


def callback(record: Record, field: str, function: Callable[..., Any]) -> Any:
    """A Python function as the value of a field. The caller must keep it alive."""

    def call(*arguments: Any) -> Any:
        # Otherwise ctypes makes a thread state for each call from a thread of the kernels. That
        # maps and unmaps a frame stack, which costs more than most callbacks do.
        if not _kept_thread_states.__dict__:
            _kept_thread_states.handle = ctypes.pythonapi.PyGILState_Ensure()
        return function(*arguments)

    return _locate(record, field)[1](call)


def packer(record: Record, paths: str) -> struct.Struct:
    """Packs and unpacks these fields of a whole record, much faster than ctypes does.

    `paths` are separated by spaces, and must be in the record's order. An array of numbers is a
    value for each element, or with ":bytes" after its name one string of bytes, as a nested struct
    is. Other fields are zeros, or skipped.
    """

    def codes() -> Iterator[str]:
        end = 0
        for path in paths.split():
            offset, ctype = _locate(record, path.removesuffix(":bytes"))
            code = f"{ctypes.sizeof(ctype)}s" if path.endswith(":bytes") else _format_code(ctype)
            if offset < end:
                raise TypeError(f"{path} is out of order for struct {record.__name__}")
            yield f"{offset - end}x{code}"
            end = offset + ctypes.sizeof(ctype)
        yield f"{ctypes.sizeof(record) - end}x"

    return struct.Struct("".join(codes()))


def _format_code(ctype: Any) -> str:
    code = getattr(ctype, "_type_", None)
    if isinstance(code, str):
        return code
    if code is None or code is ctypes.c_char:
        return f"{ctypes.sizeof(ctype)}s"
    return _format_code(code) * int(ctype._length_)
