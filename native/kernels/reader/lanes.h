/* What lanes.c, which fills rounds of slices, shares with workers.c, which runs them. */
#pragma once
#include "reader.h"

enum {
    MAX_LANES = 2 * CS_MAX_ANALYSES, /* with first stages */
    MAX_WORKERS = MAX_LANES + 2, /* the reader's thread, and one that only helps */
    ROUND_SLICES = 1024,
    ROUND_RELEASES = 256,
};

struct round {
    size_t slice_count, release_count, words;
    _Atomic unsigned lanes_left;
    uint64_t *contention; /* If it ends a period: where the witness's is to be noted. */
    struct cs_slice slices[ROUND_SLICES];
    struct release {
        struct cs_channel *channel;
        uint64_t events, freed_up_to;
    } releases[ROUND_RELEASES];
};

struct lane {
    CS_OWN_LINE _Atomic uint64_t finished; /* rounds */
    _Atomic bool is_taken;                 /* by a thread that runs its next round */
    bool follows_earlier;                  /* see cs_analysis.follows_earlier_lanes */
    struct worker *home;
    unsigned analysis_count;
    struct cs_analysis *analyses[CS_MAX_ANALYSES];
};

struct worker {
    CS_OWN_LINE struct cs_bell bell;
    struct lanes *lanes;
    pthread_t thread;
    unsigned lane_count; /* of those that it is home to; with none it only helps */
};

struct lanes {
    struct lane lanes[MAX_LANES];
    struct worker workers[MAX_WORKERS]; /* The first is the reader's thread. */
    unsigned lane_count, worker_count;
    _Atomic bool is_stopping;
    const struct cs_analysis *witness; /* the first that finds contention, or NULL */
    uint64_t periods, period_end;      /* those that have ended; `begun` after the last */
    uint64_t contention[2];            /* at the end of the last two, by their number */
    CS_OWN_LINE _Atomic uint64_t begun; /* rounds */
    struct round rounds[CS_MAX_ROUNDS];
};

/* How many rounds the slowest lane has yet to finish. */
uint64_t lanes_lag(const struct lanes *lanes);
void run_round(const struct lanes *lanes, const struct lane *lane, struct round *round);

/* workers.c. All of these are for the reader's thread. */
void workers_start(struct lanes *lanes, unsigned limit);
void workers_stop(struct lanes *lanes);
void workers_begin_round(struct lanes *lanes);
/* Returns once no lane lags by more than so many rounds. */
void workers_wait(struct lanes *lanes, uint64_t lag);
