/* Which records of a thread are timed.
 *
 * The trace is divided into slots of equal length, and those into groups. One slot of each group,
 * chosen by a hash, is a window: it is timed, and stands for the whole group. Groups begin with one
 * slot and grow with the age of the thread or region, so short work is timed whole.
 *
 * Positions are in words of the thread's trace, and a record lies where its header does. So the
 * choice repeats from run to run, as far as the order of threads does, and each analysis can make it
 * without counting instructions. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { CS_WINDOW_WORDS = 1024 }; /* of each slot: some 2,500 instructions */

/* It changes only while no lane runs. */
struct cs_schedule {
    uint64_t age_offset;  /* position + this = age */
    unsigned first_group; /* the group size that a late thread or process soon reaches */
    unsigned salt;        /* the number of threads that were started before it */
    bool times_everything;
};

/* Consecutive records that are treated alike. */
struct cs_stretch {
    uint64_t words; /* from the position that was asked about */
    bool is_timed;
    unsigned weight; /* the slots that it stands for; 0 if it only warms the pipeline up */
};

struct cs_stretch cs_stretch_at(const struct cs_schedule *schedule, uint64_t position);
/* For a thread that starts once the run has traced `earlier_words`. */
unsigned cs_first_group(uint32_t thread_index, uint64_t earlier_words);
