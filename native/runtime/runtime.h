/* The runtime's state, and what its parts offer one another. */
#pragma once
#include <signal.h>

#include "arch.h"
#include "system.h"

enum {
    SIGNAL_COUNT = 64,
    MAX_PENDING = 8,
    STACK_BYTES = 256 << 10,
    SIGNAL_STACK_BYTES = 128 << 10
};

/* The kernel's form, which differs from the C library's. */
struct action {
    uint64_t handler, flags, restorer, mask;
};

struct pending_signal {
    siginfo_t info;
    struct arch_signal_state machine;
};

struct limit {
    uint64_t soft, hard;
};

/* Memory of the runtime's, which can grow in place up to its capacity. */
struct area {
    uint8_t *start;
    size_t size, capacity;
    size_t populated; /* see area_populate */
    bool is_data; /* RLIMIT_DATA counts it */
};

/* What the threads of a process share. A child of vfork has its own, in the same memory. */
struct group {
    int pid;
    uint32_t epoch;
    _Atomic uint32_t stopper; /* the thread for which all others must stand still */
    _Atomic bool leaving;     /* for native execution */
    _Atomic bool native;      /* the program's own signal handlers are installed */
    bool wants_callers_only;  /* the open regions count no other threads than their own */
    bool keeps_limits;        /* the kernel's are not the program's own: see limits.c */
    bool has_landlock, has_set_stack_limit;
    struct limit limits[CS_LIMITS], kernel_limits[CS_LIMITS];
    struct action actions[SIGNAL_COUNT + 1];
};

enum { MAX_TURN_PATHS = 8, MAX_TURN_BYTES = 512 };

/* What spin.c knows of a thread. */
struct spin {
    uint64_t turns, instructions; /* not yet reported */
    uint32_t passes;
    bool is_blocked; /* as far as the reader knows, though it runs */
    /* A loop that waits if it changes no register: its exit, and the registers there. */
    uint32_t probed;
    uint64_t registers[sizeof(((struct arch_context *)0)->registers) / sizeof(uint64_t)];
    /* The path that last paused or yielded, and where the trace stood after it. */
    uint32_t path;
    uint64_t position;
    const uint64_t *cursor;
    /* When counting: the paths of a turn that ends with that one, and their counters then. */
    uint32_t misses, path_count, paths[MAX_TURN_PATHS];
    uint64_t passes_of_paths[MAX_TURN_PATHS];
};

enum thread_state {
    THREAD_FREE,    /* its memory can be used again */
    THREAD_RUNNING, /* in translated code or the runtime */
    THREAD_WAITING, /* in a system call, or standing still; it will look before it runs */
    THREAD_NATIVE,
    THREAD_EXITING,
};

/* Its stacks lie below it, and its indirect-branch table and channel at fixed offsets above. */
struct thread {
    struct arch_context context;

    struct thread *next;
    struct area area; /* from its stacks to the counters in its channel */
    struct group *group;
    _Atomic uint32_t state;
    int tid;
    bool is_caller; /* of a region */
    bool is_paused; /* in cpuscope's own Python, which no region may count */
    struct cache *cache;

    uint32_t segment;
    /* Positions in the trace, which only grow. */
    uint64_t position;      /* of the first record not yet published */
    uint64_t lap;           /* of the ring's first byte */
    uint64_t chunk_end;     /* where translated code stops */
    uint64_t reusable_from; /* those before this are free, whatever the reader has said */
    uint64_t unannounced_bytes; /* published since the reader was last woken */
    uint32_t ring_populated; /* bytes */
    uint64_t last_wake_event;   /* the number of events up to the last that woke or made a thread */
    uint64_t touched_page;      /* see fetch.c */
    struct spin spin;
    struct cs_fixed_state fixed;
    struct cs_polling polling;
    bool blocked;           /* as far as the reader knows */

    volatile uint32_t pending_count;
    struct pending_signal pending[MAX_PENDING];
    volatile bool holding; /* signals are blocked for our sake, and `mask` is the program's */
    uint64_t mask;
    bool in_wait_mask; /* a call such as sigsuspend was interrupted under `wait_mask` */
    uint64_t wait_mask;
    stack_t signal_stack; /* the program's */
    volatile bool single_stepped;
    volatile bool fetching; /* it has jumped to what is not code, to get the fault */

    struct group own_group;
};

_Static_assert(sizeof(struct thread) <= ARCH_TABLE_AT, "a thread overlaps its table");

