/* Lookups in L1I and L1D with their TLBs (front.h). Each takes a shortcut where it can, and
 * searches where it cannot. What the misses lead to is left for later passes. */
#pragma once
#include "pass.h"

/* For a key whose page has no shortcut. Returns the page's slot, and lists it if it missed. */
INLINE size_t look_up_page(struct front *front, struct setting setting, unsigned stride,
                           uint64_t key, size_t lookup, struct misses *misses) {
    uint64_t address = key & ~KEY_MARK, page = key >> PAGE_SHIFT;
    unsigned page_shift = page_shift_at(&front->view, address), way;
    uint64_t name = name_page(address, page_shift);
    uint32_t *bucket = name_bucket(front, name);
    size_t slot = start_of(&front->tlb, setting, stride, name);
    if (UNLIKELY(*bucket) && find_way(&front->pages[slot], stride, name, &way)) {
        slot += way;
    } else {
        slot += oldest_way(&front->page_stamps[slot], stride);
        uint64_t victim = front->pages[slot];
        drop_page(front, slot, setting.capacity, setting.line_shift);
        *name_bucket(front, victim) -= victim != 0;
        ++*bucket;
        front->pages[slot] = name;
        misses->items[misses->count++] = (struct miss){name, 0, lookup};
    }
    if (UNLIKELY(page_shift == HUGE_PAGE_SHIFT)) {
        struct range *range = &front->small_pages[slot];
        range->first = range->end && range->first < page ? range->first : page;
        range->end = range->end > page ? range->end : page + 1;
    }
    front->page_shortcuts[page & last_page_place(setting.capacity)] = page ^ slot;
    return slot;
}

SEPARATE size_t look_up_page_apart(const struct hierarchy *model, struct front *front, uint64_t key,
                                   size_t lookup, struct misses *misses) {
    if (model->has_default_geometry && front->tlb.stride == 64)
        return look_up_page(front, geometry_of(model, true), 64, key, lookup, misses);
    return look_up_page(front, geometry_of(model, false), front->tlb.stride, key, lookup, misses);
}

/* The slots of a unit's line and page, if `are_slots` says so. */
INLINE size_t shortcut_of(const struct front *front, size_t capacity, uint64_t unit) {
    return front->line_shortcuts[low_bits(unit, __builtin_ctzll(last_line_place(capacity) + 1))] ^
           unit << PAGE_SLOT_BITS;
}

INLINE bool are_slots(size_t slots, size_t capacity) {
    return slots < (last_line_place(capacity) + 1) << PAGE_SLOT_BITS;
}

INLINE void stamp_hit(struct front *front, size_t slots, stamp now) {
    front->page_stamps[(uint16_t)slots] = now;
    front->line_stamps[slots >> PAGE_SLOT_BITS] = now;
}

/* For a key with no shortcut, which it is then given. Writes to `miss` if its line missed, and
 * returns the next free one. */
INLINE struct miss *search(const struct hierarchy *model, struct front *front,
                           struct setting setting, unsigned stride, uint64_t key, bool is_code,
                           size_t lookup, stamp now, struct miss *miss,
                           struct misses *page_misses) {
    size_t page = front->page_shortcuts[(key >> PAGE_SHIFT) & last_page_place(setting.capacity)] ^
                  key >> PAGE_SHIFT;
    if (UNLIKELY(page > last_page_place(setting.capacity)))
        page = look_up_page_apart(model, front, key, lookup, page_misses);
    front->page_stamps[page] = now;
    front->spans[page] |= 1ull << (key >> 6) % 64;

    uint64_t unit = key >> (setting.line_shift - 1);
    uint64_t address = key & line_mask(setting.line_shift);
    uint64_t name = name_line(&front->view, address, setting.line_shift);
    uint64_t entry = name | (unit & DIRTY);
    size_t slot = start_of(&front->cache, setting, stride, name);
    unsigned way;
    if (LIKELY(!find_way(&front->lines[slot], stride, name, &way))) {
        slot += oldest_way(&front->line_stamps[slot], stride);
        *miss++ = (struct miss){name, is_code ? slot : front->lines[slot], lookup};
    } else {
        slot += way;
        entry |= front->lines[slot];
        if (setting.is_multicore && entry != front->lines[slot])
            *miss++ = (struct miss){name, entry, lookup};
    }
    front->lines[slot] = entry;
    front->line_stamps[slot] = now;
    front->page_of_line[slot] = page;
    drop_line(front, slot);
    unit &= ~1ull;
    front->place_of_line[slot] = unit & last_line_place(setting.capacity);
    uint64_t *pair = &front->line_shortcuts[unit & last_line_place(setting.capacity)];
    pair[0] = (unit ^ slot) << PAGE_SLOT_BITS | page;
    pair[1] = ((unit ^ 1 ^ slot) << PAGE_SLOT_BITS | page) & -(entry & DIRTY);
    return miss;
}

INLINE void load_and_store_with(struct hierarchy *model, struct setting setting, unsigned stride) {
    struct batch *batch = &model->batch;
    struct lookups *lookups = &batch->lookups;
    struct front *front = batch->core->data;
    struct miss *miss = batch->data_misses[LINES].items;
    make_time(front, lookups->data_count);
    lookups->data[lookups->data_count] = 0; /* It can have no shortcut. */
    /* Counting by the stamp saves a register and an addition. */
    size_t first = front->now;
    const uint64_t *key_at = (const uint64_t *)((uintptr_t)lookups->data - first * sizeof *key_at);
    size_t half_line = setting.line_shift - 1;
    OPAQUE(key_at);
    OPAQUE(half_line);
    for (size_t now = first;; now++) {
        for (;;) {
#pragma GCC unroll 4
            for (unsigned i = 0; i < 4; i++, now++) {
                OPAQUE(now);
                size_t slots = shortcut_of(front, setting.capacity, key_at[now] >> half_line);
                if (UNLIKELY(!are_slots(slots, setting.capacity)))
                    goto no_shortcut;
                stamp_hit(front, slots, now);
            }
        }
    no_shortcut:
        OPAQUE(now);
        if (UNLIKELY(!key_at[now]))
            break;
        miss = search(model, front, setting, stride, key_at[now], false, now - first, now, miss,
                      &batch->data_misses[PAGES]);
    }
    batch->data_misses[LINES].count = miss - batch->data_misses[LINES].items;
    front->now += lookups->data_count;
}

SEPARATE void load_and_store(struct hierarchy *model) {
    WITH_STRIDE(model, model->batch.core->data->cache, load_and_store_with(model, setting, stride));
}
