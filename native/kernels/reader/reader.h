/* The reader: a thread of the supervisor that merges all threads' channels into one order and
 * feeds the analyses. All of this state is that thread's alone, but for `lanes` and `command`. */
#pragma once
#include <semaphore.h>

#include "shared.h"
#include "trace.h"

_Static_assert(CS_PATH_LIMIT <= CS_MAX_PATHS, "the analyses have no room for every path");

enum { COUNTERS_BYTES = 1 << 20 }; /* reserved for each thread */

struct code {
    struct cs_code public;
    struct cs_shared *shared;
    struct code *next;   /* in its memory */
    struct code *parent; /* whose table has the paths from before a fork */
    struct cs_table *table;
    uint32_t segment;
    uint32_t references;      /* by its memory, and by forked children */
    uint32_t joined, present; /* threads */
    /* By id, for the paths that have been seen in a trace. */
    uint32_t *headers;
    uint8_t *path_sizes; /* instructions */
};

struct open_region {
    uint32_t number, depth;
    uint64_t *counters; /* at its beginning, less those of threads that have ended since */
};

struct open_regions {
    struct open_region *items;
    size_t count, capacity;
};

/* An address space, and the threads in it. */
struct memory {
    struct cs_space *space;
    struct code *codes;
    uint32_t streams;
    bool is_announced;
    struct open_regions regions;
};

struct stream {
    struct cs_thread public;
    struct cs_channel *channel;
    uint32_t segment, program;
    struct memory *memory;  /* NULL for a newcomer that has not started */
    struct stream *creator; /* until it starts, unless that ends first */
    bool has_started;

    uint64_t next_event;
    bool has_event;        /* that one has been checked, and copied here */
    struct cs_event event;
    const uint64_t *next_record, *records_end; /* those before it that are yet to be taken */
    uint64_t searched_events, first_sequence;  /* see first_sequence() */
    uint64_t waits_for; /* while inactive, the sequence number that its next event follows */

    uint64_t freed_up_to; /* see cs_slice */

    int64_t credit;  /* instructions left in its turn */
    uint32_t waits;  /* see cs_slice */
    bool is_active;  /* it takes turns */
    bool is_due;     /* what its next event follows has been applied */
    bool is_parked;  /* see cs_channel */
    bool is_blocked; /* by its own word */
    bool is_stalled; /* silent for too long to be waited for */

    struct open_regions regions; /* of this thread alone */
};

struct stream_list {
    struct stream **items;
    size_t count, capacity;
};

struct words {
    uint64_t *items;
    size_t count, capacity;
};

enum command { NO_COMMAND, SNAPSHOT, CATCH_UP, END_REGIONS, CONFIGURE, FINISH, CHECKPOINT };
enum table { TOTALS, THREADS, REGIONS, REMARKS, TABLE_COUNT };
enum remark { STILL_RUNNING, CUT_SHORT, CORRUPT_TRACE };

struct configuration {
    struct cs_analysis *analyses[CS_MAX_ANALYSES]; /* by analysis index; NULL for an empty one */
    uint32_t variant;
    bool keeps_threads;
    unsigned worker_limit; /* threads for the reader and the analyses together */
};

struct pace {
    int32_t turn;  /* instructions */
    bool is_fixed; /* at short turns */
    uint64_t instructions; /* in this period */
    uint64_t contention;   /* at the last review */
    unsigned short_periods; /* that are still to come */
    unsigned patience;      /* how many follow contention */
    bool has_been_long;     /* since the last contention */
};

struct cs_reader {
    struct cs_shared *shared;
    struct configuration now, next;
    unsigned counter_count;
    uint64_t audience; /* the seats that get notices, as a mask */
    struct lanes *lanes;

    struct stream_list streams, awake, active; /* all; those not parked; those that take turns */
    struct pace pace;
    struct stream *by_segment[CS_SEGMENTS];
    _Atomic uint64_t heartbeat; /* It grows for as long as the reader's thread is not stuck. */
    uint32_t threads_started, spaces_made;

    /* Of threads that have ended; and, at a snapshot, of all. Rows are described in tallies.c. */
    struct words ended[TABLE_COUNT], reported[TABLE_COUNT];

    pthread_t thread;
    _Atomic uint32_t command;
    enum command obeying; /* Any other command ends a wait: its giver may be the one awaited. */
    sem_t command_done;
    void (*errand)(void); /* for the reader's thread, with the next command */
};

static inline void clear_analysis_states(const struct cs_reader *reader, void **state) {
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        if (reader->audience >> index & 1)
            state[index] = NULL;
}

static inline struct code *code_of(const struct stream *stream) {
    return (struct code *)stream->public.code;
}

