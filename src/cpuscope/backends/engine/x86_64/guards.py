"""Checks that precede a block whose code can change unseen, or that is in an rseq section.

The assembler guards the usual changeable block itself, from `SNIPPETS`.
"""

import ctypes
import struct

from cpuscope._abi import assembler
from cpuscope._abi.x86_64 import BORROWED_REGISTER
from cpuscope.backends.engine import blocks
from cpuscope.backends.engine.blocks import Exit
from cpuscope.backends.engine.x86_64 import assembly as a
from cpuscope.backends.engine.x86_64.assembly import CURSOR, RCX, SCRATCH
from cpuscope.backends.engine.x86_64.forms import Form

_IF_CHANGED = a.RESTORE_FLAGS + a.jump_through_context(a.AT_STALE_ENTRY)
#: A `struct cs_guard`.
SNIPPETS = b"".join(
    map(a.snippet, (a.move_immediate(SCRATCH) + a.SAVE_FLAGS, a.RESTORE_FLAGS, _IF_CHANGED))
)
_DESCRIPTOR = struct.Struct("<8xQQQ")  # struct rseq_cs: start, length, abort


def guard(
    program_bytes: bytes, code: bytes, exits: list[Exit], key: bytes, form: Form | None
) -> tuple[bytes, list[Exit], int]:
    """Returns the guarded code, its exits, and where the first instruction now begins.

    `form` is that of the block's one instruction, if it lies in an rseq section.
    """
    variant = key[blocks.VARIANT_AT]
    comparison = _comparison(program_bytes, key) if variant & blocks.CHANGEABLE else b""
    head = bytearray(comparison)
    section = _enter_section(head, form, variant) if form and form.touches_memory else None
    head += a.NOPS[-len(head) % 8]  # Patched jumps keep their alignment.
    first = len(head)
    exits = [
        (t, j and j + first, x and x + first, y and y + first, n, k) for t, j, x, y, n, k in exits
    ]
    whole = head + code
    if comparison:
        _point_to_end(whole, len(comparison) - len(a.RESTORE_FLAGS))
        whole += _IF_CHANGED
    if form and section:
        end = first + len(form.before) + len(program_bytes) - form.keep_from
        exits.append(_add_abort(whole, section, end, form, variant))
    return bytes(whole), exits, first


def _point_to_end(code: bytearray, jump_end: int) -> None:
    """Points the 32-bit displacement that ends at this place to the end of the code."""
    code[jump_end - 4 : jump_end] = a.int32(len(code) - jump_end)


def _comparison(expected: bytes, key: bytes) -> bytes:
    out = ctypes.create_string_buffer(assembler.CS_MAX_GUARD_SIZE)
    size = assembler.cs_write_guard(SNIPPETS, expected, len(expected), key[blocks.PHASE_AT], out)
    return out.raw[:size]


def _enter_section(code: bytearray, form: Form, variant: int) -> tuple[int, int, int]:
    """Returns the ends of the descriptor's displacement and of the jump to abort, and the start.

    Whatever an abort must restore is saved before the section begins.
    """
    if variant & blocks.TRACING:
        code += a.save(CURSOR, a.AT_CURSOR)
    if borrowed := form.private_to_runtime & BORROWED_REGISTER:
        code += a.save(borrowed, a.AT_SPARE)
    code += a.save(RCX, a.spill_offset(RCX)) + a.lea_from_pc(SCRATCH)  # of the descriptor
    descriptor_end = len(code)
    code += a.load(RCX, a.AT_RSEQ_CS) + a.exchange(SCRATCH, RCX)
    start = len(code)
    code += a.move(RCX, SCRATCH) + a.JUMP_IF_RCX_IS_ZERO  # to abort, if it was cleared
    jump_end = len(code)
    code += a.load(RCX, a.spill_offset(RCX))
    return descriptor_end, jump_end, start


def _add_abort(
    code: bytearray, section: tuple[int, int, int], end: int, form: Form, variant: int
) -> Exit:
    descriptor_end, jump_end, start = section
    code += bytes(4)  # The runtime puts the program's signature here.
    abort = len(code)
    _point_to_end(code, jump_end)
    code += a.load(RCX, a.spill_offset(RCX))
    if borrowed := form.private_to_runtime & BORROWED_REGISTER:
        code += a.load(borrowed, a.AT_SPARE)
    if variant & blocks.TRACING:
        code += a.load(CURSOR, a.AT_CURSOR)
    code += a.NOPS[-(len(code) + 1) % 4] + a.JUMP
    jump_at = len(code) - 4
    code += bytes(-len(code) % _DESCRIPTOR.size)
    _point_to_end(code, descriptor_end)
    descriptor_at = len(code)
    code += _DESCRIPTOR.pack(start, end - start, abort)
    return descriptor_at, jump_at, 0, 0, 0, blocks.EXIT_ABORT
