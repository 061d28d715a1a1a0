/* The supervisor's view of the file that it shares with the measured processes (protocol.h). */
#pragma once
#include <pthread.h>

#include "export.h"
#include "protocol.h"

/* The blocks of one object that this run has translated, for the disk cache. */
struct new_blocks {
    uint32_t loaded_variants; /* a bit for each whose earlier blocks are in the store */
    uint32_t count, capacity, *offsets;
};

struct cs_shared {
    int descriptor;
    struct cs_control *control;
    uint8_t *store;
    _Atomic uint32_t store_used;
    uint32_t store_bytes, ring_bytes; /* The program could overwrite those in `control`. */
    uint32_t last_asker;
    struct cs_assembler *assemblers[CS_VARIANTS];
    struct new_blocks *by_object;
    uint32_t object_count;
    struct cs_polling polling;
    _Atomic bool is_nudged;
    pthread_mutex_t mapping_lock;
    void *_Atomic segments[CS_SEGMENTS]; /* mapped on first use, and kept */
};

void *cs_segment(struct cs_shared *shared, uint32_t segment);
/* Returns its memory to the system, and the segment to the runtime. Nobody may be using it. */
void cs_segment_free(struct cs_shared *shared, uint32_t segment);

uint64_t cs_now(void); /* nanoseconds */
void cs_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t nanoseconds);
void cs_futex_wake(_Atomic uint32_t *word);
void cs_bell_ring(struct cs_bell *bell);

/* `progress` is one of the channel's own. */
static inline void cs_advance(struct cs_channel *channel, struct cs_progress *progress,
                              uint64_t events) {
    progress->events = events;
    if (events >= progress->wanted)
        cs_bell_ring(&channel->progress);
}

/* A thread that takes no signal: those are for the interpreter. */
pthread_t cs_thread_start(void *(*function)(void *), void *argument);
