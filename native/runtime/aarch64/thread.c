/* A thread's registers, and the system calls that are particular to AArch64. */
#include "port.h"

enum { SVE_SET_LENGTH = 50, SET_SHADOW_STACK = 75 }; /* options of prctl */

bool arch_system_is_usable(void) { return true; }

void arch_prepare_thread(struct thread *thread) {
    struct arch_context *context = &thread->context;
    context->entries[ENTER_EXIT] = enter_by_exit;
    context->entries[ENTER_POLL] = enter_by_poll;
    context->entries[ENTER_INDIRECT] = enter_by_indirect;
    context->entries[ENTER_STALE] = enter_by_stale;
    context->no_rseq_cs = 1;
    learn_features();
    context->has_sve = features.has_sve;
}

void arch_bind_thread(struct thread *thread) { thread->context.is_bound = true; }

void arch_unbind_thread(struct thread *thread) { thread->context.is_bound = false; }

/* No register is free to say so outside translated code, and only signal handlers ask. */
struct thread *arch_current_thread(void) {
    int tid = SYSCALL(gettid);
    for (struct thread *thread = runtime.threads; thread; thread = thread->next)
        if (thread->tid == tid && thread->context.is_bound && thread->state != THREAD_FREE &&
            thread->state != THREAD_EXITING)
            return thread;
    return NULL;
}

void arch_set_tracing(struct thread *thread, bool tracing) { thread->context.is_tracing = tracing; }

void arch_forget_calls(struct thread *thread) { (void)thread; }

void arch_claim_lines(struct arch_context *context, uint8_t *start, uint8_t *end) {
    (void)context, (void)start, (void)end;
}

void arch_copy_registers(struct arch_context *to, const struct arch_context *from) {
    memcpy(to->registers, from->registers, sizeof to->registers);
    to->flags = from->flags;
    to->exclusive_address = 0;
    if ((to->sve_is_live = from->sve_is_live))
        memcpy(to->sve, from->sve, sizeof to->sve);
}

/* The thread may have been stopped among SVE instructions, whose state the CPU still holds. */
void arch_take_registers(struct arch_context *context, const uint64_t *registers) {
    memcpy(context->registers, registers, sizeof context->registers);
    context->pc = registers[SP + 1];
    context->flags = registers[SP + 2] & CONDITION_FLAGS;
    context->has_sve = context->sve_is_live = features.has_sve;
    if (context->sve_is_live)
        save_sve_registers(context->sve);
}

uint64_t arch_thread_pointer(const struct thread *thread) {
    (void)thread;
    return (uint64_t)__builtin_thread_pointer();
}

void arch_read_call(const struct thread *thread, struct call *call) {
    call->number = (int32_t)thread->context.registers[CALL_NUMBER];
    memcpy(call->arguments, thread->context.registers, sizeof call->arguments);
}

void arch_finish_call(struct thread *thread, const struct call *call, long result) {
    thread->context.registers[0] = result;
    thread->context.pc = call->next_pc;
    forget_transient_state(&thread->context);
}

/* A thread goes native through sigreturn, which discards what is left. So the wait starts over. */
void arch_resume_call(struct thread *thread) { (void)thread; }

/* These get the answer of a CPU without the feature. Translated calls push nothing onto a guarded
 * control stack. */
bool arch_run_call(struct thread *thread, const struct call *call, long *result) {
    int option = call->arguments[0];
    if (call->number != SYS_prctl || (option != SVE_SET_LENGTH && option != SET_SHADOW_STACK))
        return false;
    count_call(thread, call);
    *result = -EINVAL;
    return true;
}

/* A branch ignores the top byte of its target. */
bool arch_emulate_fetch(struct thread *thread) {
    uint64_t before = thread->context.pc;
    thread->context.pc = (int64_t)(before << 8) >> 8;
    return thread->context.pc != before;
}

uint64_t arch_marker_argument(const struct thread *thread) {
    return thread->context.registers[0] << 8 >> 8;
}

/* No instruction that the translator accepts keeps its progress across a fault. */
uint64_t arch_elements_done(struct thread *thread, const struct cs_step *step, const uint8_t *bytes,
                            uint64_t *slots) {
    (void)thread, (void)step, (void)bytes, (void)slots;
    return 0;
}

enum wait_hint arch_wait_hint(const uint8_t *instruction) {
    const uint32_t yield = 0xd503203f, wfe = 0xd503205f, isb = 0xd5033fdf, cntvct = 0xd53be040;
    uint32_t word;
    memcpy(&word, instruction, sizeof word);
    if (word == yield || word == wfe || word == isb)
        return HINT_PAUSE;
    return (word & ~31u) == cntvct ? HINT_CLOCK : NO_HINT;
}
