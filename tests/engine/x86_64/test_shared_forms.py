"""What the translator has learnt from other instructions never changes a translation."""

import ctypes
import itertools
import random

import pytest

from cpuscope._abi import protocol
from cpuscope.backends.engine import blocks

pytest.importorskip("iced_x86")

MAPS = [b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a"]
PREFIXES = [b"", b"\x66", b"\xf2", b"\xf3", b"\xf0", b"\x64", b"\x67"]


#: ModRM without its register field, and the byte after: registers, the stack, the pc, no base.
ADDRESSES = [b"\xc0\0", b"\xc2\0", b"\xc7\0", b"\x04\x24", b"\x05\0", b"\x04\xcd", b"\x87\0"]


def relatives(rng, opcode, addresses):
    """Encodings of one opcode, of which many differ in a register or in the address alone."""
    for prefix in b"", b"\x66", rng.choice(PREFIXES):
        for rexes in [b""], [bytes([rex | 8 * rng.randrange(2)]) for rex in range(0x40, 0x48)]:
            for modrm, after in rng.sample(addresses, 4):
                modrm |= rng.randrange(8) << 3
                yield (
                    prefix + rng.choice(rexes) + opcode + bytes([modrm, after]) + rng.randbytes(12)
                )


@pytest.mark.parametrize("variant", [0, blocks.TRACING, blocks.TRACING | blocks.CHANGEABLE])
def test_a_fresh_translator_agrees(variant):
    from cpuscope.backends.engine.x86_64.translator import Translator

    rng, experienced = random.Random(variant), Translator(variant)
    key = bytes([0, 0, 0, 0, variant, 1, 15, 0])
    addresses = ADDRESSES + [
        bytes([rng.getrandbits(8) & 0xC7, rng.getrandbits(8)]) for _ in range(9)
    ]
    for opcode_map, last in itertools.product(MAPS, range(256)):
        for code in relatives(rng, opcode_map + bytes([last]), addresses):
            fresh = Translator(variant).translate(key, code[:15])
            assert experienced.translate(key, code[:15]) == fresh, code.hex(" ")


def test_a_block_ends_alike_wherever_its_bytes_are_cut_short():
    from cpuscope.backends.engine.x86_64.translator import Translator

    # mov 8(%rsi,%rdx,4), %rax; add $1, %ecx; mov 8(%rsi,%rdx,4), %ebx; syscall
    code, experienced = bytes.fromhex("488b449608 83c101 8b5c9608 0f05"), Translator(blocks.TRACING)
    for size in [*range(1, len(code) + 1)] * 2:
        for start in [at for at in (0, 5, 8, 12) if at < size]:
            key = bytes([0, 0, 0, 0, blocks.TRACING, size - start, size - start, 0])
            fresh = Translator(blocks.TRACING).translate(key, code[start:size])
            assert experienced.translate(key, code[start:size]) == fresh


@pytest.mark.parametrize(
    ("head", "size", "scale"),
    [
        ("48 8b 46", 1, 1),  # mov disp8(%rsi), %rax
        ("48 8b 86", 4, 1),
        ("62 f1 7c 48 58 46", 1, 64),  # vaddps disp8(%rsi), %zmm0, %zmm0 counts in vectors,
        ("62 f1 7c 58 58 46", 1, 4),  # or with a broadcast in elements.
        ("62 f1 7c 48 58 86", 4, 1),
    ],
)
def test_each_instruction_of_a_form_has_its_own_displacement(head, size, scale):
    from cpuscope.backends.engine.x86_64.translator import Translator

    translator, key = Translator(blocks.TRACING), bytes([0, 0, 0, 0, blocks.TRACING, 1, 15, 0])
    operand_at = sum(map(ctypes.sizeof, (protocol.cs_block, protocol.cs_exit, protocol.cs_step)))
    for written in 0, 1, -128, 127:
        code = bytes.fromhex(head) + written.to_bytes(size, "little", signed=True)
        block = translator.translate(key, code.ljust(15, b"\x90"))
        assert (
            protocol.cs_operand.from_buffer_copy(block, operand_at).displacement == written * scale
        )
