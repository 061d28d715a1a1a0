/* The memory that a supervisor shares with all the processes it measures: one sparse file.
 *
 *   the runtime's image | cs_control | the store of translations | segments
 *
 * A segment is a thread's channel or a code cache's path table. All of it starts as zeros. */
#pragma once

#define CS_CONTROL_AT (1 << 20)
#define CS_CONTROL_BYTES (1 << 16)
#define CS_STORE_AT (2 << 20)
/* The store and the number of segments are smaller where ulimit -f or -v demands it. */
#define CS_STORE_BYTES (1u << 30)
#define CS_SEGMENTS 16384
#define CS_SEGMENT_BYTES (25ull << 20)
#define CS_SEGMENT_AT(store_bytes, index) (CS_STORE_AT + (store_bytes) + (index) * CS_SEGMENT_BYTES)

/* The image has this much code just before its entry point, for the supervisor (gates.S). */
#define CS_CALL_STUB_BYTES 48

/* Within a channel. */
#define CS_RING_AT (3 << 16)
#define CS_RING_BYTES (4 << 20) /* at most */
/* The most trace written between two polls: a record of 32 words for each byte of a zone. */
#define CS_UNPOLLED_ZONE 1024
#define CS_OVERSHOOT_BYTES ((CS_UNPOLLED_ZONE + 16) * 32 * 8)
#define CS_COUNTERS_AT (CS_RING_AT + CS_RING_BYTES)
#define CS_PATH_LIMIT (1 << 20)
#define CS_CHANNEL_BYTES (CS_COUNTERS_AT + 8 * CS_PATH_LIMIT)

#ifndef __ASSEMBLER__
#include <stdatomic.h>

#include "block.h"
#include "python_code.h"

enum {
    CS_STORE_BUCKETS = 1 << 17,
    CS_EVENTS = 512,
    CS_FUTEX_BUCKETS = 256,
    CS_ANSWER_WORDS = 160,
    CS_FAILED_STARTS = 512,
    CS_CODE_FILES = 4096,
    CS_PATH_BYTES = 4096,
    CS_OWN_RANGES = CS_SEGMENTS + 128,
};

#define CS_OWN_LINE _Alignas(64)

/* A futex that costs the ringer no system call unless someone sleeps on it. */
struct cs_bell {
    _Atomic uint32_t rings, sleeping;
};

/* Read this before looking for work, and pass it to the futex wait on `rings` if there is none. */
static inline uint32_t cs_bell_listen(struct cs_bell *bell) {
    uint32_t rings = bell->rings;
    bell->sleeping = 1;
    return rings;
}

/* For the ringer, once it has published its news. The count changes after `sleeping` is cleared, or
 * a listener that had yet to sleep could do so with nobody left to wake it. */
static inline bool cs_bell_must_wake(struct cs_bell *bell) {
    if (!atomic_exchange(&bell->sleeping, 0))
        return false;
    bell->rings++;
    return true;
}

enum cs_wait { CS_ANSWERED, CS_AWAITING_ANSWER, CS_SLEEPING_FOR_ANSWER };

/* Why a process goes on natively. detach_reasons.py has the messages. */
enum cs_detach_reason {
    CS_DETACH_CALL_FAILED, /* one that the runtime itself made */
    CS_DETACH_INSTRUCTION,
    CS_DETACH_PRIVILEGED,
    CS_DETACH_NAMESPACE,
    CS_DETACH_SECCOMP,
    CS_DETACH_THREAD_REGISTER,
    CS_DETACH_SINGLE_STEP,
    CS_DETACH_HAND_OVER,
    CS_DETACH_NO_SEGMENT,
    CS_DETACH_NO_TRANSLATION,
};

struct cs_failure {
    uint16_t reason; /* enum cs_detach_reason */
    uint16_t error;
    char call[20];
};

/* A process that the runtime could not begin in, and that so has no channel to say it on. */
struct cs_failed_start {
    _Atomic int32_t pid; /* written last */
    uint32_t program;
    struct cs_failure failure;
};

/* The resource limits that the runtime keeps its own memory out of. */
enum { CS_ADDRESS_LIMIT, CS_DATA_LIMIT, CS_LIMITS };

/* A reproducible run is told that it has these (reproducible.c). */
enum { CS_FIXED_CPUS = 2, CS_FIXED_STACK_LIMIT = 8 << 20 };

