"""The translation of one instruction, for any displacement and immediate value.

Examining an instruction costs ten times more than filling those in, and a program has few forms.
"""

import functools
from dataclasses import dataclass

from iced_x86 import (
    Code as Opcode,
)
from iced_x86 import (
    EncodingKind,
    FlowControl,
    Instruction,
    InstructionInfo,
    InstructionInfoFactory,
    OpAccess,
    OpCodeInfo,
    OpCodeOperandKind,
    OpKind,
    Register,
    RegisterExt,
)

from cpuscope import _abi
from cpuscope._abi import assembler as c
from cpuscope.backends.engine import blocks
from cpuscope.backends.engine import facts as f
from cpuscope.backends.engine.x86_64 import assembly as a
from cpuscope.backends.engine.x86_64 import calls, recording
from cpuscope.backends.engine.x86_64.accesses import (
    STAND_IN,
    Access,
    UntranslatableError,
    assign_shapes,
    find_accesses,
    number_of,
)
from cpuscope.backends.engine.x86_64.assembly import (
    CURSOR,
    RAX,
    RBX,
    RCX,
    RDI,
    RDX,
    RSI,
    RSP,
    SCRATCH,
)
from cpuscope.backends.engine.x86_64.classify import classify, name_of, registers_of
from cpuscope.backends.engine.x86_64.recording import Recorder

# What the block must do after an instruction. RUNTIME_EXIT has an exit's kind added to it.
NEXT, DYNAMIC, COUNTS_ELEMENTS = c.CS_FLOW_NEXT, c.CS_FLOW_DYNAMIC, c.CS_FLOW_COUNTS_ELEMENTS
CONDITIONAL, DIRECT, INDIRECT = c.CS_FLOW_CONDITIONAL, c.CS_FLOW_DIRECT, c.CS_FLOW_INDIRECT
RETURN, LAST, RUNTIME_EXIT = c.CS_FLOW_RETURN, c.CS_FLOW_LAST, c.CS_FLOW_RUNTIME_EXIT

_BRANCHES = {
    FlowControl.CONDITIONAL_BRANCH: (f.CONDITIONAL, CONDITIONAL),
    FlowControl.UNCONDITIONAL_BRANCH: (f.DIRECT_JUMP, DIRECT),
    FlowControl.CALL: (f.DIRECT_CALL, DIRECT),
    FlowControl.INDIRECT_BRANCH: (f.INDIRECT_JUMP, INDIRECT),
    FlowControl.INDIRECT_CALL: (f.INDIRECT_CALL, INDIRECT),
    FlowControl.RETURN: (f.RETURN, INDIRECT),
}
_NEAR_INDIRECT = {Opcode.JMP_RM64, Opcode.CALL_RM64, Opcode.RETNQ, Opcode.RETNQ_IMM16}
_DONE_BY_RUNTIME = {"syscall": blocks.EXIT_SYSCALL, "cpuid": blocks.EXIT_IDENTIFY}
_NEEDS_OUR_SEGMENT = {"rdgsbase", "wrgsbase", "lgs", "lfs"}
_ENDS_BLOCK = {"hlt", "popf", "popfq", "wrpkru"}
# A register of the first three goes into an address. With some, a nop is another instruction.
_DEPENDS_ON_REGISTERS = "bt", "enq", "movdir", "nop", "reservednop"
_CLASSES = "R8", "R16", "R32", "R64", "XMM"
_ANY_REGISTER = {getattr(OpCodeOperandKind, f"{name}_REG") for name in _CLASSES}
_ANY_ADDRESS = {getattr(OpCodeOperandKind, f"{name}_OR_MEM") for name in _CLASSES}
_ANY_ADDRESS.add(OpCodeOperandKind.MEM)
_LIMIT_XSAVE_MASK = a.zero_extend(RAX, RAX, 1) + a.load_table_entry(RAX, RAX, a.AT_XSAVE_MASKS, 1)
_3DNOW_OPCODE = b"\x0f\x0f"
_MOVES_WITH_OFFSET = range(0xA0, 0xA4)  # the opcodes of mov between rax and an absolute address
_SYSTEM_CALL_INTERRUPT = 0x80

_describe = InstructionInfoFactory().info
_pack_form = _abi.packer(
    c.cs_form,
    """displacement_change step_size displacement_at before_size after_size slot_at_count
    operand_at_count flow keep_from slot_count counter_from_end
    return_jump_at return_address_at independence""",
).pack


