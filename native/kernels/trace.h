/* The trace as an analysis sees it. Nothing here depends on the instruction set.
 *
 * A thread's trace is a sequence of records, one for each pass through a translated block. A
 * record is a header word followed by the words ("slots") that only run time knows, mostly
 * addresses. The header names a path: the instructions of that block up to the exit taken. All
 * else about a path is static, so an analysis describes it once and keeps what it needs. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "export.h"
#include "instruction.h"
#include "space.h"

enum {
    CS_MAX_PATHS = 1 << 20, /* in one cs_code */
    CS_MAX_INSTRUCTIONS = 48,
    CS_MAX_ACCESSES = 48,
    CS_MAX_CONDITIONALS = 4,
    CS_MAX_CODE_BYTES = 192, /* a path's instructions lie within this many bytes from its pc */
    CS_MAX_RUNS = 64,
    CS_MAX_ANALYSES = 64,
    CS_LAST_LANE = CS_MAX_ANALYSES - 1,
    CS_MAX_ROUNDS = 16, /* calls of `consume` by which one lane may be ahead of another */
    CS_MAX_FIRST_STAGES = 4,
    CS_TRACE_PADDING = 16, /* words after a slice that may be read, though they mean nothing */
    CS_NO_SLOT = 0,
    CS_RECORD_IS_DYNAMIC = 0x80, /* in a header */
};

/* The upper half of a header is undefined. Slot n of a record is record[n], from 1. */
static inline uint32_t cs_record_path(uint64_t header) { return (uint32_t)header >> 8; }
static inline unsigned cs_record_words(uint64_t header) { return header & 0x7f; }
/* Only the header of a system call has an upper half, which is the call's number. */
static inline uint32_t cs_record_system_call(uint64_t header) { return header >> 32; }
/* Whether the path is a system call, or has a masked instruction or an access that is not CS_PLAIN.
 * In any other, access i is in slot i + 1. */
static inline bool cs_record_is_dynamic(uint64_t header) { return header & CS_RECORD_IS_DYNAMIC; }

struct cs_access {
    struct cs_operand operand;
    uint8_t instruction; /* index into cs_path.instructions */
    uint8_t slot;        /* CS_PLAIN: the address is record[slot] + operand.displacement */
};

struct cs_instruction {
    uint64_t pc;
    const uint8_t *bytes;
    struct cs_facts facts;
    bool taken; /* a branch that this path takes */
    uint8_t first_access;
    uint8_t mask_slot; /* CS_MASKED: a bit for each lane; those past `lanes` mean nothing */
};

/* Instructions are in the order run. They are consecutive from `pc`, except that a short loop
 * may be unrolled: after a taken conditional that is not the last instruction, they start again
 * at `pc`. Any other branch is last. Only a path of one instruction crosses a 4 KiB boundary. */
struct cs_path {
    uint64_t pc;
    uint32_t object;        /* index into Outcome.objects; 0 for generated code */
    uint32_t object_offset; /* of `pc` in that file; for generated code see symbols/generated.py */
    uint8_t instruction_count, access_count;
    uint8_t target_slot; /* a last indirect jump, indirect call or return: where it went */
    /* A last call or return: record[frame_slot] + frame_displacement is the stack pointer before
     * the call, or after the return, so that the two agree. */
    uint8_t frame_slot;
    int32_t frame_displacement;
    /* Only with Analysis.needs_call_values: a last call's first three arguments, in three slots
     * from this one, or a last return's result. */
    uint8_t value_slot;
    /* Its last instruction, a REP or a gather, faulted midway: it made the accesses that the record
     * shows, and did not retire. */
    bool ends_partway;
    bool is_system_call; /* It is that one instruction: see cs_record_system_call. */
    struct cs_instruction instructions[CS_MAX_INSTRUCTIONS];
    struct cs_access accesses[CS_MAX_ACCESSES];
};

/* A set of translations, within which path ids mean something. Threads of a process share one;
 * fork, exec and a flush of the code cache each begin another. */
struct cs_code {
    void (*describe)(const struct cs_code *, uint32_t id, struct cs_path *);
    void *state[CS_MAX_ANALYSES]; /* by analysis_index; NULL until the analysis sets it */
};

struct cs_thread {
    uint32_t index; /* counts from 0 in order of creation, over the whole run */
    int32_t pid, tid;
    struct cs_space *space;
    struct cs_code *code;
    const struct cs_freed_code *freed_code; /* python_code.h */
    uint64_t *counters;           /* an analysis's own begin at cs_analysis.first_counter */
    void *state[CS_MAX_ANALYSES]; /* by cs_analysis.analysis_index */
};

/* Whole records of one thread. Where a slice ends is an accident that no count may depend on;
 * the order of slices is the modelled order of the threads. */
struct cs_slice {
    struct cs_thread *thread;
    const uint64_t *begin, *end;
    uint32_t waits; /* how often the thread had blocked, or woken another, before these records */
    /* Unless it is 0: after them the thread frees the Python code object with this bytecode, whose
     * copy ends at `freed_up_to` in its log. That is too common for a notice, which stops all
     * lanes. Only such a slice may be empty. */
    uint64_t freed_bytecode, freed_up_to;
};

