"""The few instructions that the translator adds, and the thread's context that they reach through
the GS base (native/runtime/x86_64/arch.h). None changes the flags unless it says so."""

import functools
import struct

from cpuscope import _abi
from cpuscope._abi import assembler, protocol, runtime, x86_64

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI = range(8)
SCRATCH, CURSOR = 10, 11

AT_SPARE = x86_64.AT_SPARE
AT_CURSOR = x86_64.AT_CURSOR
AT_FS_BASE = x86_64.AT_FS_BASE
AT_STASH = x86_64.AT_STASH
AT_RSEQ_CS = x86_64.AT_RSEQ_CS
AT_XSAVE_SIZES = x86_64.AT_XSAVE_SIZES
AT_XSAVE_MASKS = x86_64.AT_XSAVE_MASKS
AT_STALE_ENTRY = x86_64.AT_ENTRIES + 8 * runtime.ENTER_STALE
AT_THROUGH_TABLE = x86_64.AT_THROUGH_TABLE
RETURNS_AT = x86_64.RETURNS_AT
TABLE_AT = x86_64.ARCH_TABLE_AT
LIMIT_AT = x86_64.ARCH_CHANNEL_AT + _abi.offset_of(protocol.cs_channel, "limit")
COUNTERS_AT = x86_64.ARCH_CHANNEL_AT + protocol.CS_COUNTERS_AT
CURSOR_BIAS = x86_64.CURSOR_BIAS
CURSOR_IS_SAVED = x86_64.CURSOR_IS_SAVED

int32 = struct.Struct("<i").pack
int64 = struct.Struct("<q").pack

GS_PREFIX, REP_PREFIX = b"\x65", b"\xf3"
REX_PREFIXES = bytes(range(0x40, 0x50))

#: By length: the forms that Intel's manual recommends.
NOPS = [
    bytes.fromhex(nop)
    for nop in ("", "90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000")
] + [b"\x0f\x1f\x80" + bytes(4)]
RETURN = b"\xc3"
UD2 = b"\x0f\x0b"
#: Its 32-bit displacement is filled in later.
JUMP = b"\xe9" + bytes(4)
#: Follows the opcode of a short conditional, so that it leads to a `JUMP`, whose reach is long.
SHORT_BRANCH_TO_JUMP = bytes([2, 0xEB, len(JUMP)]) + JUMP
JUMP_IF_RCX_IS_ZERO = b"\xe3" + SHORT_BRANCH_TO_JUMP
OVERFLOW = 0  # a condition code

_MOVZX_BYTE, _MOVZX_WORD = b"\x0f\xb6", b"\x0f\xb7"
# The operations that the register field of ModRM selects in the immediate forms.
_AND, _SHIFT_RIGHT_SIGNED, _JUMP_INDIRECT = 4, 7, 4


def spill_offset(register: int) -> int:
    """Where the program's value of a register that we have taken is kept."""
    return 8 * register


def _rex(register: int = 0, index: int = 0, base: int = 0, wide: bool = True) -> bytes:
    bits = wide << 3 | register >> 3 << 2 | index >> 3 << 1 | base >> 3
    return REX_PREFIXES[bits : bits + 1] if bits else b""


def _on_registers(opcode: bytes, register: int, other: int, wide: bool = True) -> bytes:
    modrm = 0xC0 | register % 8 << 3 | other % 8
    return _rex(register, 0, other, wide) + opcode + bytes([modrm])


def _on_memory(
    opcode: bytes,
    register: int,
    base: int | None,
    index: int | None = None,
    scale: int = 1,
    displacement: int = 0,
    wide: bool = True,
) -> bytes:
    if base is None:
        mode, tail = 0, int32(displacement)
    elif displacement == 0 and base % 8 != RBP:
        mode, tail = 0, b""
    elif -128 <= displacement < 128:
        mode, tail = 1, bytes([displacement % 256])
    else:
        mode, tail = 2, int32(displacement)
    modrm = mode << 6 | register % 8 << 3
    if base is not None and index is None and base % 8 != RSP:
        address = [modrm | base % 8]
    else:
        index_bits = RSP if index is None else index % 8
        sib = scale.bit_length() - 1 << 6 | index_bits << 3 | (RBP if base is None else base % 8)
        address = [modrm | 4, sib]
    return _rex(register, index or 0, base or 0, wide) + opcode + bytes(address) + tail