/* One for each address space. */
struct runtime {
    struct cs_control *control;
    uint32_t program; /* the supervisor's number for the executable */
    uint64_t page_size;
    /* Guards the list of threads, the code cache and the known regions. No event is sent under
     * it, since the reader may be waiting for a thread that wants it. */
    struct lock lock;
    struct thread *threads;
    _Atomic int32_t runnable_threads; /* those that the reader does not know to be blocked */
    bool has_shared_mapping;          /* a writable one */
    struct cache *_Atomic cache;
    uint32_t variant; /* that cache's */
    uint32_t rseq_signature;
    struct {
        uint32_t version; /* 0 unless the process has a CPython */
        uint64_t code_dealloc;
    } python;
    uint32_t code_generation; /* the last that it has acted on */
    bool has_opened_memory;   /* /proc/PID/mem, for writing */
    struct group *first_group;
};
extern struct runtime runtime;

static inline struct cs_channel *channel_of(const struct thread *thread) {
    return (struct cs_channel *)((char *)thread + ARCH_CHANNEL_AT);
}

static inline uint64_t *counters_of(const struct thread *thread) {
    return (uint64_t *)((char *)channel_of(thread) + CS_COUNTERS_AT);
}

static inline uint64_t signal_bit(int number) { return 1ull << (number - 1); }

/* start.c */
void runtime_begin(struct group *first, struct cs_start *start);

/* areas.c. Each that fails leaves the cause in `last_failure`. */
bool area_open(struct area *area, size_t size, size_t capacity, int protection);
bool areas_open_aliased(struct area *writable, struct area *executable, size_t size);
bool area_grow(struct area *area, size_t needed);
/* These take page faults in bulk, which is cheaper: the second for an area that fills in order. */
void populate(uint8_t *start, size_t size);
void area_populate(struct area *area, size_t used);
void area_close(struct area *area);
bool make_writable(void *start, size_t size);
void *reserve(size_t size, int protection); /* an area that stays as it is for good, or NULL */
bool is_own_address(uint64_t address);
extern struct cs_own_ranges own_ranges;

/* shared.c */
bool shared_map_control(int descriptor);
bool store_open(void);
bool supervisor_is_alive(void);
uint32_t segment_allocate(void); /* 0 if there is none */
bool segment_map(uint32_t segment, void *at, size_t size);
const struct cs_block *store_block(uint32_t offset); /* NULL if it cannot be mapped */
uint32_t store_find(const struct cs_block_key *key, const uint8_t *bytes);

/* channel.c */
#define ARGUMENTS(...) ((const uint64_t[5]){__VA_ARGS__})
bool channel_open(struct thread *thread, uint32_t segment);
uint64_t send_event(struct thread *thread, enum cs_event_kind kind, const uint64_t arguments[5]);
void wait_until_read(struct thread *thread);
uint64_t report_order(struct thread *thread, uint64_t after);
uint64_t report_blocked(struct thread *thread);
void report_awake(struct thread *thread, uint64_t after);
void record_path(struct thread *thread, uint32_t id, unsigned words, bool dynamic);
void record_system_call(struct thread *thread, uint32_t id, uint32_t number);
void channel_arm(struct thread *thread);
void channel_drop_turn(struct thread *thread, unsigned words);
bool shares_memory(const struct thread *thread);
void channel_note_peer(struct thread *thread);
void count_runnable(int32_t threads);
void interrupt_thread(struct thread *thread);
/* Sends `channel_of(thread)->request`. NULL if the supervisor has gone. */
const uint64_t *ask(struct thread *thread, enum cs_request_kind kind);

/* dispatch.c */
enum entry_reason {
    ENTER_EXIT,     /* a path's id */
    ENTER_POLL,     /* the program's pc */
    ENTER_INDIRECT, /* the same */
    ENTER_STALE,    /* the same */
    ENTER_FAULT,    /* the address in the code cache */
    ENTER_FETCH_FAULT,
};
/* Returns where in the code cache to go on. */
void *dispatch(struct thread *thread, enum entry_reason reason, uint64_t value);
_Noreturn void run_translated(struct thread *thread);

/* threads.c */
struct thread *thread_allocate(struct group *group);
bool threads_fit_counters(uint32_t paths); /* under the lock */
void thread_announce(struct thread *thread, bool by_exec);
void thread_begin(struct thread *thread, bool by_exec);
_Noreturn void thread_exit(struct thread *thread, long call, long status);
uint64_t thread_wait(struct thread *thread);
void thread_proceed(struct thread *thread, uint64_t after);
void stop_siblings(struct thread *thread);
void resume_siblings(struct thread *thread);
void stand_still_if_asked(struct thread *thread);

