/* What follows from a batch's outcomes: events by access and by instruction, charges, contacts. */
#include <string.h>

#include "allocate.h"
#include "model.h"

/* Takes the lookup into its access and its instruction, each of which counts only its worst. */
static void absorb(struct batch *batch, unsigned table, struct verdicts *verdicts, size_t lookup) {
    static const uint8_t views_of[] = {[READ] = 5, [WRITE] = 6, [HINT] = 0, [MODIFY] = 5};
    uint64_t key = batch->lookups.data[lookup];
    uint8_t outcome = verdicts->outcomes[lookup], *worst = verdicts->worst;
    if (!(key & SAME_ACCESS))
        memset(worst, 0, VIEWS / 2);
    for (unsigned view = 0; outcome && view < VIEWS; view++) {
        if (!(views_of[kind_in_key(key)] >> view % 3 & 1))
            continue;
        uint8_t better = outcome < worst[view] ? outcome : worst[view];
        worst[view] += outcome - better;
        if (better)
            count_event(batch, table + ABSORBED + view * OUTCOMES + better - 1, lookup);
    }
}

/* Goes through the instruction that `lookup` belongs to. Returns the lookup after it. */
static size_t absorb_instruction(struct batch *batch, unsigned table, struct verdicts *verdicts,
                                 size_t lookup) {
    while (lookup && batch->lookups.data[lookup] & SAME_INSTRUCTION)
        lookup--;
    if (!(batch->lookups.data[lookup] & SAME_INSTRUCTION))
        memset(verdicts->worst, 0, VIEWS);
    do
        absorb(batch, table, verdicts, lookup++);
    while (lookup < batch->lookups.data_count && batch->lookups.data[lookup] & SAME_INSTRUCTION);
    return lookup;
}

static void settle(struct batch *batch, unsigned table, struct verdicts *verdicts,
                   bool is_unfinished) {
    size_t count = batch->lookups.data_count, done = 0;
    for (size_t first = 0; first < count && verdicts->flags & SAME_INSTRUCTION; first += 16) {
        uint64_t any = 0; /* most have nothing to look at, and this vectorises */
        for (size_t lookup = first; lookup < first + 16; lookup++)
            any |= batch->lookups.data[lookup];
        for (size_t lookup = first; any & SAME_INSTRUCTION && lookup < first + 16 && lookup < count;
             lookup++)
            if (batch->lookups.data[lookup] & SAME_INSTRUCTION && verdicts->outcomes[lookup] &&
                lookup >= done)
                done = absorb_instruction(batch, table, verdicts, lookup);
    }
    if (is_unfinished && done < count)
        absorb_instruction(batch, table, verdicts, count - 1);
    if (verdicts->flags)
        memset(verdicts->outcomes, 0, count);
    verdicts->flags = 0;
}

void cs_loose_charges_grow(struct loose_charges *charges) {
    CS_GROW(charges->items, charges->capacity, charges->count + 1);
}

/* The passes made their charges one after another; a counting sort puts them in trace order. */
void cs_hand_over_charges(const struct lookups *lookups, struct loose_charges *from,
                          struct cs_charges *charges) {
    uint32_t places[RECORD_CAPACITY + 1];
    memset(places, 0, (lookups->record_count + 1) * sizeof *places);
    for (size_t i = 0; i < from->count; i++)
        places[from->items[i].origin / PER_RECORD + 1]++;
    for (unsigned record = 1; record < lookups->record_count; record++)
        places[record] += places[record - 1];
    CS_GROW(charges->items, charges->capacity, charges->count + from->count);
    for (size_t i = 0; i < from->count; i++) {
        struct loose_charge loose = from->items[i];
        charges->items[charges->count + places[loose.origin / PER_RECORD]++] =
            (struct cs_charge){lookups->records[loose.origin / PER_RECORD], loose.amount,
                               loose.counter, loose.origin % PER_RECORD};
    }
    charges->count += from->count;
    from->count = 0;
}

static void add_contact(struct hierarchy *model, size_t lookup, uint64_t line,
                        struct transfer transfer) {
    static const uint8_t directions[] = {
        [READ] = CS_READ, [WRITE] = CS_WRITE, [MODIFY] = CS_READ | CS_WRITE};
    const struct batch *batch = &model->batch;
    struct cs_contacts *contacts = &model->contacts[model->rounds_watched % CS_MAX_ROUNDS];
    const struct lookups *lookups = &batch->lookups;
    CS_GROW(contacts->items, contacts->capacity, contacts->count + 1);
    contacts->items[contacts->count++] = (struct cs_contact){
        .record = lookups->records[lookups->origins[lookup] / PER_RECORD],
        .thread = batch->core->thread,
        .holder = transfer.holder,
        .line = line,
        .address = address_in(lookups->data[lookup]),
        .size = lookups->reaches[lookup] + 1,
        .instruction = lookups->origins[lookup] % PER_RECORD,
        .direction = directions[kind_in_key(lookups->data[lookup])],
        .transfer = transfer.kind,
    };
}

static void hand_over_contacts(struct hierarchy *model) {
    struct batch *batch = &model->batch;
    unsigned line_shift = model->machine.line_shift;
    size_t next = 0;
    for (size_t lookup = 0; lookup < batch->lookups.data_count; lookup++) {
        uint64_t key = batch->lookups.data[lookup];
        uint64_t line =
            name_line(&batch->core->data->view, key & line_mask(line_shift), line_shift);
        uint64_t hash = (line >> NAME_SHIFT) * GOLDEN >> (64 - MOVED_LINE_BITS);
        size_t first = next;
        while (next < batch->transfer_count && batch->transfers[next].lookup == lookup)
            add_contact(model, lookup, line, batch->transfers[next++]);
        if (next > first)
            model->moved_lines[hash / 64] |= 1ull << hash % 64;
        else if (model->moved_lines[hash / 64] >> hash % 64 & 1 && kind_in_key(key) != HINT)
            add_contact(model, lookup, line, (struct transfer){0});
    }
}

void cs_account(struct hierarchy *model, bool is_unfinished) {
    struct batch *batch = &model->batch;
    settle(batch, CACHE, &batch->verdicts[LINES], is_unfinished);
    settle(batch, TLB, &batch->verdicts[PAGES], is_unfinished);
    if (batch->charges.count)
        cs_hand_over_charges(&batch->lookups, &batch->charges, model->analysis.charges);
    model->has_moved_lines |= batch->transfer_count != 0;
    if (model->has_moved_lines)
        hand_over_contacts(model);
    batch->transfer_count = 0;
}
