/* Lookups in L2, the last level and the second-level TLB. Each has a loop of its own over a list of
 * requests. They may be on another thread than the batch (backlog.h). */
#pragma once
#include "pass.h"

/* Makes `entry` the latest of its set, and returns whether it was there. `*old` is its former self,
 * whose state it keeps, or else the victim. */
INLINE bool use_entry(uint64_t *set, unsigned stride, unsigned ways, uint64_t entry,
                      uint64_t *old) {
    unsigned way;
    if (find_way(set, stride, entry, &way)) {
        *old = set[way];
        shift_in(set, stride, way, entry | *old);
        return true;
    }
    *old = set[ways - 1];
    shift_in(set, stride, ways - 1, entry);
    return false;
}

/* Whether the core's latest miss of `entry` behind the first level is still being filled. */
INLINE bool check_pending(struct core *core, struct setting setting, enum sought sought,
                          uint64_t entry, reason why, bool is_miss) {
    return setting.fill_window && was_noted_lately(core->pending[sought], entry,
                                                   core->time + time_in(why), setting.fill_window,
                                                   is_miss);
}

/* A load or store never merges with the fill of a line that has been demanded before. */
INLINE bool may_merge(enum kind kind, uint64_t old) {
    return !(old & DEMANDED) || kind == HINT || kind >= CODE;
}

/* `entry` names the line that it is about. */
INLINE void count_for(struct hierarchy *model, struct setting setting, uint64_t entry, reason why,
                      size_t counter) {
    struct backlog *backlog = &model->backlog;
    if (setting.is_fast_path) {
        backlog->counters[counter]++;
        return;
    }
    count_served(model, counter, why);
    if (backlog->serving->is_timed && model->outcome_of[counter])
        add_loose_charge(&backlog->outcomes,
                         (struct loose_charge){backlog->serving->origins[lookup_in(why)],
                                               model->outcome_of[counter], entry >> NAME_SHIFT});
}

INLINE void count_outcome(struct hierarchy *model, struct setting setting, enum sought sought,
                          uint64_t entry, reason why, size_t outcome) {
    size_t row = (sought == LINES ? CACHE : TLB) + (size_t)kind_in(why) * OUTCOMES;
    count_for(model, setting, entry, why, row + outcome);
    if (!setting.is_fast_path && model->is_detailed && kind_in(why) < CODE)
        model->batch.verdicts[sought].outcomes[lookup_in(why)] = 1 + outcome;
}

#define FOR_EACH_REQUEST(request, first, end)                                                      \
    for (const uint64_t *request = (first), *stop = (end); request < stop;                         \
         request += request_words(setting))

INLINE void note_touch(struct hierarchy *model, struct setting setting, uint64_t name, reason why) {
    const struct view *view = &model->batch.core->data->view;
    uint64_t page = name >> NAME_SHIFT & ((1ull << ADDRESS_BITS) - 1);
    uint64_t address = page << shift_of_page(name);
    if (LIKELY(!cs_touch(&model->touches, view->space->id, address)))
        return;
    bool is_huge = shift_of_page(name) == HUGE_PAGE_SHIFT;
    bool writes = kind_in(why) == WRITE || kind_in(why) == MODIFY;
    uint64_t line = view->origin + (address << (NAME_SHIFT - setting.line_shift));
    count_for(model, setting, line, why, (writes ? FIRST_WRITES : FIRST_READS) + is_huge);
    if (writes && (setting.is_fast_path || !model->backlog.serving->is_timed))
        cs_note_fresh_page(model, line >> NAME_SHIFT, is_huge);
}

INLINE void serve_in_stlb(struct hierarchy *model, struct setting setting, unsigned stride,
                          const struct requests *list) {
    struct core *core = model->batch.core;
    const struct sets stlb = core->stlb;
    FOR_EACH_REQUEST(request, list->words, list->words + list->count) {
        uint64_t name = entry_at(request, setting), old;
        reason why = reason_at(request, setting);
        uint64_t *set = stlb.entries + start_of(&stlb, setting, stride, name);
        if (use_entry(set, stride, stlb.ways, name, &old)) {
            bool is_pending = check_pending(core, setting, PAGES, name, why, false);
            count_outcome(model, setting, PAGES, name, why, L2_HIT + is_pending);
        } else {
            check_pending(core, setting, PAGES, name, why, true);
            count_outcome(model, setting, PAGES, name, why, WALKED);
            if (kind_in(why) != HINT)
                note_touch(model, setting, name, why);
        }
    }
}

SEPARATE void ask_stlb(struct hierarchy *model, const struct requests *list) {
    WITH_STRIDE(model, model->backlog.serving, model->batch.core->stlb,
                serve_in_stlb(model, setting, stride, list));
}

