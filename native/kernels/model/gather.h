/* The first pass: records become data lookups, and their code is fetched. It writes all of a plan's
 * lanes and then steps over those in use, so a typical record costs no branch that depends on it.
 */
#pragma once
#include "first_level.h"

/* Makes `call`, with `setting` and the `stride` of L1I defined. */
#define WITH_CODE_STRIDE(gatherer, call)                                                           \
    do {                                                                                           \
        if ((gatherer)->model->has_default_geometry && (gatherer)->code->cache.stride == 8) {      \
            enum { stride = 8 };                                                                   \
            struct setting setting = gathering_setting(gatherer, true);                            \
            call;                                                                                  \
        } else {                                                                                   \
            unsigned stride = (gatherer)->code->cache.stride;                                      \
            struct setting setting = gathering_setting(gatherer, false);                           \
            call;                                                                                  \
        }                                                                                          \
    } while (0)

INLINE struct setting gathering_setting(const struct gatherer *gatherer,
                                        bool has_default_geometry) {
    struct setting setting = geometry_of(gatherer->model, has_default_geometry);
    setting.keeps_origins = gatherer->lookups->keeps_origins;
    return setting;
}

/* `time` is the number of data lookups before it. */
INLINE void fetch_with(struct gatherer *gatherer, struct setting setting, unsigned stride,
                       uint64_t key, stamp now, size_t time, origin place) {
    struct lookups *lookups = gatherer->lookups;
    struct front *front = gatherer->code;
    uint64_t shortcut = front->line_shortcuts[place_of(setting, key)];
    if (!((key + shortcut) & MISMATCH)) {
        stamp_hit(front, shortcut, now);
        return;
    }
    struct misses *lines = &lookups->code_misses[LINES];
    size_t lookup = lookups->code_count++;
    lookups->code_times[lookup] = time;
    if (setting.keeps_origins)
        lookups->origins[DATA_CAPACITY + lookup] = place;
    struct miss *end = search(gatherer->model, front, setting, stride, key, true, lookup, now,
                              &lines->items[lines->count], &lookups->code_misses[PAGES]);
    lines->count = end - lines->items;
}

SEPARATE void fetch(struct gatherer *gatherer, uint64_t key, size_t time, origin place) {
    make_time(gatherer->code, 1);
    stamp now = gatherer->code->now++;
    WITH_CODE_STRIDE(gatherer, fetch_with(gatherer, setting, stride, key, now, time, place));
}

INLINE void fetch_plan_with(struct gatherer *gatherer, struct setting setting, unsigned stride,
                            const struct plan *plan, stamp now, size_t at, size_t record) {
    const struct plan_details *details = details_of(gatherer->plans, plan);
    for (unsigned lane = 0; lane < details->code_count; lane++)
        fetch_with(gatherer, setting, stride, code_key_of(plan, lane), now,
                   at + details->code_times[lane],
                   record * PER_RECORD + details->code_instructions[lane]);
}

SEPARATE void fetch_plan(struct gatherer *gatherer, const struct plan *plan, stamp now, size_t at,
                         size_t record) {
    WITH_CODE_STRIDE(gatherer, fetch_plan_with(gatherer, setting, stride, plan, now, at, record));
}

/* A plan's lines are in one page and in different sets, so one stamp does for all. */
INLINE bool fetch_by_shortcuts(struct front *front, struct setting setting, uint64_t key,
                               stamp now) {
    uint64_t first = front->line_shortcuts[place_of(setting, key)];
    uint64_t second = front->line_shortcuts[place_of(setting, key + 1)];
    if (UNLIKELY(((key + first) | (key + second)) & MISMATCH))
        return false;
    stamp_hit(front, first, now);
    front->line_stamps[line_slot_in(second)] = now;
    return true;
}

INLINE void add_static_counts(struct lookups *lookups, const struct plan *plan) {
    for (unsigned counter = 0; counter < STATIC_COUNTERS; counter++)
        lookups->counters[counter] += plan->counts[counter];
}

/* Writes a plan's keys from `at` on. Returns whether an access crosses a line: that is left out. */
INLINE bool write_lanes(struct lookups *lookups, uint64_t *keys, struct setting setting,
                        const struct plans *plans, const struct plan *plan, const uint64_t *slots,
                        size_t at, size_t record) {
    if (setting.keeps_origins) {
        const struct plan_details *details = details_of(plans, plan);
        make_origins(details, record * PER_RECORD, &lookups->origins[at]);
        __builtin_memcpy(&lookups->reaches[at], details->reaches, DATA_LANES);
    }
    return make_data_keys(plan, slots, setting.line_shift, keys + at);
}

/* Takes a record with a regular plan, whose code may miss and whose accesses may cross lines. */
SEPARATE void gather_one(struct gatherer *gatherer, const struct plan *plan,
                         const uint64_t *record) {
    struct lookups *lookups = gatherer->lookups;
    const struct plans *plans = gatherer->plans;
    struct setting setting = gathering_setting(gatherer, false);
    add_static_counts(lookups, plan);
    lookups->records[lookups->record_count] = record;
    for (const uint64_t *slots = record + 1;; plan = next_plan(plans, plan)) {
        const struct plan_details *details = details_of(plans, plan);
        size_t at = lookups->data_count;
        bool crosses = write_lanes(lookups, lookups->data, setting, plans, plan, slots, at,
                                   lookups->record_count);
        if (UNLIKELY(crosses))
            cs_expand_lanes(gatherer, plan, slots);
        else
            lookups->data_count += plan->data_count;
        for (unsigned lane = 0; lane < details->code_count; lane++) {
            size_t time = at + details->code_times[lane];
            for (size_t i = at; UNLIKELY(crosses) && i < lookups->data_count && i <= time; i++)
                time += (lookups->data[i] & SAME_ACCESS) != 0;
            fetch(gatherer, code_key_of(plan, lane), time,
                  lookups->record_count * PER_RECORD + details->code_instructions[lane]);
        }
        if (!goes_on(plan))
            break;
        slots += plan->data_count;
    }
    lookups->record_count += setting.keeps_origins;
}

