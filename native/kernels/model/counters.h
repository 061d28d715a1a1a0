/* The hierarchy's raw counters. analyses/hierarchy_events.py makes the events of them.
 * Hits in the first level are never counted: they are what remains of the lookups. */
#pragma once

enum kind {
    READ,
    WRITE,
    HINT, /* a prefetch instruction */
    MODIFY,
    CODE,
    PREFETCH, /* by the hardware prefetcher */
    WRITE_BACK, /* No event needs its outcomes, but to count them spares a branch. */
    COUNTED_KINDS,
    UPGRADE = COUNTED_KINDS, /* a write to a line that the core already has: other copies must go */
};

/* Where a lookup ended that was no first-level hit, from best to worst. */
enum outcome {
    MERGED,
    L2_HIT,
    L2_MERGED,
    LL_HIT,
    LL_MERGED,
    LL_MISSED,
    FROM_CLEAN_COPY = 3, /* added to one of the last three if another core supplied the line */
    FROM_MODIFIED_COPY = 6,
    OUTCOMES = 12,
    WALKED = LL_HIT, /* a translation that neither TLB level had */
};

/* LOAD, STORE and LDST by access; then the same by instruction. */
enum { VIEWS = 6 };
enum level { IN_L1D, IN_L1I, IN_L2, IN_LL, LEVELS };
enum snoop_result { SNOOP_MISS, SNOOP_HIT, SNOOP_HITM, SNOOP_RESULTS };

enum counter {
    ACCESSES = 0,                /* [kind], for the four kinds of data access */
    INSTRUCTIONS = ACCESSES + 4, /* that load, that store, that do either */
    FETCHES = INSTRUCTIONS + 3,
    STATIC_COUNTERS,
    SPLITS = STATIC_COUNTERS, /* [kind]: lookups beyond an access's first */
    GATHERED_COUNTERS = SPLITS + 4, /* Those so far are counted by the first stage. */
    WRITE_BACKS = GATHERED_COUNTERS, /* from L1D, L2, LL */
    UNUSED_PREFETCHES = WRITE_BACKS + 3,
    FIRST_READS,                  /* of a page, by a load or a fetch: [whether it is huge] */
    FIRST_WRITES = FIRST_READS + 2,
    SNOOPS_SENT = FIRST_WRITES + 2, /* [level][result] */
    SNOOPS_RECEIVED = SNOOPS_SENT + LEVELS * SNOOP_RESULTS,
    /* Two tables: lookups by [kind][outcome], then from ABSORBED on, by [view][outcome], those
     * that a worse lookup of the same access or instruction stands for. */
    CACHE = SNOOPS_RECEIVED + LEVELS * SNOOP_RESULTS,
    ABSORBED = COUNTED_KINDS * OUTCOMES,
    TLB = CACHE + ABSORBED + VIEWS * OUTCOMES,
    COUNTERS = TLB + ABSORBED + VIEWS * OUTCOMES,
};