/* Returns the end of the requests that go on to the last level. */
INLINE uint64_t *serve_in_l2(struct hierarchy *model, struct setting setting, unsigned stride,
                             const struct requests *list) {
    enum { LOOKAHEAD = 8 };
    struct core *core = model->batch.core;
    const struct sets l2 = core->l2;
    uint64_t *onward = model->backlog.onward;
    FOR_EACH_REQUEST(request, list->words, list->words + list->count) {
        uint64_t later = request[LOOKAHEAD * request_words(setting)];
        __builtin_prefetch(l2.entries + start_of(&l2, setting, stride, later));
        uint64_t entry = entry_at(request, setting), old;
        reason why = reason_at(request, setting);
        enum kind kind = kind_in(why);
        uint64_t *set = l2.entries + start_of(&l2, setting, stride, entry);
        if (setting.is_multicore && kind == UPGRADE) {
            onward = put_request(onward, setting, entry, why);
        } else if (use_entry(set, stride, l2.ways, entry, &old)) {
            bool merges = setting.fill_window && kind != WRITE_BACK && may_merge(kind, old) &&
                          check_pending(core, setting, LINES, entry, why, false);
            count_outcome(model, setting, LINES, entry, why, L2_HIT + merges);
            if (setting.is_multicore && (kind == WRITE || kind == MODIFY))
                onward = put_request(onward, setting, entry, with_kind(why, UPGRADE));
        } else {
            if (LIKELY(kind != WRITE_BACK)) {
                bool was_pending = check_pending(core, setting, LINES, entry, why, true);
                onward =
                    put_request(onward, setting, entry | DEMANDED, why | was_pending * WAS_PENDING);
            }
            if (old & DIRTY) {
                count_for(model, setting, entry, why, WRITE_BACKS + 1);
                onward = put_request(onward, setting, old, with_kind(why, WRITE_BACK));
            } else if (UNLIKELY(!(old & DEMANDED)) && old) {
                count_for(model, setting, entry, why, UNUSED_PREFETCHES);
            }
        }
    }
    return onward;
}

SEPARATE uint64_t *ask_l2(struct hierarchy *model, const struct requests *list) {
    WITH_STRIDE(model, model->backlog.serving, model->batch.core->l2,
                return serve_in_l2(model, setting, stride, list));
}

/* The last level is too large for the host's L2. */
INLINE void prefetch_for(const struct hierarchy *model, struct setting setting,
                         const struct sets *ll, unsigned stride, uint64_t name) {
    for (unsigned way = 0; way < stride; way += 8)
        __builtin_prefetch(ll->entries + set_of(ll, name) * stride + way);
    if (setting.is_multicore)
        __builtin_prefetch(visitors_of(&model->directory, name));
}

INLINE void serve_in_last_level(struct hierarchy *model, struct setting setting, unsigned stride,
                                const uint64_t *first, const uint64_t *end) {
    for (const uint64_t *request = first; request < end && model->ll_uses <= NOTED_LL_USES;
         request += request_words(setting))
        model->first_ll_uses[model->ll_uses++ % NOTED_LL_USES] = *request;
    size_t lookahead = 12 * request_words(setting);
    struct core *core = model->batch.core;
    const struct sets ll = model->ll;
    bool has_l2 = setting.has_default_geometry || core->l2.count;
    FOR_EACH_REQUEST(request, first, first + lookahead < end ? first + lookahead : end)
        prefetch_for(model, setting, &ll, stride, *request);
    FOR_EACH_REQUEST(request, first, end) {
        prefetch_for(model, setting, &ll, stride, request[lookahead]);
        uint64_t entry = entry_at(request, setting), old;
        reason why = reason_at(request, setting);
        uint64_t *set = ll.entries + set_of(&ll, entry) * stride;
        if (setting.is_multicore && kind_in(why) == UPGRADE) {
            cs_snoop(model, entry & NAME, why, NULL, false);
            continue;
        }
        if (entry & DIRTY) {
            size_t number = set_of(&ll, entry) % WRITTEN_SETS;
            core->written_sets[number / 64] |= 1ull << number % 64;
            if (use_entry(set, stride, ll.ways, entry | core->number << WRITER_SHIFT, &old))
                continue;
        } else {
            bool is_hit = use_entry(set, stride, ll.ways, entry, &old), merges = why & WAS_PENDING;
            if (!has_l2)
                merges = check_pending(core, setting, LINES, entry, why, !is_hit) &&
                         may_merge(kind_in(why), old);
            unsigned outcome = is_hit ? LL_HIT + merges : LL_MISSED;
            if (setting.is_multicore)
                outcome += cs_snoop(model, entry & NAME, why, set, is_hit);
            count_outcome(model, setting, LINES, entry, why, outcome);
            if (is_hit)
                continue;
        }
        if (old & DIRTY)
            count_for(model, setting, entry, why, WRITE_BACKS + 2);
        if (UNLIKELY(!(old & DEMANDED)) && old)
            count_for(model, setting, entry, why, UNUSED_PREFETCHES);
    }
}

SEPARATE void ask_last_level(struct hierarchy *model, const uint64_t *first, const uint64_t *end) {
    WITH_STRIDE(model, model->backlog.serving, model->ll,
                serve_in_last_level(model, setting, stride, first, end));
}

static void ask_caches(struct hierarchy *model, const struct requests *list) {
    if (model->batch.core->l2.count)
        ask_last_level(model, model->backlog.onward, ask_l2(model, list));
    else
        ask_last_level(model, list->words, list->words + list->count);
}