static inline bool is_tracing(const struct cs_reader *reader, const struct stream *stream) {
    return (stream->has_started ? code_of(stream)->table->variant : reader->now.variant) &
           CS_TRACING;
}

/* By path, when translated code counts rather than traces. */
static inline uint64_t *channel_counters(const struct stream *stream) {
    return (uint64_t *)((char *)stream->channel + CS_COUNTERS_AT);
}

static inline const struct cs_event *event_at(const struct stream *stream, uint64_t index) {
    return index < stream->channel->published ? &stream->channel->events[index % CS_EVENTS] : NULL;
}

static inline const struct cs_event *next_event(const struct stream *stream) {
    return event_at(stream, stream->next_event);
}

/* codes.c */
const struct cs_path_entry *code_entry(const struct code *code, uint32_t id);
struct memory *memory_new(struct cs_reader *reader, const struct cs_space *parent);
void memory_leave(struct cs_reader *reader, struct memory *memory);
void memory_inherit_code(struct cs_reader *reader, struct memory *, uint32_t segment,
                         struct code *parent);
void memory_withdraw(struct cs_reader *reader, struct memory *memory);
void code_enter(struct cs_reader *reader, struct stream *stream, uint32_t segment);
void code_leave(struct cs_reader *reader, struct stream *stream);

/* lanes.c */
struct lanes *lanes_start(const struct configuration *configuration);
void lanes_stop(struct lanes *lanes);
void lanes_add(struct lanes *lanes, struct cs_slice slice);
/* Tells the thread, once the slices so far are done, that it may reuse what they took. */
void lanes_release(struct lanes *lanes, const struct stream *stream);
void lanes_flush(struct lanes *lanes);
void lanes_finish(struct lanes *lanes); /* returns when no lane has work */
/* Runs a round of a lane that has fallen behind, and returns whether there was one. */
bool lanes_assist(struct lanes *lanes);
void lanes_end_period(struct lanes *lanes);
/* cs_analysis.contention as it was at the end of the period before the last. */
uint64_t lanes_contention(const struct lanes *lanes);
void notify(struct cs_reader *reader, struct cs_notice notice);

/* streams.c */
void stream_list_add(struct stream_list *list, struct stream *stream);
void stream_list_remove(struct stream_list *list, struct stream *stream);
struct stream *stream_open(struct cs_reader *reader, uint32_t segment);
void stream_start(struct cs_reader *reader, struct stream *stream, const uint64_t *arguments);
void stream_spawn(struct cs_reader *reader, struct stream *parent, const uint64_t *arguments);
/* These two, and memory_withdraw, are for the reader's audience. */
void stream_announce(struct cs_reader *reader, struct stream *stream, struct stream *creator);
void stream_withdraw(struct cs_reader *reader, struct stream *stream);
/* `is_gone`: its thread will never touch the channel again. */
void stream_end(struct cs_reader *reader, struct stream *stream, bool is_gone);
/* For a corrupt trace: its later records are not read, and every process goes on natively. */
void stream_abandon(struct cs_reader *reader, struct stream *stream);
void interrupt_all(struct cs_reader *reader);
char stream_state(const struct stream *stream); /* the kernel's letter, and 'X' once it has gone */
void streams_sweep(struct cs_reader *reader);

/* checks.c. Makes `event` the stream's own, unless it or its records are corrupt. */
bool accept_event(struct cs_reader *reader, struct stream *stream, const struct cs_event *event);

/* events.c. False if the stream has ended. */
bool apply_event(struct cs_reader *reader, struct stream *stream, const struct cs_event *event);

/* merge.c. Does some work, or waits for some. False if no thread has, or owes, anything. */
bool merge_step(struct cs_reader *reader);
void merge_unpark(struct cs_reader *reader, struct stream *stream);
bool merge_has_work(struct cs_reader *reader);
/* Whether every event up to that sequence number has been applied. */
bool merge_has_passed(struct cs_reader *reader, uint64_t sequence);

/* pace.c */
void pace_begin(struct cs_reader *reader);    /* with each set of lanes */
void pace_end_turn(struct cs_reader *reader); /* of a thread that has used up its credit */

/* tallies.c */
void tally_mark(struct cs_reader *reader, struct stream *stream, enum cs_marker marker,
                uint32_t number);
void tally_close_regions(struct cs_reader *reader, struct stream *stream);
void tally_ended(struct cs_reader *reader, struct stream *stream);
void tally_remark(struct cs_reader *reader, const struct stream *stream, enum remark remark);
void tally_snapshot(struct cs_reader *reader);
void tally_clear(struct cs_reader *reader);
