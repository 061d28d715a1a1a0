/* The first stage's orders: how they get to another lane, and what the model does for each. */
#include <string.h>

#include "allocate.h"
#include "model.h"

enum { ORDER_WORDS = sizeof(struct order) / sizeof(uint64_t) };

static bool has_lookups(const struct order *order) { return order->kind <= END_TURN; }

static void carry_out(struct hierarchy *model, const struct order *order) {
    switch (order->kind) {
    case BEGIN_TIMING: cs_backlog_begin_timing(model, order->record); break;
    case BEGIN_BULK: cs_begin_bulk(model); break;
    case END_BULK: cs_end_bulk(model, order->record, order->instruction); break;
    case LONG_STRING:
        cs_expand_long_string(model, order->path, order->instruction, order->record);
        break;
    default: cs_run_batch(model, order->kind == LOOK_UP_PART);
    }
}

/* Where the parts of some lookups are being packed, or unpacked. */
struct packing {
    uint64_t *at;
    bool unpacks;
};

INLINE void move(struct packing *packing, void *part, size_t bytes) {
    if (bytes)
        memcpy(packing->unpacks ? part : packing->at, packing->unpacks ? packing->at : part, bytes);
    packing->at += (bytes + sizeof *packing->at - 1) / sizeof *packing->at;
}

/* All but the keys, which stay where they were written. Each length precedes what it measures. */
INLINE void move_parts(struct packing *packing, struct lookups *lookups, bool is_watched) {
    move(packing, &lookups->data_count,
         offsetof(struct lookups, charges) - offsetof(struct lookups, data_count));
    move(packing, lookups->code_times, lookups->code_count * sizeof *lookups->code_times);
    for (struct misses *each = lookups->code_misses; each < lookups->code_misses + 2; each++) {
        move(packing, &each->count, sizeof each->count);
        move(packing, each->items, each->count * sizeof *each->items);
    }
    if (!lookups->keeps_origins)
        return;
    struct loose_charges *charges = &lookups->charges;
    move(packing, &charges->count, sizeof charges->count);
    CS_GROW(charges->items, charges->capacity, charges->count);
    move(packing, charges->items, charges->count * sizeof *charges->items);
    move(packing, lookups->records, lookups->record_count * sizeof *lookups->records);
    move(packing, lookups->origins, lookups->data_count * sizeof(origin));
    move(packing, lookups->origins + DATA_CAPACITY, lookups->code_count * sizeof(origin));
    move(packing, lookups->reaches, is_watched * lookups->data_count);
}

/* In a round's words, an order is followed by the number of its keys, and the keys by a spare word
 * (see load_and_store). */
enum { KEYS_AT = ORDER_WORDS + 1 };

static struct orders *open_orders(struct gatherer *gatherer) {
    return &gatherer->by_round[gatherer->rounds_done % CS_MAX_ROUNDS];
}

static void make_room(struct gatherer *gatherer, size_t more) {
    struct orders *orders = open_orders(gatherer);
    CS_GROW(orders->words, orders->capacity, orders->count + KEYS_AT + DATA_CAPACITY + more);
    gatherer->lookups->data = orders->words + orders->count + KEYS_AT;
}

void cs_begin_orders(struct gatherer *gatherer) {
    open_orders(gatherer)->count = 0;
    make_room(gatherer, 0);
}

void cs_give_order(struct gatherer *gatherer, struct order order) {
    struct lookups *lookups = gatherer->lookups;
    if (lookups != &gatherer->own_lookups) {
        carry_out(gatherer->model, &order);
        return;
    }
    make_room(gatherer, (sizeof *lookups + lookups->charges.count * sizeof(struct loose_charge)) /
                            sizeof(uint64_t));
    struct orders *orders = open_orders(gatherer);
    uint64_t *words = memcpy(orders->words + orders->count, &order, sizeof order);
    struct packing packing = {words + ORDER_WORDS, false};
    if (has_lookups(&order)) {
        words[ORDER_WORDS] = lookups->data_count;
        packing.at = lookups->data + lookups->data_count + 1;
        move_parts(&packing, lookups, gatherer->model->contacts);
        empty_lookups(lookups);
    }
    orders->count = packing.at - orders->words;
    make_room(gatherer, 0);
}

uint64_t *cs_take_orders(struct hierarchy *model, uint64_t *words) {
    struct lookups *lookups = &model->batch.lookups;
    struct order order;
    do {
        memcpy(&order, words, sizeof order);
        struct packing packing = {words + ORDER_WORDS, true};
        if (has_lookups(&order)) {
            lookups->data = words + KEYS_AT;
            packing.at = lookups->data + words[ORDER_WORDS] + 1;
            move_parts(&packing, lookups, model->contacts);
        }
        carry_out(model, &order);
        lookups->data = model->batch.keys;
        words = packing.at;
    } while (order.kind != END_TURN);
    return words;
}
