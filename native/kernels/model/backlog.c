#include <string.h>

#include "model.h"

static void send_outcomes(struct hierarchy *model) {
    struct cs_outcomes *outcomes = model->analysis.outcomes;
    cs_outcomes_send(outcomes, CS_CACHE_READER, &outcomes->of_caches);
}

/* Needs the lock. */
static void serve_next(struct hierarchy *model) {
    struct backlog *backlog = &model->backlog;
    struct request_batch *requests = &backlog->batches[backlog->served % REQUEST_BATCHES];
    model->passes->serve(model, requests);
    for (struct requests *list = requests->lists; list < requests->lists + 2; list++) {
        /* Between AMD's core complexes, a line is taken back far sooner from a writer. */
        for (size_t word = 0; word < list->count; word += 8)
            list->words[word] = 0;
        list->count = 0;
    }
    if (requests->ends_round)
        send_outcomes(model);
    requests->ends_round = false;
    requests->lookups = NULL;
    backlog->served++;
}

static void serve_until(struct hierarchy *model, size_t left) {
    struct backlog *backlog = &model->backlog;
    if (backlog->sent - backlog->served <= left)
        return;
    pthread_mutex_lock(&backlog->lock);
    while (backlog->sent - backlog->served > left)
        serve_next(model);
    pthread_mutex_unlock(&backlog->lock);
}

static size_t words_in(const struct request_batch *requests) {
    return requests->lists[LINES].count + requests->lists[PAGES].count;
}

/* Returns the next batch to fill. */
static struct request_batch *send(struct hierarchy *model) {
    model->backlog.sent++;
    serve_until(model, REQUEST_BATCHES - 1);
    return open_request_batch(&model->backlog);
}

/* Timed requests have a batch to themselves. */
static struct request_batch *open_empty(struct hierarchy *model) {
    struct request_batch *requests = open_request_batch(&model->backlog);
    return words_in(requests) ? send(model) : requests;
}

struct request_batch *cs_backlog_open(struct hierarchy *model) {
    const struct lookups *lookups = &model->batch.lookups;
    bool is_fast_path = model->defers_requests && !lookups->is_timed;
    struct request_batch *requests =
        is_fast_path ? open_request_batch(&model->backlog) : open_empty(model);
    requests->lookups = is_fast_path ? NULL : lookups;
    model->backlog.owed_to = model->batch.counters;
    return requests;
}

void cs_backlog_add(struct hierarchy *model) {
    struct request_batch *requests = open_request_batch(&model->backlog);
    const struct lookups *lookups = requests->lookups;
    if (lookups) {
        struct lookups *copy = &requests->timed_lookups;
        copy->is_timed = true;
        copy->record_count = lookups->record_count;
        memcpy(copy->records, lookups->records, lookups->record_count * sizeof *copy->records);
        memcpy(copy->origins, lookups->origins, lookups->data_count * sizeof(origin));
        memcpy(copy->origins + DATA_CAPACITY, lookups->origins + DATA_CAPACITY,
               lookups->code_count * sizeof(origin));
        requests->lookups = copy;
    }
    if (lookups || words_in(requests) >= REQUEST_BATCH_WORDS)
        send(model);
}

void cs_backlog_begin_timing(struct hierarchy *model, const uint64_t *record) {
    open_empty(model)->first_timed = record;
}

/* Only batches that have been sent can have outcomes. */
void cs_backlog_end_round(struct hierarchy *model) {
    if (model->backlog.served == model->backlog.sent) {
        send_outcomes(model);
    } else {
        open_request_batch(&model->backlog)->ends_round = true;
        send(model);
    }
}

bool cs_backlog_help(struct cs_analysis *analysis) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    struct backlog *backlog = &model->backlog;
    if (backlog->served == backlog->sent || pthread_mutex_trylock(&backlog->lock))
        return false;
    if (backlog->served < backlog->sent)
        serve_next(model);
    pthread_mutex_unlock(&backlog->lock);
    return true;
}

void cs_backlog_clear(struct hierarchy *model) {
    struct backlog *backlog = &model->backlog;
    if (!backlog->owed_to)
        return;
    backlog->sent++;
    serve_until(model, 0);
    for (unsigned counter = 0; counter < COUNTERS; counter++)
        backlog->owed_to[counter] += backlog->counters[counter];
    memset(backlog->counters, 0, sizeof backlog->counters);
    backlog->owed_to = NULL;
}
