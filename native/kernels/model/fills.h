/* MERGE at the first level: each miss marks the lookups of its line or page in its fill window. */
#pragma once
#include "pass.h"

INLINE void resume_fills(struct batch *batch, struct verdicts *verdicts, struct open_fills *open) {
    uint64_t start = batch->core->time;
    unsigned kept = 0;
    for (unsigned i = 0; i < open->count; i++) {
        struct open_fill fill = open->items[i];
        if (fill.end <= start) /* See cs_hierarchy_detail. */
            continue;
        verdicts->flags |= KEY_MARK;
        mark_matches(batch->lookups.data, fill.end - start, fill.key, fill.mask, verdicts->outcomes,
                     1 + MERGED);
        if (fill.end > start + batch->lookups.data_count)
            open->items[kept++] = fill;
    }
    open->count = kept;
}

/* A miss in the window of another is marked too, but is later given its own outcome. */
INLINE void mark_fills_with(struct batch *batch, struct setting setting, enum sought sought) {
    struct verdicts *verdicts = &batch->verdicts[sought];
    struct open_fills *open = &batch->core->open_fills[sought];
    const struct misses *misses = &batch->data_misses[sought];
    resume_fills(batch, verdicts, open);
    size_t window = setting.fill_window, count = batch->lookups.data_count;
    const uint64_t *keys = batch->lookups.data;
    uint64_t flags = 0;
    for (const struct miss *miss = misses->items, *end = miss + misses->count; miss < end; miss++) {
        if (setting.is_multicore && same_name(miss->name, miss->victim))
            continue;
        size_t lookup = miss->lookup;
        uint64_t key = keys[lookup];
        uint64_t mask = sought == LINES ? line_mask(setting.line_shift)
                                        : address_in(UINT64_MAX << shift_of_page(miss->name));
        flags |= key;
        mark_matches(&keys[lookup + 1], window, key, mask, &verdicts->outcomes[lookup + 1],
                     1 + MERGED);
        if (UNLIKELY(lookup + window >= count))
            open->items[open->count++] =
                (struct open_fill){key, mask, batch->core->time + lookup + 1 + window};
    }
    verdicts->flags |= flags;
}

SEPARATE void mark_fills(struct hierarchy *model) {
    struct setting setting = setting_of(model, &model->batch.lookups, false);
    mark_fills_with(&model->batch, setting, PAGES);
    mark_fills_with(&model->batch, setting, LINES);
}

/* `table` is CACHE or TLB. */
SEPARATE void count_merges(struct batch *batch, unsigned table, struct verdicts *verdicts) {
    size_t count = batch->lookups.data_count;
    if (!verdicts->flags)
        return;
    bool is_charged = false;
    for (unsigned kind = 0; kind < DATA_KINDS; kind++)
        is_charged |= batch->is_charged[table + kind * OUTCOMES + MERGED];
    uint64_t flags = 0, by_kind = 0; /* 16 bits for each kind, so that it stays in a register */
    memset(&verdicts->outcomes[count], 0, MAX_FILL_WINDOW);
    for (size_t first = 0; first < count; first += 64)
        for (uint64_t bits = equal_bytes(&verdicts->outcomes[first], 1 + MERGED); bits;
             bits &= bits - 1) {
            size_t lookup = first + __builtin_ctzll(bits);
            uint64_t key = batch->lookups.data[lookup];
            by_kind += 1ull << 16 * kind_in_key(key);
            flags |= key;
            if (is_charged)
                charge(batch, batch->lookups.origins[lookup],
                       table + kind_in_key(key) * OUTCOMES + MERGED, 1);
        }
    verdicts->flags |= flags;
    for (unsigned kind = 0; kind < DATA_KINDS; kind++)
        batch->counters[table + kind * OUTCOMES + MERGED] += (uint16_t)(by_kind >> 16 * kind);
}
