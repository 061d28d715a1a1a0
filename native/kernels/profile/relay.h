/* Carries an analysis's charges to a later one, round by round, whichever lanes the two are in.
 * The relay is itself an analysis, which runs right after the one that charges. */
#pragma once
#include "trace.h"

struct relay {
    struct cs_analysis analysis;
    struct cs_charges filling;
    struct cs_charges rounds[CS_MAX_ROUNDS];
    _Atomic unsigned sent;
    unsigned taken;
};

/* The taker must be in the same lane as `source`, or else follow it from a later one. */
void cs_relay_init(struct relay *relay, struct cs_analysis *source, const bool *wanted);
void cs_relay_deinit(struct relay *relay);

/* For a source that fills `filling` itself, in place of running the relay as an analysis. */
void cs_relay_send(struct relay *relay);

/* Once in each `consume`: this round's charges. */
const struct cs_charges *cs_relay_take(struct relay *relay);