@functools.cache
def _on_context(opcode: bytes, register: int, offset: int) -> bytes:
    return GS_PREFIX + _on_memory(opcode, register, None, displacement=offset)


def load(register: int, offset: int) -> bytes:
    return _on_context(b"\x8b", register, offset)


def save(register: int, offset: int) -> bytes:
    return _on_context(b"\x89", register, offset)


def add_from_context(register: int, offset: int) -> bytes:
    """Changes the flags."""
    return _on_context(b"\x03", register, offset)


def add_to_context(register: int, offset: int) -> bytes:
    """Changes the flags."""
    return _on_context(b"\x01", register, offset)


def load_table_entry(to: int, index: int, offset: int, entry_bytes: int) -> bytes:
    """From a table of bytes or of 16-bit words in the context."""
    if entry_bytes == 1:
        return GS_PREFIX + _on_memory(_MOVZX_BYTE, to, index, displacement=offset, wide=False)
    return GS_PREFIX + _on_memory(_MOVZX_WORD, to, None, index, 2, offset, wide=False)


def jump_through_context(offset: int, index: int | None = None, scale: int = 1) -> bytes:
    return GS_PREFIX + _on_memory(b"\xff", _JUMP_INDIRECT, None, index, scale, offset, wide=False)


def load_word(to: int, offset: int, index: int) -> bytes:
    """From a table of 64-bit words in the context."""
    return GS_PREFIX + _on_memory(b"\x8b", to, None, index, 8, offset)


def pop_word(offset: int, index: int) -> bytes:
    """To a table of 64-bit words in the context."""
    return GS_PREFIX + _on_memory(b"\x8f", 0, None, index, 8, offset, wide=False)


def call_over(code: bytes) -> bytes:
    """Calls what follows `code`, which so becomes the place to return to."""
    return b"\xe8" + int32(len(code)) + code


def unless_rcx_is_zero(code: bytes) -> bytes:
    return bytes([0xE3, len(code)]) + code


def jump_if(condition: int) -> bytes:
    """Its 32-bit displacement is filled in later."""
    return bytes([0x0F, 0x80 | condition]) + bytes(4)


def move(to: int, source: int, wide: bool = True) -> bytes:
    return _on_registers(b"\x89", source, to, wide)


def move_immediate(to: int, value: int = 0, wide: bool = True) -> bytes:
    """The value is its last eight bytes, or four."""
    return _rex(base=to, wide=wide) + bytes([0xB8 | to % 8]) + (int64 if wide else int32)(value)


def zero_extend(to: int, source: int, size: int) -> bytes:
    return _on_registers(_MOVZX_BYTE if size == 1 else _MOVZX_WORD, to, source, wide=False)


def sign_extend(register: int, size: int) -> bytes:
    """From 2, 4 or 8 bytes."""
    opcode = {2: b"\x0f\xbf", 4: b"\x63"}.get(size)
    return _on_registers(opcode, register, register) if opcode else b""


def push(register: int) -> bytes:
    return _rex(base=register, wide=False) + bytes([0x50 | register % 8])


def pop(register: int) -> bytes:
    return _rex(base=register, wide=False) + bytes([0x58 | register % 8])


def lea(
    to: int,
    base: int | None,
    index: int | None = None,
    scale: int = 1,
    displacement: int = 0,
    wide: bool = True,
) -> bytes:
    return _on_memory(b"\x8d", to, base, index, scale, displacement, wide)


def lea_from_pc(to: int) -> bytes:
    """Its 32-bit displacement is filled in later."""
    return _rex(to) + bytes([0x8D, to % 8 << 3 | RBP]) + bytes(4)


