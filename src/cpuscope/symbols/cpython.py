"""Recognises a Python interpreter in an ELF file, and says whose code a Python file holds."""

import contextlib
import glob
import os
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from cpuscope._abi import profile, protocol
from cpuscope.symbols.elf import Elf
from cpuscope.symbols.mapped_files import MappedFile

Origin = profile.python_origin
Role = profile.role

_TP_BASICSIZE, _TP_DEALLOC, _TP_TRAVERSE = 32, 48, 184  # in a PyTypeObject
_RELATIVE_RELOCATIONS = (8, 1027)  # R_X86_64_RELATIVE, R_AARCH64_RELATIVE
_CPYTHON_MARK, _PYPY_MARK = b"PyEval_EvalFrameEx", b"pypy_main_startup"
# Optimisers add suffixes such as .cold, .lto_priv.0 and .warm.
_LOOP = re.compile(rb"(_PyEval_EvalFrameDefault|_TAIL_CALL_\w+)(\..*)?")
_COLLECTOR = re.compile(rb"(gc_collect_main|gc_collect_with_callback|_PyGC_Collect)(\..*)?")
_UNDERSTOOD = f"CPython 3.{protocol.CS_OLDEST_PYTHON} to 3.{protocol.CS_NEWEST_PYTHON}"


class CPython(NamedTuple):
    """Addresses are those that the linker gave."""

    #: The minor version.
    version: int
    code_type: int
    #: The function that frees a code object.
    code_dealloc: int
    #: A function that hardly anything but the garbage collector calls.
    function_traverse: int


def find_interpreter(file: Elf) -> CPython | str | None:
    """A string says what interpreter the file holds, if that is not understood."""
    names = file.contents(file.sections.get(b".dynstr"))
    if _CPYTHON_MARK not in names and _PYPY_MARK not in names:
        return None
    wanted = _PYPY_MARK, _CPYTHON_MARK, b"PyCode_Type", b"PyFunction_Type", b"Py_Version"
    addresses = {name: at for name in wanted if (at := file.address_of(name, only_exported=True))}
    if _PYPY_MARK in addresses:
        return "PyPy"
    if _CPYTHON_MARK not in addresses or b"PyCode_Type" not in addresses:
        return None
    if b"Py_Version" not in addresses:
        return f"a CPython older than 3.{protocol.CS_OLDEST_PYTHON}"
    _, _, minor, major = file.data_at(addresses[b"Py_Version"], 4)
    if major != 3 or minor > protocol.CS_NEWEST_PYTHON:
        return f"CPython {major}.{minor}"
    code_type = addresses[b"PyCode_Type"]
    shift = protocol.CS_BYTECODE_SHIFT_PER_VERSION * (minor - protocol.CS_OLDEST_PYTHON)
    if _word_at(file, code_type + _TP_BASICSIZE) != protocol.CS_BYTECODE_AT_IN_OLDEST + shift:
        return f"a free-threaded or modified build of CPython 3.{minor}"
    relocations = file.contents(file.sections.get(b".rela.dyn"))
    slots = code_type + _TP_DEALLOC, addresses.get(b"PyFunction_Type", code_type) + _TP_TRAVERSE
    return CPython(minor, code_type, *(_pointer_at(file, relocations, slot) for slot in slots))


def code_dealloc_in(mapped: MappedFile) -> tuple[int, int]:
    """A CPython's minor version, and the offset in its file of `code_dealloc`; or else zeros."""
    with contextlib.suppress(OSError, ValueError), mapped.open() as opened:
        if isinstance(found := find_interpreter(file := Elf(opened)), CPython):
            return found.version, file.offset_of(found.code_dealloc, 1)
    return 0, 0


def not_understood(interpreter: str) -> str:
    return f"Python functions and lines are found for {_UNDERSTOOD}, and this ran {interpreter}"


def _word_at(file: Elf, address: int) -> int:
    return int.from_bytes(file.data_at(address, 8), "little")


def _pointer_at(file: Elf, relocations: bytes, address: int) -> int:
    for kind in _RELATIVE_RELOCATIONS:
        if (at := relocations.find(struct.pack("<QQ", address, kind))) >= 0:
            return int.from_bytes(relocations[at + 16 : at + 24], "little")
    return _word_at(file, address)


def interpreter_roles(
    interpreter: CPython, functions: Sequence[tuple[int, bytes]]
) -> dict[int, Role]:
    """By address, among these addresses and symbols."""
    roles = {at: Role.BYTECODE_LOOP for at, name in functions if _LOOP.fullmatch(name)}
    collectors = [at for at, name in functions if _COLLECTOR.fullmatch(name)]
    if not collectors:  # The file is stripped.
        return roles | {interpreter.function_traverse: Role.GC_TRAVERSAL}
    return roles | dict.fromkeys(collectors, Role.GARBAGE_COLLECTOR)


def is_greenlet_module(name: str) -> bool:
    return name.startswith("_greenlet.")


def origin_rules(own_paths: Sequence[str] = ()) -> list[tuple[str, Origin]]:
    """Patterns for a code object's file name, of which the first that matches decides.

    `own_paths` are files and folders that hold the user's own code, wherever they are installed.
    """
    own = [glob.escape(path.rstrip("/")) + end for path in own_paths for end in ("", "/*")]
    typed = ("<ipython-input-*", "<python-input-*", "<stdin*", "<cell*")
    installed = ("*/site-packages/*", "*/dist-packages/*", "*/lib*/python3.[0-9]*/*")
    cpuscope = glob.escape(os.path.dirname(os.path.dirname(__file__)))
    return [
        *((pattern, Origin.OWN_CODE) for pattern in (*own, *typed)),
        ("<shim>", Origin.HIDDEN_CODE),
        (f"{cpuscope}/api/*", Origin.HIDDEN_CODE),
        (f"{cpuscope}/*", Origin.LIBRARY_CODE),
        ("<frozen importlib._bootstrap*", Origin.IMPORT_CODE),
        ("<frozen zipimport>", Origin.IMPORT_CODE),
        ("<frozen getpath>", Origin.IMPORT_CODE),
        ("*/importlib/_bootstrap*.py", Origin.IMPORT_CODE),
        ("<frozen *", Origin.LIBRARY_CODE),
        ("<*", Origin.NAMELESS_CODE),
        *((pattern, Origin.LIBRARY_CODE) for pattern in installed),
        ("*.py", Origin.OWN_CODE),
        ("*/bin/*", Origin.LIBRARY_CODE),  # An installed command only calls its package.
        ("*", Origin.OWN_CODE),
    ]
