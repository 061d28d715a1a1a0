#include "shared.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "allocate.h"

_Static_assert(CS_CHANNEL_BYTES <= CS_SEGMENT_BYTES, "a channel overflows its segment");

static void *map(int descriptor, uint64_t offset, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, offset);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTDUMP);
    return memory;
}

CS_EXPORT void cs_shared_close(struct cs_shared *shared) {
    for (uint32_t segment = 0; segment < CS_SEGMENTS; segment++)
        if (shared->segments[segment])
            munmap(shared->segments[segment], CS_SEGMENT_BYTES);
    if (shared->control)
        munmap(shared->control, CS_CONTROL_BYTES);
    if (shared->store)
        munmap(shared->store, shared->store_bytes);
    for (uint32_t object = 0; object < shared->object_count; object++)
        free(shared->by_object[object].offsets);
    free(shared->by_object);
    free(shared);
}

static uint64_t limit_of(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* Lays out the empty file `descriptor`, which stays the caller's. NULL, with errno, on failure. */
CS_EXPORT struct cs_shared *cs_shared_open(int descriptor, uint32_t code_cache_bytes,
                                           uint32_t ring_bytes, uint32_t spins) {
    enum { FEWEST_SEGMENTS = 5, MEGABYTE = 1 << 20 };
    uint64_t file_limit = limit_of(RLIMIT_FSIZE);
    uint64_t store_bytes =
        smaller(CS_STORE_BYTES, smaller(file_limit / 4, limit_of(RLIMIT_AS) / 8)) & -MEGABYTE;
    if (file_limit < CS_SEGMENT_AT(store_bytes, FEWEST_SEGMENTS)) {
        errno = EFBIG;
        return NULL;
    }
    uint32_t segment_count =
        smaller(CS_SEGMENTS, (file_limit - CS_SEGMENT_AT(store_bytes, 0)) / CS_SEGMENT_BYTES);
    struct cs_shared *shared = cs_allocate(sizeof *shared);
    shared->descriptor = descriptor;
    shared->store_bytes = store_bytes;
    if (ftruncate(descriptor, CS_SEGMENT_AT(store_bytes, segment_count)) ||
        !(shared->control = map(descriptor, CS_CONTROL_AT, CS_CONTROL_BYTES)) ||
        !(shared->store = map(descriptor, CS_STORE_AT, store_bytes))) {
        cs_shared_close(shared);
        return NULL;
    }
    pthread_mutex_init(&shared->mapping_lock, NULL);
    shared->store_used = sizeof(struct cs_store);
    struct cs_control *control = shared->control;
    control->supervisor_pid = getpid();
    control->code_cache_bytes = code_cache_bytes;
    control->chunk_bytes = (ring_bytes < CS_RING_BYTES ? ring_bytes : CS_RING_BYTES) / 64 * 8;
    control->ring_bytes = ring_bytes < CS_RING_BYTES - CS_OVERSHOOT_BYTES
                              ? 8 * control->chunk_bytes + CS_OVERSHOOT_BYTES
                              : CS_RING_BYTES;
    shared->ring_bytes = control->ring_bytes;
    control->spins = spins;
    control->store_bytes = store_bytes;
    snprintf(control->path, sizeof control->path, "/proc/%d/fd/%d", getpid(), descriptor);
    cs_set_add(control->in_use, 0);
    for (uint32_t segment = segment_count; segment < CS_SEGMENTS; segment++)
        cs_set_add(control->in_use, segment);
    return shared;
}

void *cs_segment(struct cs_shared *shared, uint32_t segment) {
    if (!shared->segments[segment]) {
        pthread_mutex_lock(&shared->mapping_lock);
        if (!shared->segments[segment])
            shared->segments[segment] = map(
                shared->descriptor, CS_SEGMENT_AT(shared->store_bytes, segment), CS_SEGMENT_BYTES);
        pthread_mutex_unlock(&shared->mapping_lock);
    }
    if (!shared->segments[segment]) {
        fputs("cpuscope: no address space for another thread's trace; raise ulimit -v\n", stderr);
        _exit(125);
    }
    return shared->segments[segment];
}

void cs_segment_free(struct cs_shared *shared, uint32_t segment) {
    cs_set_remove(shared->control->asking, segment);
    cs_set_remove(shared->control->channels, segment);
    fallocate(shared->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              CS_SEGMENT_AT(shared->store_bytes, segment), CS_SEGMENT_BYTES);
    cs_set_remove(shared->control->in_use, segment);
}

/* Has every running thread go native. It needs no reader, so any process with the file may call. */
CS_EXPORT void cs_shared_release_threads(struct cs_shared *shared) {
    shared->control->supervisor = 0;
    for (uint32_t segment = 1; segment < CS_SEGMENTS; segment++) {
        if (shared->control->channels[segment / 64] >> segment % 64 & 1) {
            struct cs_channel *channel = cs_segment(shared, segment);
            channel->limit = channel->stop_value;
            cs_bell_ring(&channel->progress);
            uint32_t asleep = CS_SLEEPING_FOR_ANSWER;
            if (atomic_compare_exchange_strong(&channel->waiting, &asleep, CS_AWAITING_ANSWER))
                cs_futex_wake(&channel->waiting);
        }
    }
}

uint64_t cs_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void cs_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t nanoseconds) {
    struct timespec timeout = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout);
}

void cs_futex_wake(_Atomic uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX); }

void cs_bell_ring(struct cs_bell *bell) {
    if (cs_bell_must_wake(bell))
        cs_futex_wake(&bell->rings);
}

pthread_t cs_thread_start(void *(*function)(void *), void *argument) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, function, argument)) {
        fputs("cpuscope: cannot start a thread; raise ulimit -u\n", stderr);
        _exit(125);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}
