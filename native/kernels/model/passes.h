/* The passes in order. A file defines VECTOR_BITS and PASSES, and includes this. */
#include "fills.h"
#include "gather.h"
#include "misses.h"
#include "outer_levels.h"

static void serve(struct hierarchy *model, struct request_batch *requests) {
    model->backlog.serving = requests->lookups;
    if (requests->lists[PAGES].count)
        ask_stlb(model, &requests->lists[PAGES]);
    if (requests->lists[LINES].count)
        ask_caches(model, &requests->lists[LINES]);
    if (requests->first_timed || model->backlog.outcomes.count)
        cs_hand_over_outcomes(model, requests);
}

static void look_up(struct hierarchy *model) {
    struct batch *batch = &model->batch;
    struct request_batch *requests = cs_backlog_open(model);
    load_and_store(model, requests);
    list_requests(model, requests);
    if (model->defers_requests) {
        cs_backlog_add(model);
        return;
    }
    if (model->is_detailed)
        mark_fills(model);
    serve(model, requests);
    requests->lists[LINES].count = requests->lists[PAGES].count = 0;
    count_merges(batch, TLB, &batch->verdicts[PAGES]);
    count_merges(batch, CACHE, &batch->verdicts[LINES]);
}

const struct passes PASSES = {gather, fetch, look_up, serve};
