/* The hierarchy's first stage, which depends on no other thread's accesses: it turns records into
 * lookups, and fetches their code through the thread's L1I and ITLB. It gives the rest of the model
 * orders. Those are carried out at once, unless the reader has given the stage lanes of its own. */
#pragma once
#include "front.h"
#include "plan.h"

struct order {
    enum order_kind {
        LOOK_UP,
        LOOK_UP_PART, /* The next lookups may go on with the last one's instruction. */
        END_TURN,     /* with the last lookups before another thread's, or of the round */
        /* The others come with no lookups in hand. */
        BEGIN_TIMING, /* record */
        BEGIN_BULK,
        END_BULK,    /* record, instruction: see cs_end_bulk */
        LONG_STRING, /* record, path, instruction: its lookups could be too many to hand over */
    } kind;
    unsigned instruction;
    const uint64_t *record;
    const struct cs_path *path;
};

/* A round's orders. After each come the keys of its lookups, and then their other parts. */
struct orders {
    uint64_t *words;
    size_t count, capacity;
};

struct gatherer {
    _Alignas(64) struct cs_analysis stage;
    struct hierarchy *model;
    unsigned number;         /* It takes the threads whose index is this, modulo the stages. */
    struct lookups *lookups; /* the batch's, unless the stage has a lane */
    struct front *code;      /* of the thread at hand */
    struct plans *plans;     /* likewise */
    struct front *spare_code; /* Emptying one costs less than the page faults of a new one. */

    struct lookups own_lookups;
    uint64_t rounds_done;
    struct orders by_round[CS_MAX_ROUNDS];
};

/* gatherer.c. A turn is a thread's slices up to another's. Both return the slice after it. */
const struct cs_slice *cs_end_of_turn(const struct cs_slice *slice, const struct cs_slice *end);
const struct cs_slice *cs_gather_turn(struct gatherer *, const struct cs_slice *slice,
                                      const struct cs_slice *end);
void cs_gather_round(struct cs_analysis *stage, const struct cs_slice *slices, size_t count);
void cs_gather_irregular(struct gatherer *, const struct cs_path *path, const uint64_t *record);
void cs_gatherer_free(struct gatherer *gatherer);
void cs_free_plans_of(const struct hierarchy *model, struct cs_code *code);

/* orders.c */
void cs_give_order(struct gatherer *gatherer, struct order order);
void cs_begin_orders(struct gatherer *gatherer); /* of a round, in a lane of its own */
/* Carries out a turn's orders, from `words` on, and returns what follows them. */
uint64_t *cs_take_orders(struct hierarchy *model, uint64_t *words);
