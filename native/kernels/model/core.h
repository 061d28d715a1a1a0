/* One modelled core: its private caches and TLBs, but for those that the first stage has. */
#pragma once
#include "front.h"

enum { MAX_FILL_WINDOW = 64, MAX_PREFETCH_DEGREE = 8 };

/* First-level misses whose fill window reaches into the next batch. */
struct open_fills {
    struct open_fill {
        uint64_t key, mask; /* it is the fill of each lookup that equals `key` under `mask` */
        uint64_t end;       /* the first time at which it is complete */
    } items[MAX_FILL_WINDOW];
    unsigned count;
};

/* What the prefetcher knows of a page is the name of its latest line to miss L1D. In place of a
 * state that has its distance from the one before, as a signed byte, and a flag. */
enum { NO_STRIDE = 0x80, HAS_LEAD = 1 << 8 };

/* The prefetches that such a miss set off. */
struct lead {
    int32_t step;
    uint32_t line; /* the last, counted from the end of the page that they come from */
};

enum { STREAM_BITS = 8, RECENT_BITS = 9, WRITTEN_SETS = 1 << 15 };

/* By a hash of the name. Each is kept as that hash plus a time, so one subtraction checks both. */
typedef uint64_t recent_names[1 << RECENT_BITS];

INLINE bool was_noted_lately(recent_names names, uint64_t name, uint64_t time, uint64_t window,
                             bool notes_it) {
    uint64_t hash = (name >> NAME_SHIFT) * GOLDEN, *slot = &names[hash >> (64 - RECENT_BITS)];
    uint64_t age = hash + time - *slot;
    if (notes_it)
        *slot = hash + time;
    return age <= window;
}

enum { FRESH_PAGES = 128, FRESH_HUGE_PAGES = 4 };

/* The latest pages to be written for the first time, each as the number of its first line. */
struct fresh_pages {
    uint32_t small[FRESH_PAGES], huge[FRESH_HUGE_PAGES], huge_count;
};

struct core {
    struct front *data;
    struct sets l1i; /* a copy of its entries, for snoops */
    struct sets l2, stlb;
    uint64_t time, turn_began; /* data lookups before this batch, and before its latest turn */
    struct open_fills open_fills[2]; /* by enum sought */

    const struct cs_machine *machine;
    struct cs_thread *thread; /* the latest to run here, which receives its snoops */
    unsigned number;                    /* from 1 */

    uint64_t streams[1 << STREAM_BITS];
    struct lead leads[1 << STREAM_BITS];
    struct fresh_pages fresh;
    /* By the last level's set, modulo their number: whether an entry may name it as its writer. */
    uint64_t written_sets[WRITTEN_SETS / 64];
    recent_names pending[2]; /* its misses behind the first level, by enum sought */
    uint64_t bounce_clock;
    recent_names taken, retaken; /* from another core's L1D */
};

struct core *cs_core_new(const struct cs_machine *machine);
void cs_core_empty(struct core *core); /* It is then as new. */
void cs_core_free(struct core *core);
/* Makes `space` the one in which the core's addresses lie. */
void cs_core_enter(struct core *core, const struct cs_space *space);
/* Drops the translations of a range of that space. Its lines stay in the caches. */
void cs_core_forget(struct core *core, uint64_t start, uint64_t end);
