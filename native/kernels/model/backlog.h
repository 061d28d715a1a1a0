/* Requests on their way from the first level to those behind it.
 *
 * Unless a run wants details or charges, nothing in the first level waits for the answers. So
 * requests are sent in batches, which whatever thread has time to spare serves, in order. They may
 * snoop other cores, since those stand still until all are served. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "batch.h"

enum { REQUEST_BATCHES = 16, REQUEST_BATCH_WORDS = 4096 };

/* Each lookup may bring a write-back and prefetches, and a request is two words at most. */
enum { REQUEST_WORDS = REQUEST_BATCH_WORDS + 2 * LOOKUP_CAPACITY * (2 + MAX_PREFETCH_DEGREE) + 64 };

struct requests {
    size_t count; /* of words */
    uint64_t words[REQUEST_WORDS];
};

struct request_batch {
    _Alignas(64) struct requests lists[2]; /* by enum sought */
    const struct lookups *lookups; /* that their reasons refer to; NULL on the fast path */
    const uint64_t *first_timed;   /* the record with which they begin a timed stretch, or NULL */
    bool ends_round;               /* The timing model gets its outcomes after these. */
    struct lookups timed_lookups;  /* only the origins, kept while the first level goes on */
};

struct backlog {
    _Alignas(64) _Atomic size_t sent;
    uint64_t *owed_to; /* the thread's counters, while there is anything here */

    /* Whoever serves holds the lock, which also covers the levels behind the first. */
    _Alignas(64) pthread_mutex_t lock;
    _Atomic size_t served;
    const struct lookups *serving; /* see request_batch.lookups */
    uint64_t counters[COUNTERS];
    struct loose_charges outcomes; /* for the timing model */
    uint64_t onward[2 * REQUEST_WORDS]; /* from L2 to the last level */

    struct request_batch batches[REQUEST_BATCHES];
};

INLINE struct request_batch *open_request_batch(struct backlog *backlog) {
    size_t sent = atomic_load_explicit(&backlog->sent, memory_order_relaxed);
    return &backlog->batches[sent % REQUEST_BATCHES];
}