@dataclass(slots=True)
class Form:
    """An instance's code is `before`, its own bytes from `keep_from` on, and `after`."""

    before: bytes
    keep_from: int
    after: bytes
    step: bytes
    flow: int
    slot_count: int = 0
    slot_at: tuple[int, ...] = ()
    #: In `before`: where the distance from the pc to its operand goes.
    operand_at: tuple[int, ...] = ()
    #: In `step`: where its displacement goes, and what is added to it.
    displacement_at: int = 0
    displacement_change: int = 0
    #: The form holds for these very bytes only.
    is_literal: bool = False
    touches_memory: bool = False
    private_to_runtime: int = 0
    #: In `before`: see `calls.add_call`.
    return_point: tuple[int, int] = (0, 0)
    independence: int = c.CS_ONLY_THESE_OPERANDS

    def packed(self) -> bytes:
        """A `struct cs_form`, and what follows it."""
        header = _pack_form(
            self.displacement_change, len(self.step), self.displacement_at, len(self.before),
            len(self.after), len(self.slot_at), len(self.operand_at), self.flow, self.keep_from,
            self.slot_count, recording.COUNTER_FROM_END, *self.return_point, self.independence,
        )  # fmt: skip
        return header + self.step + self.before + self.after + bytes(self.slot_at + self.operand_at)


@functools.cache
def _independence_of(opcode: int) -> int:
    """As far as the opcode decides."""
    info = OpCodeInfo(opcode)
    kinds = set(info.op_kinds())
    if info.encoding != EncodingKind.LEGACY or not kinds & _ANY_ADDRESS:
        return c.CS_ONLY_THESE_OPERANDS
    return c.CS_ANY_ADDRESS_AND_REGISTER if kinds & _ANY_REGISTER else c.CS_ANY_ADDRESS


def runtime_exit(length: int, exit_kind: int) -> Form:
    """For an instruction that is a block of its own, and is not copied."""
    step = f.pack_step(f.Facts(), [], length=length, code_size=0)
    return Form(b"", length, b"", step, RUNTIME_EXIT + exit_kind, is_literal=True)


def build_form(instruction: Instruction, raw: bytes, constants_at: int, variant: int) -> Form:
    """`constants_at` is where in `raw` the displacement and immediate value begin."""
    name = name_of(instruction)
    if name in _DONE_BY_RUNTIME:
        return runtime_exit(len(raw), _DONE_BY_RUNTIME[name])
    try:
        return _Builder(instruction, name, raw, constants_at, variant).build()
    except UntranslatableError:
        return runtime_exit(len(raw), blocks.EXIT_UNTRANSLATABLE)


def _is_ordinary(access: Access) -> bool:
    is_unusual = access.uses_fs or access.wraps_at_32_bits or access.operand.shape != f.PLAIN
    return access.is_explicit and not is_unusual


