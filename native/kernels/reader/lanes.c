/* Hands slices to the analyses, in rounds. Each lane has a worker thread where there are cores for
 * it, and may lag by some rounds, so that none waits for another at each. With fewer cores, the
 * reader's own thread takes the first lane, and the last worker takes all that are left over. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "allocate.h"
#include "reader.h"

enum {
    LANES = CS_LAST_LANE + 1,
    MAX_WORKERS = LANES + 2, /* the reader's thread, and one that only helps */
    ROUNDS = 16,
    ROUND_SLICES = 1024,
    ROUND_RELEASES = 256,
    ROUND_WORDS = 32 << 10,
    FOREVER = 1000 * 1000 * 1000,
};

struct round {
    size_t slice_count, release_count, words;
    _Atomic unsigned workers_left;
    uint64_t *contention; /* If it ends a period: where the witness's is to be noted. */
    struct cs_slice slices[ROUND_SLICES];
    struct release {
        struct cs_channel *channel;
        uint64_t events;
    } releases[ROUND_RELEASES];
};

struct worker {
    CS_OWN_LINE _Atomic uint64_t finished; /* rounds */
    struct lanes *lanes;
    pthread_t thread;
    struct cs_analysis *analyses[CS_MAX_ANALYSES];
    unsigned analysis_count;
};

struct lanes {
    struct worker workers[MAX_WORKERS]; /* The first is the reader's thread. */
    unsigned worker_count;
    _Atomic bool is_stopping;
    const struct cs_analysis *witness; /* the first that finds contention, or NULL */
    uint64_t periods, period_end;      /* those that have ended; `begun` after the last */
    uint64_t contention[2];            /* at the end of the last two, by their number */
    CS_OWN_LINE _Atomic uint64_t begun; /* rounds */
    struct cs_bell more_begun;
    CS_OWN_LINE struct cs_bell more_finished;
    struct round rounds[ROUNDS];
};

static void run_round(const struct worker *worker, struct round *round) {
    for (unsigned i = 0; i < worker->analysis_count; i++) {
        struct cs_analysis *analysis = worker->analyses[i];
        if (round->slice_count)
            analysis->consume(analysis, round->slices, round->slice_count);
        if (round->contention && analysis == worker->lanes->witness)
            *round->contention = analysis->contention;
    }
    if (--round->workers_left)
        return;
    for (const struct release *release = round->releases;
         release < round->releases + round->release_count; release++)
        cs_advance(release->channel, &release->channel->consumed, release->events);
}

static bool help(const struct lanes *lanes, const struct worker *self) {
    for (const struct worker *other = lanes->workers; other < self; other++)
        for (unsigned i = 0; i < other->analysis_count; i++)
            if (other->analyses[i]->help && other->analyses[i]->help(other->analyses[i]))
                return true;
    return false;
}

/* How many rounds the slowest worker with a thread of its own has yet to finish. */
static uint64_t lag(const struct lanes *lanes) {
    uint64_t begun = lanes->begun, finished = begun;
    for (unsigned i = 1; i < lanes->worker_count; i++)
        finished = lanes->workers[i].finished < finished ? lanes->workers[i].finished : finished;
    return begun - finished;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct lanes *lanes = worker->lanes;
    while (!lanes->is_stopping) {
        if (worker->finished < lanes->begun) {
            run_round(worker, &lanes->rounds[worker->finished % ROUNDS]);
            worker->finished++;
            cs_bell_ring(&lanes->more_finished);
        } else if (help(lanes, worker)) {
            continue;
        } else if (!worker->analysis_count && lag(lanes)) {
            sched_yield(); /* It has a core to itself, and nobody tells it of work to help with. */
        } else {
            uint32_t rings = cs_bell_listen(&lanes->more_begun);
            if (worker->finished == lanes->begun && !lanes->is_stopping)
                cs_futex_wait(&lanes->more_begun.rings, rings, FOREVER);
        }
    }
    return NULL;
}

/* The two take the earlier of their places, since what follows either may want its charges. */
static void fuse_path_counter(struct worker *worker) {
    struct cs_analysis **analyses = worker->analyses;
    unsigned count = worker->analysis_count, host = count, path_counter = count;
    for (unsigned i = 0; i < count; i++) {
        analyses[i]->path_counter = NULL;
        host = analyses[i]->counts_paths_too ? i : host;
        path_counter = analyses[i]->passes_of ? i : path_counter;
    }
    if (host == count || path_counter == count)
        return;
    analyses[host]->path_counter = analyses[path_counter];
    analyses[path_counter] = analyses[host];
    unsigned later = host > path_counter ? host : path_counter;
    memmove(&analyses[later], &analyses[later + 1],
            (--worker->analysis_count - later) * sizeof *analyses);
}

