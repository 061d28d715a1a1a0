/* How closely the model keeps threads in step (docs/architecture.md).
 *
 * Short turns and a short lead matter only while threads contend for cache lines, and they cost a
 * third of a run. So both are made longer when no line has bounced for a while. The decision is
 * made between periods of the modelled order, from what the model had found a whole period before.
 * It so depends neither on the host nor on how far the lanes have got. */
#include "reader.h"

enum {
    SHORT_TURN = 256, /* instructions */
    LONG_TURN = 4096,
    SHORT_LEAD = 64 << 10, /* bytes of trace */
    LONG_LEAD = 256 << 10,
    FEWEST_LONG_TURNS = 32, /* in a period */
    LONG_TURNS_PER_THREAD = 4,
    /* Bounces in a period. A line that two threads keep taking makes the first with long turns,
     * and far more than the second with short ones. */
    SUSPECTED = 6,
    CONTENDED = 32,
    TRIAL_PERIODS = 4,
    MOST_PERIODS = 256,
};

static void set_turns(struct cs_reader *reader, bool are_long) {
    reader->pace.turn = are_long ? LONG_TURN : SHORT_TURN;
    reader->shared->control->lead_bytes = are_long ? LONG_LEAD : SHORT_LEAD;
}

void pace_begin(struct cs_reader *reader) {
    reader->pace = (struct pace){.short_periods = TRIAL_PERIODS, .patience = TRIAL_PERIODS};
    reader->pace.contention = lanes_contention(reader->lanes);
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        if (reader->now.analyses[index] && reader->now.analyses[index]->needs_short_turns)
            reader->pace.is_fixed = true;
    set_turns(reader, false);
}

/* Contention that begins during long turns is undercounted until it is found. So each time that
 * it comes back, turns stay short for twice as long after it. */
static void review(struct cs_reader *reader) {
    struct pace *pace = &reader->pace;
    uint64_t bounces = lanes_contention(reader->lanes) - pace->contention;
    pace->contention += bounces;
    if (bounces >= CONTENDED) {
        if (pace->has_been_long && pace->patience < MOST_PERIODS)
            pace->patience *= 2;
        pace->has_been_long = false;
        pace->short_periods = pace->patience;
    } else if (pace->short_periods) {
        pace->short_periods--;
    } else {
        pace->has_been_long = true;
        pace->short_periods = bounces >= SUSPECTED ? TRIAL_PERIODS : 0;
    }
    set_turns(reader, !pace->short_periods);
}

void pace_end_turn(struct cs_reader *reader) {
    struct pace *pace = &reader->pace;
    uint64_t turns = LONG_TURNS_PER_THREAD * reader->active.count;
    pace->instructions += pace->turn;
    if (pace->is_fixed ||
        pace->instructions < LONG_TURN * (turns > FEWEST_LONG_TURNS ? turns : FEWEST_LONG_TURNS))
        return;
    pace->instructions = 0;
    lanes_end_period(reader->lanes);
    review(reader);
}