class _Builder:
    def __init__(
        self, instruction: Instruction, name: str, raw: bytes, constants_at: int, variant: int
    ) -> None:
        self.instruction, self.name, self.raw, self.variant = instruction, name, raw, variant
        self.constants_at = constants_at
        self.is_tracing = bool(variant & blocks.TRACING)
        examined = instruction.copy()
        examined.memory_displacement = STAND_IN
        self.info: InstructionInfo = _describe(examined)
        self.accesses = find_accesses(instruction, self.info, name)
        self.facts = classify(instruction, bool(self.accesses))
        self.before, self.after = a.Code(), a.Code()
        self.recorder = Recorder(self.before, self.is_tracing)
        self.keep_from = len(raw)
        self.return_point = 0, 0
        self.private = self.special_slot = self.frame_displacement = self.address_code_size = 0
        # 3DNow! keeps its opcode where the immediate value would be.
        self.is_literal = name in ("enter", "int") or _3DNOW_OPCODE in raw[:constants_at]

    def build(self) -> Form:
        instruction = self.instruction
        if instruction.memory_base == Register.EIP:
            raise UntranslatableError
        if instruction.flow_control in _BRANCHES:
            self.facts.branch, flow = _BRANCHES[instruction.flow_control]
            self._branch(flow)
            flow = RETURN if instruction.code == Opcode.RETNQ else flow
        else:
            flow = self._ordinary()
        return self._finish(flow)

    def _finish(self, flow: int) -> Form:
        before, after, accesses = self.before, self.after, self.accesses
        after_at = len(before.bytes) + len(self.raw) - self.keep_from
        code_size, slot_count = after_at + len(after.bytes), self.recorder.slot_count
        if code_size > 255 or slot_count > blocks.MAX_SLOTS or len(accesses) > blocks.MAX_SLOTS:
            raise UntranslatableError
        operands = [access.operand for access in accesses]
        takes_address = self.name == "lea" and self.instruction.is_ip_rel_memory_operand
        step = f.pack_step(
            self.facts,
            operands,
            length=len(self.raw),
            code_size=code_size,
            slot_count=slot_count,
            private_to_runtime=self.private,
            flags=f.TAKES_ADDRESS if takes_address else 0,
            address_at=before.address_at,
            special_slot=self.special_slot,
            frame_displacement=self.frame_displacement,
        )
        form = Form(
            bytes(before.bytes),
            self.keep_from,
            bytes(after.bytes),
            step,
            flow,
            slot_count or len(accesses),  # With no trace, a path still has room for only so many.
            (*before.slot_at, *[after_at + at for at in after.slot_at]),
            tuple(self.recorder.operand_at),
            is_literal=self.is_literal,
            touches_memory=bool(accesses),
            private_to_runtime=self.private,
            return_point=self.return_point,
        )
        if flow in (NEXT, LAST) and self._is_copied_after_its_address():
            form.independence = _independence_of(self.instruction.code)
        for n, access in enumerate(accesses):
            if access.is_explicit and not access.is_pc_relative and self.is_tracing:
                form.displacement_at = f.displacement_at(n)
                form.displacement_change = access.operand.displacement
        return form

    def _is_copied_after_its_address(self) -> bool:
        """Whether nothing else is added, and nothing depends on which registers it names."""
        return not (
            self.keep_from
            or self.is_literal
            or self.after.bytes
            or len(self.before.bytes) != self.address_code_size
            or self.name.startswith(_DEPENDS_ON_REGISTERS)
            or not all(map(_is_ordinary, self.accesses))
        )

    def _unsplit_displacement(self, access: Access) -> int:
        """The displacement, if it must go into the recorded word rather than the operand."""
        is_64_bit_offset = self.raw[self.constants_at - 1] in _MOVES_WITH_OFFSET and (
            self.name == "mov" and len(self.raw) - self.constants_at == 8
        )
        if not access.is_explicit or not (access.wraps_at_32_bits or is_64_bit_offset):
            return 0
        self.is_literal, access.is_explicit = True, False
        bits = 32 if access.wraps_at_32_bits else 64
        whole: int = self.instruction.memory_displacement + access.operand.displacement
        access.operand.displacement = 0
        return (whole + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)

    def _ordinary(self) -> int:
        instruction, name = self.instruction, self.name
        control = instruction.flow_control
        if (
            control == FlowControl.XBEGIN_XABORT_XEND
            or name in _NEEDS_OUR_SEGMENT
            or (name == "int" and instruction.immediate8 == _SYSTEM_CALL_INTERRUPT)
            or (name in ("mov", "pop") and instruction.op0_register in (Register.FS, Register.GS))
        ):
            raise UntranslatableError
        if name in ("nop", "endbr64"):
            return NEXT
        mask = assign_shapes(instruction, name, self.facts, self.accesses)
        limits_mask = self.variant & blocks.REPRODUCIBLE and name.startswith(("xsave", "xrstor"))
        flow = self._trace(mask) if self.is_tracing else self._prepare_count(mask)
        if limits_mask:
            self._copy_with_limited_mask()
        else:
            self._copy()
        self._record_afterwards(flow, mask)
        stores = any(x.operand.direction & f.WRITE and x.base != RSP for x in self.accesses)
        ends_block = name in _ENDS_BLOCK or control != FlowControl.NEXT
        # A store may change the very instructions that follow it.
        if flow == NEXT and (ends_block or (stores and self.variant & blocks.CHANGEABLE)):
            return LAST
        return flow

    def _trace(self, mask: int) -> int:
        recorder = self.recorder
        for access in self.accesses:
            recorder.record_access(access, self.name, self._unsplit_displacement(access))
            self.address_code_size = len(self.before.bytes)
            if access.operand.shape == f.SIZED:
                recorder.record_xsave_size(self.name)
        if mask:
            self._load_mask(mask)
            self.special_slot = recorder.record(SCRATCH)
        return DYNAMIC if f.is_dynamic(self.facts, [x.operand for x in self.accesses]) else NEXT

    def _load_mask(self, mask: int) -> None:
        lane_bytes = self.accesses[0].operand.size if self.accesses else 0
        self.recorder.load_mask(mask, self.facts.lanes, lane_bytes)

    def _prepare_count(self, mask: int) -> int:
        if mask:
            self._load_mask(mask)
        elif not (self.accesses and self.accesses[0].operand.shape == f.STRING):
            return NEXT
        self.before.add(a.save(SCRATCH if mask else RCX, a.AT_STASH))
        return COUNTS_ELEMENTS

    def _record_afterwards(self, flow: int, mask: int) -> None:
        """Adds the code for what is known only once the instruction has run."""
        after = self.after
        if self.name == "wrfsbase":
            after.add(a.read_fs_base(SCRATCH), a.save(SCRATCH, a.AT_FS_BASE))
        elif self.name == "xgetbv" and self.variant & blocks.REPRODUCIBLE:
            after.add(_LIMIT_XSAVE_MASK)
        elif flow == COUNTS_ELEMENTS and mask:
            after.add(recording.count_active_lanes(self.facts.lanes))
        elif flow == COUNTS_ELEMENTS:
            after.add(recording.count_iterations(self.accesses[0].wraps_at_32_bits))
        elif flow == DYNAMIC and self.accesses and self.accesses[0].operand.shape == f.STRING:
            for access in self.accesses:
                after.record(Recorder(after, True).address_of(access), access.operand.slot + 1)

    def _copy(self) -> None:
        """The instruction itself, with the program's values in the registers that we have taken."""
        used, written = set(), set()
        for use in self.info.used_registers():
            number = number_of(use.register)
            used.add(number)
            if use.access not in (OpAccess.READ, OpAccess.COND_READ):
                written.add(number)
        # A prefetch names registers that it does not count as using.
        used |= {number_of(self.instruction.memory_base), number_of(self.instruction.memory_index)}
        taken = [register for register in self.recorder.taken if register in used]
        is_pc_relative = self.instruction.is_ip_rel_memory_operand
        if taken == [CURSOR] and not is_pc_relative:
            self._copy_on_scratch(CURSOR in written)
            return
        head, borrowed = self._pc_relative_head(used) if is_pc_relative else (b"", None)
        if CURSOR in taken:
            self.before.add(a.save(CURSOR, a.AT_CURSOR))
            self.private |= a.CURSOR_IS_SAVED
        self.before.add(*[a.load(register, a.spill_offset(register)) for register in taken], head)
        self.keep_from = self.constants_at + 4 if is_pc_relative else 0
        self.after.add(*[a.save(r, a.spill_offset(r)) for r in taken if r in written])
        if CURSOR in taken:
            self.after.add(a.load(CURSOR, a.AT_CURSOR))
        if borrowed:
            self.after.add(a.load(borrowed, a.AT_SPARE))

    def _copy_on_scratch(self, is_written: bool) -> None:
        """Renames r11 to r10, which keeps the cursor in its register."""

        def renamed(register: int) -> int:
            return register - (number_of(register) == CURSOR)

        changed = self.instruction.copy()
        changed.memory_base = renamed(changed.memory_base)
        changed.memory_index = renamed(changed.memory_index)
        for n in range(changed.op_count):
            if changed.op_kind(n) == OpKind.REGISTER:
                changed.set_op_register(n, renamed(changed.op_register(n)))
        code = recording.encode(changed)
        head = code[: len(code) - (len(self.raw) - self.constants_at)]
        self.before.add(a.load(SCRATCH, a.spill_offset(CURSOR)), head)
        self.keep_from = self.constants_at
        if is_written:
            self.after.add(a.save(SCRATCH, a.spill_offset(CURSOR)))

    def _pc_relative_head(self, used: set[int | None]) -> tuple[bytes, int | None]:
        """Puts the operand's address in a register. Returns the instruction's bytes for that, up
        to its immediate value, and the register if it had to be borrowed."""
        names_high_byte = any(
            Register.AH <= r <= Register.BH for r in registers_of(self.instruction)
        )
        register, borrowed = SCRATCH, None
        if SCRATCH in used or names_high_byte:
            register = borrowed = next(r for r in (RSI, RDI, RBX) if r not in used)
            self.before.add(a.save(register, a.AT_SPARE))
            self.private |= register
        recorder = self.recorder
        is_in_scratch = self.before.bytes.endswith(a.move_immediate(SCRATCH) + a.record(SCRATCH, 0))
        if not is_in_scratch:
            recorder.operand_at.append(self.before.move_address(register, 0))
        return self._encoded_through(register, len(self.raw) - self.constants_at - 4), borrowed

    def _encoded_through(self, register: int, immediate_bytes: int) -> bytes:
        changed = self.instruction.copy()
        changed.memory_base, changed.memory_index = Register.RAX + register, Register.NONE
        changed.memory_index_scale = 1
        changed.memory_displacement = changed.memory_displ_size = 0
        code = recording.encode(changed)
        return code[: len(code) - immediate_bytes]

    def _copy_with_limited_mask(self) -> None:
        """An area sized for the synthetic CPU has no room for the real one's further state."""
        access = self.accesses[0]
        if access.uses_fs or access.wraps_at_32_bits:
            raise UntranslatableError
        self.is_literal = True
        base = self.recorder.address_of(access)
        self.before.add(a.lea(SCRATCH, base, displacement=self._displacement(access)))
        self.before.add(
            a.save(RAX, a.AT_SPARE), _LIMIT_XSAVE_MASK, self._encoded_through(SCRATCH, 0)
        )
        self.after.add(a.load(RAX, a.AT_SPARE))

    def _displacement(self, access: Access) -> int:
        """What `Recorder.address_of` leaves out. Only a literal form may hold it."""
        if access.is_pc_relative or not access.is_explicit:
            return 0
        self.is_literal = True
        return int((self.instruction.memory_displacement + (1 << 31)) % (1 << 32) - (1 << 31))

    def _branch(self, flow: int) -> None:
        instruction = self.instruction
        if flow == CONDITIONAL:
            self._conditional()
            return
        is_near = instruction.op0_kind == OpKind.NEAR_BRANCH64 and self.name in ("jmp", "call")
        if not (is_near or instruction.code in _NEAR_INDIRECT):
            raise UntranslatableError
        branch, code, recorder = self.facts.branch, self.before, self.recorder
        is_call = branch in (f.DIRECT_CALL, f.INDIRECT_CALL)
        if branch == f.RETURN:
            self._return()
        elif flow == INDIRECT:
            self._load_target()
        if is_call and self.is_tracing:
            self.special_slot = self.accesses[-1].operand.slot = recorder.record(RSP)
        if flow == INDIRECT and self.is_tracing:
            recorder.record(SCRATCH)
        if self.variant & blocks.CALL_VALUES:
            for register in (RDI, RSI, RDX) if is_call else (RAX,) * (branch == f.RETURN):
                recorder.record(register)
        if is_call:
            register = RCX if flow == INDIRECT else SCRATCH
            if not self.variant & blocks.RESTARTABLE:  # An abort could come between the steps.
                self.return_point = calls.add_call(code, register)
            code.move_address(register, len(self.raw))
            code.add(a.push(register))

    def _conditional(self) -> None:
        """Ends with the 32-bit displacement of the jump that is made if the branch is taken."""
        opcode = self.raw[self.constants_at - 1]
        if self.instruction.is_jcc_short_or_near:
            self.before.add(a.jump_if(opcode & 0xF))
        else:  # loop and jrcxz have only a short reach
            self.before.add(self.raw[: self.constants_at], a.SHORT_BRANCH_TO_JUMP)

    def _free_rcx(self) -> None:
        """An indirect exit works in rcx."""
        self.before.add(a.save(RCX, a.AT_SPARE))
        self.private = RCX

    def _return(self) -> None:
        self._free_rcx()
        if self.is_tracing:
            self.recorder.record(RSP)
        self.frame_displacement = 8
        self.before.add(a.pop(SCRATCH))
        if self.instruction.op_count:
            self.is_literal = True
            self.before.add(a.lea(RSP, RSP, displacement=self.instruction.immediate16))

    def _load_target(self) -> None:
        recorder = self.recorder
        if self.instruction.op0_kind == OpKind.REGISTER:
            self._free_rcx()
            source = recorder.value_of(RegisterExt.number(self.instruction.op0_register))
            self.before.add(a.move(SCRATCH, source))
            return
        access = self.accesses[0]
        unsplit = self._unsplit_displacement(access)
        if self.is_tracing:
            base = recorder.record_access(access, self.name, unsplit)
        else:
            base = recorder.address_of(access, unsplit)
        self._free_rcx()
        self.before.add(a.read(SCRATCH, base, self._displacement(access)))
