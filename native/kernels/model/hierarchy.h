/* Caches, TLBs, prefetching and coherence as an analysis (docs/model.md states the rules).
 *
 * A thread's records are gathered into a batch of lookups, which then goes through one level at a
 * time. That is exact because no level's contents depend on a level further out.
 *
 *   gather.h        records -> lookups, by each path's plan (plan.c), or else by expand.c; with
 *                   the fetches of code, this is the first stage (gatherer.h)
 *   orders.c        lookups, from that stage to the rest
 *   first_level.h   lookups -> misses, in L1 caches and TLBs
 *   fills.h         the lookups that merge with those misses
 *   misses.h        misses -> requests, with write-backs and those of prefetcher.h
 *   outer_levels.h  requests -> outcomes, perhaps later and on another thread (backlog.h)
 *   coherence.c     what a request to the last level does to other cores
 *   touches.c       first touches of pages
 *   outcomes.c      what the timing model is told
 *   account.c       outcomes by access and by instruction; charges and contacts
 *
 * The headers are compiled once for each vector width (passes.h, simd.h). */
#pragma once
#include "trace.h"

struct cs_shape_of_sets {
    uint32_t sets, ways; /* no sets: the level is absent */
};

enum cs_huge_pages { CS_HUGE_NEVER, CS_HUGE_IF_ADVISED, CS_HUGE_ALWAYS };

struct cs_machine {
    struct cs_shape_of_sets l1i, l1d, l2, ll, itlb, dtlb, stlb;
    uint32_t line_shift;
    uint32_t huge_pages; /* enum cs_huge_pages */
    uint32_t fill_window;
    uint32_t prefetch_degree, prefetch_distance, follows_hints;
    uint32_t widest_vectors; /* in bits; the host may have less. No count depends on it. */
};

CS_EXPORT struct cs_analysis *cs_hierarchy_new(const struct cs_machine *machine);
CS_EXPORT void cs_hierarchy_free(struct cs_analysis *hierarchy);
/* Whether to tell merges from hits, and to find the worst lookup of each access and instruction, as
 * it does at first. No access or miss depends on that. It also ends all pending fills, so that no
 * merge depends on what was wanted before. Call it while no lane runs. */
CS_EXPORT void cs_hierarchy_detail(struct cs_analysis *hierarchy, bool is_wanted);
/* Empties every cache, TLB and prefetcher. Call it while no lane runs. */
CS_EXPORT void cs_hierarchy_reset(struct cs_analysis *hierarchy);

enum cs_transfer {
    CS_NO_TRANSFER,
    CS_INVALIDATED_COPY, /* a write took the holder's clean copy away */
    CS_MODIFIED_IN_L1,   /* a HITM */
    CS_MODIFIED_IN_L2,
};

/* A load or store, or the part of it within one line, on a line that moves between cores. */
struct cs_contact {
    const uint64_t *record;
    struct cs_thread *thread;
    struct cs_thread *holder; /* the thread that lost the line; NULL with CS_NO_TRANSFER */
    uint64_t line;            /* equal for the same memory in any process, and never 0 */
    uint64_t address;         /* of the first byte touched, in `thread`'s space */
    uint16_t size;
    uint8_t instruction;
    uint8_t direction; /* enum cs_direction, a set */
    uint8_t transfer;  /* enum cs_transfer */
};

struct cs_contacts {
    struct cs_contact *items;
    size_t count, capacity;
};

/* From now on `consume` appends, in trace order, each access that takes a line from another core
 * (once for each holder), and every later access to such a line. A few accesses to other lines
 * come too. Each call of `consume` takes the next of the lists, in a circle. The caller empties
 * them and frees their items. Call it before the first slice. */
CS_EXPORT void cs_hierarchy_watch(struct cs_analysis *hierarchy,
                                  struct cs_contacts contacts[CS_MAX_ROUNDS]);
