/* Tells the timing model where each line and translation came from (timing/outcomes.h). */
#include <string.h>

#include "model.h"

static enum cs_source source_of(enum outcome outcome) {
    return outcome > LL_MISSED    ? CS_FROM_OTHER_CORE
           : outcome == LL_MISSED ? CS_FROM_MEMORY
           : outcome >= LL_HIT    ? CS_FROM_LL
                                  : CS_FROM_L2;
}

/* Merges in the first level have none: the timing model knows better which fills are pending. */
void cs_name_outcomes(uint8_t by_counter[COUNTERS]) {
    static const uint8_t of_lines[COUNTED_KINDS] = {
        [READ] = CS_LOAD_MISS,  [WRITE] = CS_STORE_MISS,  [HINT] = CS_LOAD_MISS,
        [MODIFY] = CS_LOAD_MISS, [CODE] = CS_FETCH_MISS, [PREFETCH] = CS_PREFETCH,
        [WRITE_BACK] = CS_WRITE_BACK,
    };
    for (unsigned kind = 0; kind < COUNTED_KINDS; kind++)
        for (unsigned outcome = L2_HIT; outcome < OUTCOMES; outcome++) {
            by_counter[CACHE + kind * OUTCOMES + outcome] = of_lines[kind] + source_of(outcome);
            by_counter[TLB + kind * OUTCOMES + outcome] =
                (kind == CODE ? CS_CODE_TLB_MISS : CS_DATA_TLB_MISS) + source_of(outcome);
        }
    by_counter[WRITE_BACKS + 1] = CS_WRITE_BACK + CS_FROM_LL;
    by_counter[WRITE_BACKS + 2] = CS_WRITE_BACK + CS_FROM_MEMORY;
    by_counter[FIRST_WRITES] = CS_FIRST_WRITE + CS_FROM_L2;
    by_counter[FIRST_WRITES + 1] = CS_FIRST_WRITE + CS_FROM_LL;
}

static unsigned page_lines_shift(const struct hierarchy *model, bool is_huge) {
    return (is_huge ? HUGE_PAGE_SHIFT : PAGE_SHIFT) - model->machine.line_shift;
}

void cs_note_fresh_page(struct hierarchy *model, uint32_t first_line, bool is_huge) {
    struct fresh_pages *fresh = &model->batch.core->fresh;
    if (is_huge)
        fresh->huge[fresh->huge_count++ % FRESH_HUGE_PAGES] = first_line;
    else
        fresh->small[(first_line >> page_lines_shift(model, false)) % FRESH_PAGES] = first_line;
}

static enum cs_source source_of_fresh(const struct hierarchy *model, uint32_t line) {
    const struct fresh_pages *fresh = &model->batch.core->fresh;
    unsigned shift = page_lines_shift(model, false);
    if (fresh->small[(line >> shift) % FRESH_PAGES] >> shift == line >> shift)
        return CS_FROM_L2;
    for (unsigned i = 0; i < FRESH_HUGE_PAGES && i < fresh->huge_count; i++)
        if (!((line - fresh->huge[i]) >> page_lines_shift(model, true)))
            return CS_FROM_LL;
    return CS_FROM_MEMORY;
}

/* The kernel clears or copies a page when it is first written, which the caches here do not see.
 * This goes in trace order, so that it does not matter where a batch ends. */
static void adjust_for_fresh_pages(struct hierarchy *model, struct cs_charge *outcome,
                                   size_t count) {
    for (; count--; outcome++) {
        enum cs_source source = outcome->counter % CS_SOURCES;
        unsigned kind = outcome->counter - source;
        if (kind == CS_FIRST_WRITE)
            cs_note_fresh_page(model, outcome->amount, source == CS_FROM_LL);
        else if (source == CS_FROM_MEMORY && kind != CS_WRITE_BACK)
            outcome->counter = kind + source_of_fresh(model, outcome->amount);
    }
}

void cs_hand_over_outcomes(struct hierarchy *model, struct request_batch *served) {
    struct cs_charges *outcomes = outcomes_of(model);
    size_t count = model->backlog.outcomes.count;
    if (served->first_timed)
        cs_charges_add(outcomes, (struct cs_charge){served->first_timed, 0, CS_NO_OUTCOME, 0});
    served->first_timed = NULL;
    if (!count)
        return;
    cs_hand_over_charges(served->lookups, &model->backlog.outcomes, outcomes);
    adjust_for_fresh_pages(model, outcomes->items + outcomes->count - count, count);
}

void cs_begin_bulk(struct hierarchy *model) {
    cs_backlog_clear(model);
    memcpy(model->before_bulk, model->batch.counters, sizeof model->before_bulk);
}

void cs_end_bulk(struct hierarchy *model, const uint64_t *record, unsigned instruction) {
    uint64_t totals[CS_OUTCOMES] = {0};
    cs_backlog_clear(model);
    for (unsigned counter = 0; counter < COUNTERS; counter++)
        totals[model->outcome_of[counter]] +=
            model->batch.counters[counter] - model->before_bulk[counter];
    totals[CS_NO_OUTCOME] = 1;
    for (unsigned outcome = 0; outcome < CS_OUTCOMES; outcome++)
        if (totals[outcome]) {
            uint32_t amount = totals[outcome] < UINT32_MAX ? totals[outcome] : UINT32_MAX;
            cs_charges_add(outcomes_of(model),
                           (struct cs_charge){record, amount, CS_IN_BULK + outcome, instruction});
        }
}