struct cs_fixed_state {
    uint64_t random;
    uint8_t excluded_cpus; /* from its affinity, as a mask */
};

/* What such a run has used that differs from one run to the next. */
enum cs_unfixed {
    CS_UNFIXED_CLOCK = 1,
    CS_UNFIXED_PROCESS_ID = 2,
    CS_UNFIXED_DIRECTORY = 4,
    CS_UNFIXED_HOST_FILES = 8,
    CS_UNFIXED_SCHEDULING = 16,
};

/* What the runtime of a process hands to its successor across an exec. */
struct cs_inheritance {
    uint64_t hard_limits[CS_LIMITS]; /* as the program believes them to be */
    struct cs_fixed_state fixed;
    int32_t descriptor;              /* of the shared file, if it cannot be opened; else -1 */
    bool is_command;                 /* there was no earlier runtime, and all the rest is unset */
    bool has_landlock;
    bool is_undumpable;
};

struct cs_range {
    uint64_t start, size;
};

/* What the runtime has mapped, so that it can all be unmapped. Unused entries are zeros. */
struct cs_own_ranges {
    uint64_t count;
    struct cs_range ranges[CS_OWN_RANGES];
};

/* It lies at the end of the runtime's image, where the supervisor has mapped that. */
struct cs_start {
    uint64_t control, page_size, image_bytes;
    uint32_t program;
    /* For a new program. */
    uint64_t pc, sp;
    struct cs_inheritance inheritance;
    /* For a running process: the stacks that its threads arrive on. */
    struct cs_range landing;
    /* From the runtime: addresses of its cs_own_ranges, and after its call instruction. */
    uint64_t own_ranges, after_call;
};

/* A thread of a running process, as it was stopped. */
struct cs_landing {
    uint64_t registers[34]; /* as ptrace gives them */
    uint64_t mask, rseq_area;
    uint32_t rseq_signature;
};

/* Results of a system call that the program is to make again: as it was, or for what is left of its
 * timeout. They are the kernel's own codes for that, which no call returns. */
enum { CS_CALL_NOT_MADE = -513, CS_CALL_TO_RESUME = -516 };

/* How many of a channel's events have reached some stage. */
struct cs_progress {
    _Atomic uint64_t events;
    _Atomic uint64_t wanted; /* the fewest that are worth waking the thread for */
};

/* Private futexes, by a hash of their address, so that a wait is ordered with its own wake only. */
struct cs_futex {
    _Atomic uint64_t last_wait, last_wake; /* sequence numbers */
    _Atomic uint32_t returns;
};

struct cs_control {
    /* The owner word of a robust futex, so that the kernel marks the supervisor's death. */
    _Atomic uint32_t supervisor;
    /* A process is measured only while this keeps the value it began under. Odd between regions. */
    _Atomic uint32_t epoch;
    int32_t supervisor_pid;
    uint32_t variant; /* enum cs_variant: those that hold for all code */
    uint32_t inherit;
    uint32_t lists_files; /* CS_TELL_FILE is wanted */
    uint32_t logs_python_code; /* CS_EVENT_CODE_FREED is wanted */
    uint32_t numbers_generated_blocks; /* CS_ASK_BLOCK_OFFSET is wanted */
    uint32_t store_bytes;
    uint32_t code_cache_bytes;
    uint32_t ring_bytes, chunk_bytes; /* a thread publishes its trace a chunk at a time */
    _Atomic uint32_t lead_bytes; /* how far threads that share memory may be ahead of the model */
    uint32_t spins; /* how long to poll before sleeping; 0 on one core */
    char path[48];  /* of this file, in /proc */
    /* It grows when code may have changed in a mapping that was taken to be fixed. */
    _Atomic uint32_t code_generation;

    CS_OWN_LINE struct cs_bell server;
    CS_OWN_LINE struct cs_bell reader;
    _Atomic uint32_t awaited; /* the channel that the reader sleeps on, if only one will do */
    CS_OWN_LINE _Atomic uint64_t sequence;
    _Atomic int32_t runnable_threads; /* too high once one has been killed while it ran */

    /* What spin.c has taken out of the counts. */
    CS_OWN_LINE _Atomic uint64_t spin_turns, spin_instructions;
    _Atomic uint32_t unfixed; /* enum cs_unfixed, a set */