enum cs_notice_kind {
    CS_THREAD_STARTED,  /* thread; `parent` is its creator, or its self before exec, or NULL */
    CS_THREAD_ENDING,   /* thread: settle its counters and free its state */
    CS_CODE_LEAVING,    /* thread is about to move to another cs_code, or to end */
    CS_CODE_ENDING,     /* code: free its state */
    CS_SPACE_CHANGED,   /* space: what lies in [start, end) is no longer what it was */
    CS_SPACE_ENDING,    /* space */
    CS_SIGNAL_ENTERED,  /* thread: its next record begins a handler, whose frame is at `start` */
    CS_SIGNAL_RETURNED, /* thread: it resumes with the stack pointer `start` */
    CS_COUNTERS_WANTED, /* thread: bring its counters up to date */
    CS_THREAD_SPAWNING, /* thread: it has just made a thread or process, which starts later */
    CS_REGION_MARKED,   /* thread: it has begun region `start` if `end` is 1, or else ended it */
};

struct cs_notice {
    enum cs_notice_kind kind;
    struct cs_thread *thread, *parent;
    struct cs_code *code;
    struct cs_space *space;
    uint64_t start, end;
};

/* One event that the model found, for analyses that say where events happen. */
struct cs_charge {
    const uint64_t *record;
    uint32_t amount;
    uint16_t counter; /* among the charging analysis's own */
    uint8_t instruction;
};

struct cs_charges {
    struct cs_charge *items;
    size_t count, capacity;
    const bool *wanted; /* by counter, unless NULL: charges to the others may be left out */
};

/* Embed this as the first member of an analysis. Analyses of one lane run on one thread at a time,
 * in the order given, each on the same slices in turn; lanes run side by side. */
struct cs_analysis {
    void (*consume)(struct cs_analysis *, const struct cs_slice *slices, size_t count);
    /* Called in trace order, while no lane runs. */
    void (*notify)(struct cs_analysis *, const struct cs_notice *);
    /* Optional. Adds to `counters` (its own, from 0) what follows from the static facts when
     * `path`'s instruction runs `times` times. That and the charges make up every counter. */
    void (*tally)(const struct cs_analysis *, const struct cs_path *path, unsigned instruction,
                  uint64_t times, uint64_t *counters);
    /* NULL unless a later analysis of the lane wants them. Then `consume` appends all that it
     * counts and `tally` does not, in trace order; whoever set this empties it. */
    struct cs_charges *charges;
    struct cs_outcomes *outcomes; /* set by a timing model that follows it (timing/outcomes.h) */
    bool reads_python_code; /* It needs cs_thread.freed_code, and cs_slice.freed_bytecode. */
    unsigned lane; /* 0 is for the heaviest */
    bool follows_earlier_lanes; /* It takes from their relays, so it gets each round after them. */
    unsigned counter_count;
    unsigned analysis_index, first_counter; /* set by the reader */

    /* Walking the records costs more than counting them. So the reader spares an analysis that has
     * `passes_of` its `consume` if one in its lane `counts_paths_too`. That one then adds each
     * record to its path's passes, and hands the dynamic ones to `consume_dynamic`. */
    uint64_t *(*passes_of)(const struct cs_analysis *, const struct cs_thread *);
    void (*consume_dynamic)(struct cs_analysis *, struct cs_thread *, const uint64_t *record);
    bool counts_paths_too;
    struct cs_analysis *path_counter; /* set by the reader, or NULL */

    /* Threads take long turns unless they contend for cache lines (reader/pace.c). The first
     * analysis that `finds_contention` decides that: it adds to `contention` whenever they do. */
    bool finds_contention, needs_short_turns;
    uint64_t contention;

    /* Optional. Moves the first part of `consume` to `count` new analyses, each for some of the
     * threads, which it puts in `stages`; or with 0 takes it back. They have only `consume`, and
     * get each round before this one does. No count depends on it. Call it while no lane runs. */
    void (*split)(struct cs_analysis *, struct cs_analysis **stages, unsigned count);

    /* Optional. Does a little of the work that `consume` has put off, and returns whether there was
     * any. Another lane's thread calls it when idle, even while any other function here runs. */
    bool (*help)(struct cs_analysis *);
};

/* For masks. Baseline x86-64 has no instruction for it, and the compiler would make a slow call. */
static inline uint64_t cs_count_bits(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* `count` accesses of `size` bytes, `step` bytes apart. */
struct cs_run {
    uint64_t address, count;
    int32_t step;
    uint32_t size;
};

/* What an access of any shape touched, in order; returns the number of runs. */
CS_EXPORT unsigned cs_access_runs(const struct cs_path *path, const struct cs_access *access,
                                  const uint64_t *record, struct cs_run runs[CS_MAX_RUNS]);

/* A masked instruction's active lanes, or a string instruction's iterations. */
CS_EXPORT uint64_t cs_active_elements(const struct cs_path *path, unsigned instruction,
                                      const uint64_t *record);

void cs_charges_add(struct cs_charges *charges, struct cs_charge charge);