def read(to: int, base: int, displacement: int) -> bytes:
    return _on_memory(b"\x8b", to, base, None, 1, displacement)


def write(base: int, displacement: int, register: int) -> bytes:
    return _on_memory(b"\x89", register, base, None, 1, displacement)


def write_32_bits(base: int, displacement: int, value: int) -> bytes:
    """The value is its last four bytes."""
    return _on_memory(b"\xc7", 0, base, displacement=displacement, wide=False) + int32(value)


def exchange(register: int, base: int) -> bytes:
    return _on_memory(b"\x87", register, base)


def read_fs_base(to: int) -> bytes:
    return REP_PREFIX + _on_registers(b"\x0f\xae", 0, to)


def subtract(register: int, amount: int, wide: bool = True) -> bytes:
    """`amount` is a register. Changes the flags."""
    return _on_registers(b"\x29", amount, register, wide)


def shift_right_signed(register: int, bits: int) -> bytes:
    """Changes the flags."""
    return _on_registers(b"\xc1", _SHIFT_RIGHT_SIGNED, register) + bytes([bits])


def align_down(register: int, size: int) -> bytes:
    """Changes the flags."""
    return _on_registers(b"\x83", _AND, register) + bytes([256 - size])


def keep_low_bits(register: int, bits: int) -> bytes:
    """Up to 32. Changes the flags."""
    return _on_registers(b"\x81", _AND, register, wide=False) + ((1 << bits) - 1).to_bytes(
        4, "little"
    )


def count_bits(register: int) -> bytes:
    """Changes the flags."""
    return REP_PREFIX + _on_registers(b"\x0f\xb8", register, register)


def slot_displacement(slot: int) -> int:
    """From the cursor, as a byte. Slot 0 is the word after the header."""
    return (8 * (slot + 1) - CURSOR_BIAS) % 256


def record(register: int, slot: int) -> bytes:
    """The slot's displacement is its last byte."""
    modrm = 0x40 | register % 8 << 3 | CURSOR % 8
    return _rex(register, base=CURSOR) + bytes([0x89, modrm, slot_displacement(slot)])


_LAHF, _SAHF = b"\x9f", b"\x9e"
_OVERFLOW_TO_AL = bytes([0x0F, 0x90 | OVERFLOW, 0xC0])  # seto al
_OVERFLOW_FROM_AL = bytes([0x04, 127])  # add al, 127

#: Between these two the flags may change, and rax may not.
SAVE_FLAGS = save(RAX, AT_SPARE) + _LAHF + _OVERFLOW_TO_AL
RESTORE_FLAGS = _OVERFLOW_FROM_AL + _SAHF + load(RAX, AT_SPARE)


_pack_snippet = _abi.packer(assembler.cs_snippet, "size id_at code:bytes").pack


def snippet(code: bytes, id_at: tuple[int, int] = (0, 0)) -> bytes:
    """A `struct cs_snippet`."""
    return _pack_snippet(len(code), *id_at, code)


class Code:
    """Code for one instruction, with the places that depend on where and how it is used."""

    __slots__ = ("address_at", "bytes", "slot_at")

    def __init__(self) -> None:
        self.bytes = bytearray()
        #: Bytes that hold a slot's displacement, as if the instruction were first in its block.
        self.slot_at: list[int] = []
        #: 64-bit values to which the runtime adds the instruction's pc.
        self.address_at: list[int] = []

    def add(self, *parts: bytes) -> None:
        for part in parts:
            self.bytes += part

    def record(self, register: int, slot: int) -> None:
        self.bytes += record(register, slot)
        self.slot_at.append(len(self.bytes) - 1)

    def move_address(self, to: int, from_pc: int) -> int:
        """Returns where the value lies."""
        self.bytes += move_immediate(to, from_pc)
        self.address_at.append(len(self.bytes) - 8)
        return self.address_at[-1]