    /* Sets of segments. Segment 0 is never used. */
    CS_OWN_LINE _Atomic uint32_t highest_segment;
    _Atomic uint64_t in_use[CS_SEGMENTS / 64];
    _Atomic uint64_t channels[CS_SEGMENTS / 64];
    _Atomic uint64_t newcomers[CS_SEGMENTS / 64]; /* channels of threads with no known creator */
    _Atomic uint64_t unparked[CS_SEGMENTS / 64];  /* parked channels that have a new event */
    _Atomic uint64_t asking[CS_SEGMENTS / 64];

    struct cs_futex futexes[CS_FUTEX_BUCKETS];

    _Atomic uint32_t failed_start_count; /* It may pass the array's length. */
    struct cs_failed_start failed_starts[CS_FAILED_STARTS];
    _Atomic uint32_t code_files[CS_CODE_FILES]; /* see cs_code_file_slot */
};

struct cs_store {
    _Atomic uint32_t buckets[CS_STORE_BUCKETS]; /* offsets of blocks from here */
};

/* Each with its arguments. */
enum cs_event_kind {
    CS_EVENT_TRACE,        /* only the records before it */
    CS_EVENT_START,        /* pid, tid, table, program, whether an exec made it */
    CS_EVENT_END,          /* the thread will not touch its channel again */
    CS_EVENT_SPAWN,        /* the child's channel; for a fork, its table */
    CS_EVENT_CLONE_FAILED, /* the channel of a child that could not be created */
    CS_EVENT_BLOCK,        /* do not wait for this thread */
    CS_EVENT_WAKE,         /* the sequence number that it follows */
    CS_EVENT_ORDER,        /* the same, or 0; later events may follow its own */
    CS_EVENT_WOKE,         /* a futex bucket, and its `returns` once those woken are back */
    CS_EVENT_SWITCH,       /* the table that its next records refer to */
    CS_EVENT_MAP,          /* start, end, object, offset, flags */
    CS_EVENT_UNMAP,        /* start, end (0: to the end of that mapping) */
    CS_EVENT_MOVE,         /* old start, old end, new start, new end */
    CS_EVENT_ADVISE,       /* start, end, flags */
    CS_EVENT_SIGNAL,       /* the handler's frame */
    CS_EVENT_SIGRETURN,    /* the stack pointer resumed */
    CS_EVENT_MARK,         /* enum cs_marker, the region's number */
    CS_EVENT_CODE_CHANGED, /* every thread must look at `code_generation` */
    CS_EVENT_CODE_FREED,   /* a Python code object's bytecode, and the end of its copy in the log */
    CS_EVENT_KINDS,
};

/* Something a thread did, and the records that it wrote since its last event. */
struct cs_event {
    uint32_t kind, trace_bytes;
    uint64_t trace_end; /* a position: it only grows, and the ring holds it modulo its size */
    uint64_t sequence;  /* orders events across all threads; 0 if none need follow this one */
    uint64_t arguments[5];
};

enum cs_request_kind {
    /* The object, the bytes left in the page; key, bytes, onward -> an offset in the store, or 0 */
    CS_ASK_TRANSLATION = 1,
    /* address -> enum cs_region_kind, start, end, object, offset in the file, whether there is a
     * file; and of a CPython its minor version and its function that frees code objects, else 0 */
    CS_ASK_REGION,
    /* The first wanted, and whether all are or only the model's -> a count, then that many of
     * CS_EVENT_MAP's arguments */
    CS_ASK_MAPPINGS,
    CS_ASK_EXEC,       /* whether to report a refusal; path; inheritance -> whether it is traced */
    CS_ASK_DESCRIPTOR, /* a socket, through which the shared file is to be sent */
    CS_ASK_BLOCK_OFFSET, /* the address and bytes of generated code -> its `object_offset` */
    CS_ASK_NAME,       /* text -> a region's number */
    CS_TELL_UNCOUNTED, /* an address, the program; failure; the instruction, or a path */
    CS_TELL_FILE,      /* the folder's descriptor, open's flags; the file's `path` */
};

enum cs_region_kind { CS_NOT_CODE, CS_FIXED_CODE, CS_CHANGEABLE_CODE, CS_UNKNOWN_REGION };

struct cs_request {
    uint32_t kind;
    int32_t pid, tid;
    uint32_t size; /* of `bytes` */
    uint64_t arguments[3];
    struct cs_block_key key;
    uint8_t bytes[256];
    struct cs_failure failure;
    struct cs_inheritance inheritance;
    uint8_t onward[768]; /* from the block on, up to the end of its page */
};

