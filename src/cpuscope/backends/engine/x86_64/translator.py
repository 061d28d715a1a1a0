"""Translates a block of x86-64 code.

The assembler (native/kernels/assembler) puts a block together from the forms of its instructions.
This module examines each instruction whose form is new to it, and makes the blocks that only enter
the runtime.
"""

import ctypes
import functools
import weakref

from iced_x86 import Decoder, DecoderError, EncodingKind, Instruction

from cpuscope import _abi
from cpuscope._abi import assembler, protocol
from cpuscope.backends.engine import blocks, facts
from cpuscope.backends.engine.x86_64 import assembly as a
from cpuscope.backends.engine.x86_64 import calls, forms, guards
from cpuscope.backends.engine.x86_64.assembly import CURSOR, RCX, SCRATCH
from cpuscope.backends.engine.x86_64.forms import RUNTIME_EXIT, Form

# nopl MARKER(%rdi), where the displacement's first byte says which (include/cpuscope.h)
_MARKER_OPCODE, _MARKER_MAGIC = b"\x0f\x1f\x87", b"CSM"
# Opcodes that 64-bit mode removed: push and pop of segments, the BCD adjustments, pusha, popa, 82,
# far call and jmp, into and salc. They raise SIGILL on every x86-64 processor, whereas any other
# unknown opcode may be a new instruction.
_ALWAYS_INVALID = bytes.fromhex("06 07 0e 16 17 1e 1f 27 2f 37 3f 60 61 82 9a ce d4 d6 ea")
_INVALID = Form(
    a.UD2, 1, b"", facts.pack_step(facts.Facts(), [], length=1, code_size=len(a.UD2)), forms.LAST
)
# Jumps through the table's 8-byte entry for the target's low 14 bits.
_THROUGH_TABLE = (
    a.lea(RCX, None, SCRATCH, 4, wide=False)
    + a.zero_extend(RCX, RCX, 2)
    + a.jump_through_context(a.TABLE_AT, RCX, 2)
)
_WRITE_HEADER = a.write_32_bits(CURSOR, -a.CURSOR_BIAS, 0)[:-4]
_pack_encoding = _abi.packer(
    assembler.cs_encoding,
    "head:bytes head_size length displacement_at displacement_size displacement_scale",
).pack


def _ending(is_tracing: bool, jump: bytes, dynamic: int, words: int) -> bytes:
    if is_tracing:
        code = _WRITE_HEADER + a.int32(words | dynamic)
        code += a.lea(CURSOR, CURSOR, displacement=8 * words)
        id_at = len(_WRITE_HEADER), 0
    else:
        register = RCX if jump else SCRATCH
        load = a.load(register, a.COUNTERS_AT)
        code = load + a.lea(register, register, displacement=1) + a.save(register, a.COUNTERS_AT)
        id_at = len(load) - 4, len(code) - 4
    return a.snippet(code + jump, id_at)


@functools.cache
def _snippets(is_tracing: bool) -> bytes:
    """A `struct cs_snippets`."""
    endings = b"".join(
        _ending(is_tracing, jump, dynamic, 1 + slots)
        for jump in (b"", _THROUGH_TABLE, calls.RETURN)
        for dynamic in (0, blocks.DYNAMIC)
        for slots in range(blocks.MAX_SLOTS + 1)
    )
    return endings + guards.SNIPPETS


class Translator:
    """For one variant of code."""

    def __init__(self, variant: int) -> None:
        self._variant = variant
        self._is_restartable = variant & blocks.RESTARTABLE
        self._handle = assembler.cs_assembler_new(_snippets(bool(variant & blocks.TRACING)))
        weakref.finalize(self, assembler.cs_assembler_free, self._handle).atexit = False
        self.assembler = 0 if self._is_restartable else self._handle
        self._instruction = Instruction()
        self._out = ctypes.create_string_buffer(assembler.CS_MAX_BLOCK_SIZE)

    def translate(self, key: bytes, data: bytes) -> bytes:
        limit, handle, out = key[blocks.LIMIT_AT], self._handle, self._out
        while (size := assembler.cs_assemble(handle, key, data, len(data), limit, out)) < 0:
            offset = -1 - size
            form, encoding = self._examine(data[offset:])
            if encoding and (form.flow < RUNTIME_EXIT or offset):
                packed = form.packed()
                assembler.cs_assembler_add(handle, encoding, packed, len(packed))
            elif offset:
                limit = offset
            else:
                return self._runtime_exit(key, data, form)
        block = ctypes.string_at(out, size)
        if not self._is_restartable:
            return block
        first = self._examine(data)[0]
        return blocks.with_code(block, functools.partial(guards.guard, key=key, form=first))

    def _runtime_exit(self, key: bytes, data: bytes, form: Form) -> bytes:
        """A block that only enters the runtime."""
        kind = form.flow - RUNTIME_EXIT
        has_no_length = kind in (blocks.EXIT_UNTRANSLATABLE, blocks.EXIT_TRUNCATED)
        raw = data[: protocol.CS_LONGEST_INSTRUCTION if has_no_length else form.keep_from]
        marker = raw[len(_MARKER_OPCODE)] if kind == blocks.EXIT_MARKER else 0
        code, first_at = a.JUMP, 0
        exits: list[blocks.Exit] = [(marker, 1, 0, 0, 1, kind)]
        if self._variant & blocks.CHANGEABLE:
            code, exits, first_at = guards.guard(raw, code, exits, key, None)
        return blocks.pack_block(key, raw, [form.step], exits, code, first_at)

    def _examine(self, data: bytes) -> tuple[Form, bytes]:
        """The form of the first instruction, and its `struct cs_encoding`."""
        decoder, instruction = Decoder(64, data), self._instruction
        decoder.decode_out(instruction)
        length = instruction.next_ip
        raw = data[:length]
        if instruction.is_invalid:
            if raw and raw[0] in _ALWAYS_INVALID:
                return _INVALID, _pack_encoding(raw[:1], 1, 1, 0, 0, 1)
            if decoder.last_error != DecoderError.NO_MORE_BYTES:
                return forms.runtime_exit(length, blocks.EXIT_UNTRANSLATABLE), b""
            encoding = _pack_encoding(data, len(data), protocol.CS_LONGEST_INSTRUCTION + 1, 0, 0, 1)
            return forms.runtime_exit(length, blocks.EXIT_TRUNCATED), encoding
        may_be_marker = raw.startswith(_MARKER_OPCODE)
        if may_be_marker and raw.endswith(_MARKER_MAGIC):
            return forms.runtime_exit(length, blocks.EXIT_MARKER), b""
        constants = decoder.get_constant_offsets(instruction)
        at, size = constants.displacement_offset, constants.displacement_size
        constants_at = at or constants.immediate_offset or length
        form = forms.build_form(instruction, raw, constants_at, self._variant)
        head = raw if form.is_literal or may_be_marker else raw[:constants_at]
        scale = 1
        if size == 1 and instruction.encoding == EncodingKind.EVEX:
            scale = Decoder(64, raw[:at] + b"\1" + raw[at + 1 :]).decode().memory_displacement
        return form, _pack_encoding(head, len(head), length, at, size, scale)
