#include "system.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/uio.h>
#include <time.h>

#include "port.h"

typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;

void *memcpy(void *to, const void *from, size_t size) {
    size_t i = 0;
    for (; i + 8 <= size; i += 8)
        *(any_word *)((char *)to + i) = *(const any_word *)((const char *)from + i);
    for (; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int byte, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = byte;
    return to;
}

bool same_bytes(const void *a, const void *b, size_t size) {
    size_t i = 0;
    for (; i + 8 <= size; i += 8)
        if (*(const any_word *)((const char *)a + i) != *(const any_word *)((const char *)b + i))
            return false;
    for (; i < size; i++)
        if (((const char *)a)[i] != ((const char *)b)[i])
            return false;
    return true;
}

static long transfer(long call, const void *ours, uint64_t theirs, size_t size) {
    struct iovec local = {(void *)ours, size}, remote = {(void *)theirs, size};
    return arch_syscall(call, SYSCALL(gettid), (long)&local, 1, (long)&remote, 1, 0);
}

bool copy_from_program(void *to, uint64_t from, size_t size) {
    return transfer(SYS_process_vm_readv, to, from, size) == (long)size;
}

bool copy_to_program(uint64_t to, const void *from, size_t size) {
    return transfer(SYS_process_vm_writev, from, to, size) == (long)size;
}

size_t text_from_program(uint8_t *to, uint64_t from, size_t size) {
    long copied = transfer(SYS_process_vm_readv, to, from, size), length = 0;
    while (length < copied && to[length])
        length++;
    return length;
}

struct cs_failure last_failure;

long note_failure(const char *call, long result) {
    if (failed(result)) {
        last_failure = (struct cs_failure){CS_DETACH_CALL_FAILED, -result, ""};
        for (size_t i = 0; call[i] && i < sizeof last_failure.call - 1; i++)
            last_failure.call[i] = call[i];
    }
    return result;
}

/* A sandbox may refuse calls that the runtime later makes where it has no way back. */
bool system_is_usable(void) {
    uint64_t from = 0, to = 0;
    stack_t stack;
    struct action action;
    return !failed(note_failure("process_vm_readv",
                                transfer(SYS_process_vm_readv, &to, (uint64_t)&from, sizeof to))) &&
           !failed(note_failure("process_vm_writev", transfer(SYS_process_vm_writev, &from,
                                                              (uint64_t)&to, sizeof to))) &&
           !failed(REQUIRED(sigaltstack, NULL, &stack)) &&
           !failed(REQUIRED(rt_sigaction, SIGSEGV, NULL, &action, sizeof action.mask)) &&
           !failed(REQUIRED(rt_sigprocmask, SIG_BLOCK, NULL, &to, sizeof to)) &&
           !failed(REQUIRED(tgkill, SYSCALL(getpid), SYSCALL(gettid), 0)) &&
           arch_system_is_usable();
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, long nanoseconds) {
    struct timespec timeout = {0, nanoseconds};
    SYSCALL(futex, word, FUTEX_WAIT, expected, nanoseconds ? &timeout : NULL);
}

void futex_wake_all(_Atomic uint32_t *word) { SYSCALL(futex, word, FUTEX_WAKE, INT_MAX); }

void bell_ring(struct cs_bell *bell) {
    if (cs_bell_must_wake(bell))
        futex_wake_all(&bell->rings);
}

void lock(struct lock *lock) {
    uint32_t free = 0;
    if (atomic_compare_exchange_strong(&lock->state, &free, 1))
        return;
    while (atomic_exchange(&lock->state, 2))
        futex_wait(&lock->state, 2, 0);
}

void unlock(struct lock *lock) {
    if (atomic_exchange(&lock->state, 0) == 2)
        SYSCALL(futex, &lock->state, FUTEX_WAKE, 1);
}