/* release.c */
bool must_leave(const struct thread *thread);
void detach_process(struct thread *thread, enum cs_detach_reason reason);
void detach_after_failure(struct thread *thread); /* for the cause in `last_failure` */
void report_failed_start(void);                  /* the same, without a channel */
void tell_uncounted(struct thread *thread, enum cs_detach_reason reason);
bool is_left_out(const struct thread *thread);
void hand_back_process(struct thread *thread);
_Noreturn void detach_thread(struct thread *thread);
_Noreturn void go_native(struct thread *thread);
_Noreturn void leave_alone(struct thread *thread);

/* syscalls.c, and the calls that have files of their own */
enum { CALL_NOT_MADE = CS_CALL_NOT_MADE }; /* as when a signal came first */
struct call {
    long number;
    uint64_t arguments[6];
    uint32_t path;
    uint64_t next_pc;
};
void run_syscall(struct thread *thread, uint32_t path, uint64_t next_pc);
long pass_to_kernel(struct thread *thread, const struct call *call);
void count_call(struct thread *thread, const struct call *call);
long run_clone(struct thread *thread, const struct call *call);
long run_exec(struct thread *thread, const struct call *call);
long run_memory_call(struct thread *thread, const struct call *call);
void report_existing_mappings(struct thread *thread);
typedef long mapping_visitor(struct thread *thread, const uint64_t mapping[5], uint64_t data);
long visit_mappings(struct thread *thread, bool wants_all, mapping_visitor *visit, uint64_t data);

/* reproducible.c */
struct cs_fixed_state fixed_state_of_child(struct thread *parent);
bool run_fixed_call(struct thread *thread, const struct call *call, long *result);
long fix_result(struct thread *thread, const struct call *call, long result);

/* spin.c */
struct block;
bool spin_before_block(struct thread *thread, const struct block *block);
bool spin_after_exit(struct thread *thread, uint32_t id, uint32_t probed);
void spin_after_hint(struct thread *thread, uint32_t id);
void spin_report(struct thread *thread);

/* files.c */
void after_file_call(struct thread *thread, const struct call *call, long result);
void report_file(struct thread *thread, int folder, uint64_t path, bool is_only_written);

/* limits.c */
void count_own_memory(int64_t address_bytes, int64_t data_bytes);
void limits_take_over(struct group *group, const struct cs_inheritance *inheritance);
void limits_prepare_exec(struct group *group, struct cs_inheritance *inheritance);
void limits_restore(struct group *group); /* after an exec has failed, or a vfork */
void limits_after_fork(void);
void limits_hand_back(struct group *group);
long run_limit_call(struct thread *thread, const struct call *call);
long run_mlockall(struct thread *thread, const struct call *call);

/* actions.c */
#define AUTO_DISARM (1u << 31) /* SS_AUTODISARM */
bool is_fatal_by_default(int number);
void actions_take_over(struct group *group);
void actions_hand_back(const struct group *group);
void action_set(struct group *group, int number, const struct action *action);
long run_sigaction(struct thread *thread, const struct call *call);
void signal_stack_take_over(struct thread *thread);
void signal_stack_hand_back(const struct thread *thread);
stack_t signal_stack_seen_from(const struct thread *thread, uint64_t sp);
long signal_stack_set(struct thread *thread, const stack_t *wanted);
long run_sigaltstack(struct thread *thread, const struct call *call);

/* signals.c */
void on_signal(int number, siginfo_t *info, void *ucontext);
/* Blocks every signal. False if one has already arrived, and must be delivered first. */
bool hold_signals(struct thread *thread);
void release_signals(struct thread *thread);
void raise_fetch_fault(struct thread *thread, uint64_t address);
void deliver_signals(struct thread *thread);
void run_sigreturn(struct thread *thread);

/* python.c */
void log_freed_code(struct thread *thread); /* at the entry of `runtime.python.code_dealloc` */
/* Before the process's memory goes, with its other threads stopped. */
void wait_for_python_profile(struct thread *thread);

/* markers.c */
/* What an engine tells the one that takes its process over. */
struct hand_over {
    int64_t variant;
    uint64_t after_call; /* the address after the instruction that makes the program's calls */
};
void markers_after_fork(void);
void run_marker(struct thread *thread, enum cs_marker marker);