struct cs_channel {
    /* Translated code polls this. Writing `stop_value` to it brings the thread to the runtime. */
    _Atomic uint32_t limit;
    uint32_t stop_value;
    int32_t owner; /* its thread's id */
    _Atomic bool is_stopped; /* by a sibling, with all its trace published */
    _Atomic uint32_t awaited_futex; /* in a private futex wait, 1 + the futex's bucket */

    CS_OWN_LINE _Atomic uint64_t published; /* events */
    _Atomic bool is_parked; /* the reader looks again only once the channel is in `unparked` */
    CS_OWN_LINE struct cs_progress merged;  /* their records have their place in the order */
    struct cs_progress consumed;            /* no lane needs their records any more */
    struct cs_bell progress;

    /* A futex that holds an enum cs_wait. It is no cs_bell, because the server may write nothing
     * after the answer: the thread may then end, and its segment be given to another use. */
    CS_OWN_LINE _Atomic uint32_t waiting;
    _Atomic uint32_t exec_failed;
    uint64_t answer[CS_ANSWER_WORDS];
    CS_OWN_LINE struct cs_request request;

    CS_OWN_LINE struct cs_event events[CS_EVENTS];
    char path[CS_PATH_BYTES];
    struct cs_freed_code freed_code;
};

struct cs_path_entry {
    uint64_t pc;
    uint32_t block; /* offset in the store */
    uint32_t object, object_offset;
    uint8_t instruction_count;
    uint8_t exit_kind;
};

struct cs_table {
    uint32_t variant;
    _Atomic uint32_t count;
    /* Threads that ever used it. Final once `superseded` is set. */
    _Atomic uint32_t users, superseded;
    _Atomic uint32_t inherited; /* after a fork, paths below this are in the parent's table */
    CS_OWN_LINE struct cs_path_entry paths[CS_PATH_LIMIT];
};

_Static_assert(sizeof(struct cs_control) <= CS_CONTROL_BYTES, "the control block overflows");
_Static_assert(sizeof(struct cs_channel) <= CS_RING_AT, "a channel overlaps its ring");
_Static_assert(sizeof(struct cs_table) <= CS_SEGMENT_BYTES, "a table overflows its segment");

static inline void cs_set_add(_Atomic uint64_t *set, uint32_t segment) {
    atomic_fetch_or(&set[segment / 64], 1ull << segment % 64);
}

static inline void cs_set_remove(_Atomic uint64_t *set, uint32_t segment) {
    atomic_fetch_and(&set[segment / 64], ~(1ull << segment % 64));
}

/* `code_files` is a hash set of the files whose code is taken to be fixed, by inode alone: on
 * overlayfs and btrfs, stat and the maps disagree about the device. Returns the file's slot, which
 * is zero if it is not in the set, or NULL if it is not and the set is full. */
static inline uint32_t cs_code_file_key(uint64_t inode) { return (inode ^ inode >> 31) << 1 | 1; }

static inline _Atomic uint32_t *cs_code_file_slot(struct cs_control *control, uint64_t inode) {
    uint32_t key = cs_code_file_key(inode), first = key * 0x9e3779b1 >> 16;
    for (uint32_t i = 0; i < CS_CODE_FILES; i++) {
        _Atomic uint32_t *slot = &control->code_files[(first + i) % CS_CODE_FILES];
        if (!*slot || *slot == key)
            return slot;
    }
    return NULL;
}

static inline void cs_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Polling for the other side pays only while that has a CPU. On a busy machine it often has none,
 * so each poll in vain doubles the number of waits that go straight to sleep. */
enum { CS_SPINS_PER_YIELD = 200 }; /* so that analyses can have this CPU meanwhile */

struct cs_polling {
    uint16_t failures, to_skip;
};

static inline bool cs_should_poll(struct cs_polling *polling) {
    return !polling->to_skip || !polling->to_skip--;
}

static inline void cs_note_poll(struct cs_polling *polling, bool has_paid) {
    enum { MAX_FAILURES = 9 };
    if (has_paid) {
        polling->failures -= polling->failures > 0;
    } else {
        polling->to_skip = (1 << polling->failures) - 1;
        polling->failures += polling->failures < MAX_FAILURES;
    }
}
#endif
