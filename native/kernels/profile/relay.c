#include "relay.h"

#include <stdlib.h>

void cs_relay_send(struct relay *relay) {
    struct cs_charges *round = &relay->rounds[relay->sent % CS_MAX_ROUNDS], spare = *round;
    *round = relay->filling;
    relay->filling = (struct cs_charges){spare.items, 0, spare.capacity, round->wanted};
    relay->sent++;
}

static void send_round(struct cs_analysis *analysis, const struct cs_slice *slices, size_t count) {
    (void)slices, (void)count;
    cs_relay_send((struct relay *)analysis);
}

static void ignore(struct cs_analysis *analysis, const struct cs_notice *notice) {
    (void)analysis, (void)notice;
}

void cs_relay_init(struct relay *relay, struct cs_analysis *source, const bool *wanted) {
    *relay = (struct relay){{.consume = send_round, .notify = ignore, .lane = source->lane},
                            .filling.wanted = wanted};
    source->charges = &relay->filling;
}

void cs_relay_deinit(struct relay *relay) {
    free(relay->filling.items);
    for (unsigned i = 0; i < CS_MAX_ROUNDS; i++)
        free(relay->rounds[i].items);
}

const struct cs_charges *cs_relay_take(struct relay *relay) {
    return &relay->rounds[relay->taken++ % CS_MAX_ROUNDS];
}
