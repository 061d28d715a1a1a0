/* Lookups in L1I and L1D with their TLBs (front.h). Each takes a shortcut where it can, and
 * searches where it cannot. What the misses lead to is left for later passes. */
#pragma once
#include "pass.h"

/* With a mark, so that page 0 does not match an empty shortcut. */
INLINE uint64_t page_in(uint64_t key) { return (address_in(key) | KEY_MARK) >> PAGE_SHIFT; }

/* For a key whose page has no shortcut. Returns the page's slot, and lists it if it missed. */
INLINE size_t look_up_page(struct front *front, struct setting setting, unsigned stride,
                           uint64_t key, size_t lookup, struct misses *misses) {
    uint64_t address = address_in(key), page = page_in(key);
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

INLINE size_t place_of(struct setting setting, uint64_t key) {
    return bit_field(key, setting.line_shift,
                     __builtin_ctzll(last_line_place(setting.capacity) + 1));
}

INLINE void stamp_hit(struct front *front, uint64_t shortcut, stamp now) {
    front->page_stamps[page_slot_in(shortcut)] = now;
    front->line_stamps[line_slot_in(shortcut)] = now;
}

/* For a key with no shortcut, which it is then given. Writes to `miss` if its line missed, and
 * returns the next free one. */
INLINE struct miss *search(const struct hierarchy *model, struct front *front,
                           struct setting setting, unsigned stride, uint64_t key, bool is_code,
                           size_t lookup, stamp now, struct miss *miss,
                           struct misses *page_misses) {
    size_t page =
        front->page_shortcuts[page_in(key) & last_page_place(setting.capacity)] ^ page_in(key);
    if (UNLIKELY(page > last_page_place(setting.capacity)))
        page = look_up_page_apart(model, front, key, lookup, page_misses);
    front->page_stamps[page] = now;
    front->spans[page] |= 1ull << (key >> 6) % 64;

    uint64_t address = key & line_mask(setting.line_shift);
    uint64_t name = name_line(&front->view, address, setting.line_shift);
    uint64_t entry = name | (key & WRITES ? DIRTY : 0);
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
    size_t place = front->place_of_line[slot] = place_of(setting, key);
    front->line_shortcuts[place] = shortcut_for(key, entry & DIRTY, slot, page);
    return miss;
}

INLINE void load_and_store_with(struct hierarchy *model, struct setting setting, unsigned stride) {
    struct batch *batch = &model->batch;
    struct lookups *lookups = &batch->lookups;
    struct front *front = batch->core->data;
    struct miss *miss = batch->data_misses[LINES].items;
    make_time(front, lookups->data_count);
    lookups->data[lookups->data_count] = NO_SHORTCUT;
    /* Counting by the stamp saves a register and an addition. */
    size_t first = front->now;
    const uint64_t *key_at = (const uint64_t *)((uintptr_t)lookups->data - first * sizeof *key_at);
    OPAQUE(key_at);
    for (size_t now = first;; now++) {
        for (;;) {
#pragma GCC unroll 4
            for (unsigned i = 0; i < 4; i++, now++) {
                OPAQUE(now);
                uint64_t shortcut = front->line_shortcuts[place_of(setting, key_at[now])];
                if (UNLIKELY((key_at[now] + shortcut) & MISMATCH))
                    goto no_shortcut;
                stamp_hit(front, shortcut, now);
            }
        }
    no_shortcut:
        OPAQUE(now);
        if (UNLIKELY(key_at[now] == NO_SHORTCUT))
            break;
        miss = search(model, front, setting, stride, key_at[now], false, now - first, now, miss,
                      &batch->data_misses[PAGES]);
    }
    batch->data_misses[LINES].count = miss - batch->data_misses[LINES].items;
    front->now += lookups->data_count;
}

SEPARATE void load_and_store(struct hierarchy *model, const struct request_batch *requests) {
    WITH_STRIDE(model, requests->lookups, model->batch.core->data->cache,
                load_and_store_with(model, setting, stride));
}