/* Takes records until the batch is full or one needs gather_one, and returns the next. Until it is
 * sure of a record, that has only hits in code, which can be stamped again in the same order. */
INLINE const uint64_t *gather_with(struct gatherer *gatherer, struct setting setting,
                                   const uint64_t *record, const uint64_t *end) {
    struct lookups *lookups = gatherer->lookups;
    struct front *front = gatherer->code;
    const struct plans *plans = gatherer->plans;
    uint64_t *keys = lookups->data;
    make_time(front, 2 * DATA_LIMIT + 4);
    size_t at = lookups->data_count, now = front->now, records = lookups->record_count;
    static_counts counts = {0};
    /* A record has more words than lookups. */
    end = end - record > DATA_LIMIT - (ptrdiff_t)at ? record + (DATA_LIMIT - at) : end;
    OPAQUE(end);
    uint32_t header = *record;
    do {
        const struct plan *first = by_header(plans->items, sizeof *first, header);
        const uint64_t *next = read_ahead(record, &header);
        if (UNLIKELY(write_lanes(lookups, keys, setting, plans, first, record + 1, at, records)))
            break;
        if (!fetch_by_shortcuts(front, setting, first->code, now)) {
            if (goes_on(first)) {
                size_t taken = 0;
                for (const struct plan *plan = first;; now++) {
                    if (UNLIKELY(now > front->now + DATA_LIMIT) ||
                        !fetch_by_shortcuts(front, setting, plan->code & ~GOES_ON, now))
                        goto give_back;
                    taken += plan->data_count;
                    if (!goes_on(plan))
                        break;
                    plan = next_plan(plans, plan);
                    if (UNLIKELY(write_lanes(lookups, keys, setting, plans, plan,
                                             record + 1 + taken, at + taken, records)))
                        goto give_back;
                }
                at += taken - first->data_count;
            } else if (lookups->code_count < CODE_LIMIT) {
                fetch_plan(gatherer, first, now, at, records);
            } else {
                break;
            }
        }
        if (setting.keeps_origins)
            lookups->records[records++] = record;
        at += first->data_count;
        add_counts(&counts, first->counts);
        record = next;
        now++;
    } while (record < end);
give_back:
    lookups->data_count = at;
    lookups->record_count = records;
    front->now = now + 1;
    static_counts sums = counts;
    __asm__("" : "+m"(sums)); /* Or the loop would note whether it has added anything. */
    for (unsigned counter = 0; counter < STATIC_COUNTERS; counter++)
        lookups->counters[counter] += sums[counter];
    return record;
}

/* These are apart, so that each loop has all the registers. */
SEPARATE const uint64_t *gather_usual(struct gatherer *gatherer, const uint64_t *record,
                                      const uint64_t *end) {
    return gather_with(gatherer, geometry_of(gatherer->model, true), record, end);
}

SEPARATE const uint64_t *gather_with_origins(struct gatherer *gatherer, const uint64_t *record,
                                             const uint64_t *end) {
    struct setting setting = geometry_of(gatherer->model, true);
    setting.keeps_origins = true;
    return gather_with(gatherer, setting, record, end);
}

SEPARATE const uint64_t *gather_any(struct gatherer *gatherer, const uint64_t *record,
                                    const uint64_t *end) {
    return gather_with(gatherer, gathering_setting(gatherer, false), record, end);
}

INLINE bool is_full(const struct lookups *lookups) {
    return lookups->data_count >= DATA_ENOUGH || lookups->code_count >= CODE_LIMIT ||
           lookups->record_count >= DATA_LIMIT;
}

static const uint64_t *gather(struct gatherer *gatherer, const struct cs_slice *slice) {
    const struct hierarchy *model = gatherer->model;
    struct lookups *lookups = gatherer->lookups;
    struct plans *plans = gatherer->plans;
    __auto_type gather_many = !model->has_default_geometry ? gather_any
                              : lookups->keeps_origins     ? gather_with_origins
                                                           : gather_usual;
    const uint64_t *record = slice->begin;
    while (record < slice->end) {
        if (is_full(lookups))
            cs_give_order(gatherer, (struct order){.kind = LOOK_UP});
        record = gather_many(gatherer, record, slice->end);
        if (record >= slice->end)
            break;
        const struct plan *plan = &plans->items[cs_record_path(*record)];
        if (!plan->code && !details_of(plans, plan)->path)
            cs_plan_path(plans, slice->thread->code, cs_record_path(*record), &model->machine);
        if (plan->code) {
            gather_one(gatherer, plan, record);
        } else {
            /* A batch that ended within the record would change the order of its outcomes. */
            if (lookups->is_timed)
                cs_give_order(gatherer, (struct order){.kind = LOOK_UP});
            add_static_counts(lookups, plan);
            cs_gather_irregular(gatherer, details_of(plans, plan)->path, record);
        }
        record += cs_record_words(*record);
    }
    return record;
}
