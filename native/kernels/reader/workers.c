/* The threads that run the lanes.
 *
 * Each lane has a home thread, whose caches then keep its tables. With too few cores, the reader's
 * own thread is home to the first lane, and the last worker to all that are left over. How the work
 * divides differs from one program to the next, so a thread that has none takes a round from one
 * that has several lanes and has fallen behind. */
#include <sched.h>

#include "lanes.h"

enum {
    FALLEN_BEHIND = 4, /* rounds */
    FOREVER = 1000 * 1000 * 1000,
};

/* The number of rounds that the lane could run now. */
static uint64_t rounds_ready(const struct lanes *lanes, const struct lane *lane) {
    uint64_t finished = lane->finished, limit = lanes->begun;
    for (const struct lane *other = lanes->lanes; lane->follows_earlier && other < lane; other++) {
        uint64_t theirs = other->finished;
        limit = theirs < limit ? theirs : limit;
    }
    return limit - finished;
}

static void wake_homes(struct lanes *lanes, const struct worker *self) {
    for (const struct lane *lane = lanes->lanes; lane < lanes->lanes + lanes->lane_count; lane++)
        if (lane->home != self && rounds_ready(lanes, lane))
            cs_bell_ring(&lane->home->bell);
}

static bool try_round(struct worker *self, struct lane *lane) {
    struct lanes *lanes = self->lanes;
    if (!rounds_ready(lanes, lane) || lane->is_taken || atomic_exchange(&lane->is_taken, true))
        return false;
    if (rounds_ready(lanes, lane)) {
        run_round(lanes, lane, &lanes->rounds[lane->finished % CS_MAX_ROUNDS]);
        lane->finished++;
    }
    lane->is_taken = false;
    wake_homes(lanes, self);
    if (self != lanes->workers)
        cs_bell_ring(&lanes->workers->bell);
    return true;
}

/* The latest lane goes first, since the rings are freed by the slowest. */
static bool run_own_lane(struct worker *self) {
    struct lanes *lanes = self->lanes;
    for (unsigned i = lanes->lane_count; i--;)
        if (lanes->lanes[i].home == self && try_round(self, &lanes->lanes[i]))
            return true;
    return false;
}

static bool has_fallen_behind(const struct lanes *lanes, const struct worker *worker) {
    for (const struct lane *lane = lanes->lanes; lane < lanes->lanes + lanes->lane_count; lane++) {
        uint64_t finished = lane->finished;
        if (lane->home == worker && lanes->begun - finished >= FALLEN_BEHIND)
            return true;
    }
    return false;
}

static bool run_other_lane(struct worker *self) {
    struct lanes *lanes = self->lanes;
    for (struct lane *lane = lanes->lanes; lane < lanes->lanes + lanes->lane_count; lane++)
        if (lane->home->lane_count > 1 && has_fallen_behind(lanes, lane->home) &&
            try_round(self, lane))
            return true;
    return false;
}

static bool help_other_lane(const struct worker *self) {
    const struct lanes *lanes = self->lanes;
    for (const struct lane *lane = lanes->lanes; lane < lanes->lanes + lanes->lane_count; lane++)
        for (unsigned i = 0; lane->home != self && i < lane->analysis_count; i++)
            if (lane->analyses[i]->help && lane->analyses[i]->help(lane->analyses[i]))
                return true;
    return false;
}

static void *work(void *argument) {
    struct worker *self = argument;
    struct lanes *lanes = self->lanes;
    while (!lanes->is_stopping) {
        if (run_own_lane(self) || help_other_lane(self) || run_other_lane(self))
            continue;
        if (!self->lane_count && lanes_lag(lanes)) {
            sched_yield(); /* It has a core to itself, and nobody tells it of work to help with. */
            continue;
        }
        uint32_t rings = cs_bell_listen(&self->bell);
        if (!lanes->is_stopping && !(self->lane_count ? run_own_lane(self) : lanes_lag(lanes)))
            cs_futex_wait(&self->bell.rings, rings, FOREVER);
    }
    return NULL;
}

void workers_start(struct lanes *lanes, unsigned limit) {
    unsigned helpers = 0;
    for (const struct lane *lane = lanes->lanes; lane < lanes->lanes + lanes->lane_count; lane++)
        for (unsigned i = 0; i < lane->analysis_count; i++)
            helpers |= lane->analyses[i]->help != NULL;
    /* A single lane gains too little from a thread of its own. */
    unsigned stages = lanes->lane_count + helpers;
    unsigned count = stages < 2 || !limit ? 1 : stages + 1 < limit ? stages + 1 : limit;
    unsigned first = count > stages && count > 1;
    lanes->worker_count = count;
    for (unsigned i = 0; i < lanes->lane_count; i++) {
        lanes->lanes[i].home = &lanes->workers[first + i < count ? first + i : count - 1];
        lanes->lanes[i].home->lane_count++;
    }
    lanes->workers->lanes = lanes;
    for (struct worker *worker = lanes->workers + 1; worker < lanes->workers + count; worker++) {
        worker->lanes = lanes;
        worker->thread = cs_thread_start(work, worker);
        pthread_setname_np(worker->thread, worker->lane_count ? "lane" : "lane helper");
    }
}

void workers_stop(struct lanes *lanes) {
    lanes->is_stopping = true;
    for (unsigned i = 1; i < lanes->worker_count; i++) {
        cs_bell_ring(&lanes->workers[i].bell);
        pthread_join(lanes->workers[i].thread, NULL);
    }
}

void workers_begin_round(struct lanes *lanes) {
    struct worker *last = &lanes->workers[lanes->worker_count - 1];
    lanes->begun++;
    wake_homes(lanes, lanes->workers);
    if (!last->lane_count)
        cs_bell_ring(&last->bell);
    while (run_own_lane(lanes->workers)) {
    }
}

bool lanes_assist(struct lanes *lanes) { return run_other_lane(lanes->workers); }

void workers_wait(struct lanes *lanes, uint64_t lag) {
    struct cs_bell *bell = &lanes->workers->bell;
    while (lanes_lag(lanes) > lag) {
        if (lanes_assist(lanes))
            continue;
        uint32_t rings = cs_bell_listen(bell);
        if (lanes_lag(lanes) > lag)
            cs_futex_wait(&bell->rings, rings, FOREVER);
        bell->sleeping = 0;
    }
}
