/* First-level misses become requests, those of data and of code in the order in which they came. */
#pragma once
#include "prefetcher.h"

/* The misses of code that are still to be listed. */
struct code_queue {
    const struct miss *next, *end;
    size_t time; /* of the next, or SIZE_MAX */
};

INLINE void look_at_next(const struct lookups *lookups, struct code_queue *queue) {
    queue->time = queue->next < queue->end ? lookups->code_times[queue->next->lookup] : SIZE_MAX;
}

/* Lists those that come before data lookup `time`. */
INLINE uint64_t *list_code(const struct lookups *lookups, struct setting setting,
                           struct code_queue *queue, size_t time, uint64_t *request) {
    while (UNLIKELY(queue->time <= time)) {
        reason why = reason_of(CODE, queue->time, DATA_CAPACITY + queue->next->lookup);
        request = put_request(request, setting, queue->next++->name, why);
        look_at_next(lookups, queue);
    }
    return request;
}

/* A line's miss is followed by the write-back and the prefetches that it causes. */
INLINE void list_misses(struct hierarchy *model, struct setting setting, enum sought sought,
                        struct requests *list) {
    struct batch *batch = &model->batch;
    struct core *core = batch->core;
    const struct lookups *lookups = &batch->lookups;
    const uint64_t *keys = lookups->data;
    const struct misses *data = &batch->data_misses[sought];
    const struct misses *fetches = &lookups->code_misses[sought];
    struct code_queue code = {fetches->items, fetches->items + fetches->count, 0};
    look_at_next(lookups, &code);
    uint64_t *request = list->words + list->count, write_backs = 0;
    for (const struct miss *miss = data->items, *end = miss + data->count; miss < end; miss++) {
        size_t lookup = miss->lookup;
        request = list_code(lookups, setting, &code, lookup, request);
        uint64_t name = miss->name, victim = miss->victim;
        enum kind kind = kind_in_key(keys[lookup]);
        reason why = setting.is_fast_path ? kind : reason_of(kind, lookup, lookup);
        if (setting.is_multicore && same_name(name, victim)) {
            request = put_request(request, setting, name, with_kind(why, UPGRADE));
            continue;
        }
        request = put_request(request, setting, name, why);
        if (sought == PAGES)
            continue;
        put_request(request, setting, victim, with_kind(why, WRITE_BACK));
        request += (victim & DIRTY) * request_words(setting);
        if (!setting.keeps_origins)
            write_backs += victim & DIRTY;
        else if (victim & DIRTY)
            count_event(batch, WRITE_BACKS, lookup);
        if (LIKELY(kind != HINT))
            request = prefetch_after(core, setting, name, why, request);
    }
    list->count = list_code(lookups, setting, &code, lookups->data_count, request) - list->words;
    batch->counters[WRITE_BACKS] += write_backs;
}

SEPARATE void list_requests(struct hierarchy *model, struct request_batch *requests) {
    WITH_SETTING(model, requests->lookups,
                 (list_misses(model, setting, PAGES, &requests->lists[PAGES]),
                  list_misses(model, setting, LINES, &requests->lists[LINES])));
}