struct lanes *lanes_start(const struct configuration *configuration) {
    struct lanes *lanes = cs_reserve(sizeof *lanes);
    struct cs_analysis *const *analyses = configuration->analyses;
    unsigned used = 0, helpers = 0, limit = configuration->worker_limit;
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++) {
        used |= analyses[index] ? 1u << analyses[index]->lane % LANES : 0;
        helpers |= analyses[index] && analyses[index]->help;
        if (!lanes->witness && analyses[index] && analyses[index]->finds_contention)
            lanes->witness = analyses[index];
    }
    unsigned lane_count = __builtin_popcount(used), wanted = 1 + lane_count + helpers;
    /* A single lane gains too little from a thread of its own. */
    lanes->worker_count = lane_count + helpers < 2 || !limit ? 1 : wanted < limit ? wanted : limit;
    unsigned first = lanes->worker_count > lane_count + helpers && lanes->worker_count > 1;
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++) {
        if (!analyses[index])
            continue;
        unsigned rank = first + __builtin_popcount(used % (1u << analyses[index]->lane % LANES));
        struct worker *worker =
            &lanes->workers[rank < lanes->worker_count ? rank : lanes->worker_count - 1];
        worker->analyses[worker->analysis_count++] = analyses[index];
    }
    lanes->contention[0] = lanes->contention[1] = lanes->witness ? lanes->witness->contention : 0;
    for (unsigned i = 0; i < lanes->worker_count; i++) {
        lanes->workers[i].lanes = lanes;
        fuse_path_counter(&lanes->workers[i]);
    }
    for (unsigned i = 1; i < lanes->worker_count; i++) {
        struct worker *worker = &lanes->workers[i];
        worker->thread = cs_thread_start(work, worker);
        pthread_setname_np(worker->thread, worker->analysis_count ? "lane" : "lane helper");
    }
    return lanes;
}

void lanes_stop(struct lanes *lanes) {
    lanes_finish(lanes);
    lanes->is_stopping = true;
    cs_bell_ring(&lanes->more_begun);
    for (unsigned i = 1; i < lanes->worker_count; i++)
        pthread_join(lanes->workers[i].thread, NULL);
    cs_unreserve(lanes, sizeof *lanes);
}

static struct round *open_round(struct lanes *lanes) {
    return &lanes->rounds[lanes->begun % ROUNDS];
}

static void wait_for_workers(struct lanes *lanes, uint64_t rounds_ahead) {
    while (lag(lanes) > rounds_ahead) {
        uint32_t rings = cs_bell_listen(&lanes->more_finished);
        if (lag(lanes) > rounds_ahead)
            cs_futex_wait(&lanes->more_finished.rings, rings, FOREVER);
    }
}

void lanes_flush(struct lanes *lanes) {
    enum { WORTH_A_WAKE_UP = 1024 }; /* words */
    struct round *round = open_round(lanes);
    if (!round->slice_count && !round->release_count && !round->contention)
        return;
    round->workers_left = lanes->worker_count;
    if (lanes->worker_count == 1 || (round->words < WORTH_A_WAKE_UP && !lag(lanes))) {
        for (unsigned i = 0; i < lanes->worker_count; i++)
            run_round(&lanes->workers[i], round);
    } else {
        lanes->begun++;
        cs_bell_ring(&lanes->more_begun);
        run_round(&lanes->workers[0], round);
        wait_for_workers(lanes, ROUNDS - 1);
        round = open_round(lanes);
    }
    round->slice_count = round->release_count = round->words = 0;
    round->contention = NULL;
}

void lanes_finish(struct lanes *lanes) {
    lanes_flush(lanes);
    wait_for_workers(lanes, 0);
}

void lanes_end_period(struct lanes *lanes) {
    open_round(lanes)->contention = &lanes->contention[lanes->periods++ % 2];
    lanes_flush(lanes);
    wait_for_workers(lanes, lanes->begun - lanes->period_end);
    lanes->period_end = lanes->begun;
}

uint64_t lanes_contention(const struct lanes *lanes) {
    return lanes->contention[lanes->periods % 2];
}

void lanes_add(struct lanes *lanes, struct cs_slice slice) {
    struct round *round = open_round(lanes);
    if (round->slice_count == ROUND_SLICES || round->words >= ROUND_WORDS) {
        lanes_flush(lanes);
        round = open_round(lanes);
    }
    struct cs_slice *last = round->slices + round->slice_count - (round->slice_count > 0);
    if (round->slice_count && last->thread == slice.thread && last->end == slice.begin &&
        last->waits == slice.waits)
        last->end = slice.end;
    else
        round->slices[round->slice_count++] = slice;
    round->words += slice.end - slice.begin;
}

void lanes_release(struct lanes *lanes, struct cs_channel *channel, uint64_t events) {
    struct round *round = open_round(lanes);
    if (round->release_count && round->releases[round->release_count - 1].channel == channel)
        round->release_count--;
    round->releases[round->release_count++] = (struct release){channel, events};
    if (round->release_count == ROUND_RELEASES || round->words >= ROUND_WORDS)
        lanes_flush(lanes);
}

void notify(struct cs_reader *reader, struct cs_notice notice) {
    lanes_finish(reader->lanes);
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        if (reader->now.analyses[index] && reader->audience >> index & 1)
            reader->now.analyses[index]->notify(reader->now.analyses[index], &notice);
}
