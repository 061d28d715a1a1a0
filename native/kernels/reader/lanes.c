/* Hands slices to the analyses, in rounds. A lane may lag by some rounds, so that none waits for
 * another at each. */
#include "lanes.h"

#include <string.h>

#include "allocate.h"

enum { ROUND_WORDS = 32 << 10 };

static void release_trace(const struct round *round) {
    for (const struct release *release = round->releases;
         release < round->releases + round->release_count; release++) {
        release->channel->freed_code.passed = release->freed_up_to;
        cs_advance(release->channel, &release->channel->consumed, release->events);
    }
}

void run_round(const struct lanes *lanes, const struct lane *lane, struct round *round) {
    for (unsigned i = 0; i < lane->analysis_count; i++) {
        struct cs_analysis *analysis = lane->analyses[i];
        if (round->slice_count)
            analysis->consume(analysis, round->slices, round->slice_count);
        if (round->contention && analysis == lanes->witness)
            *round->contention = analysis->contention;
    }
    if (!--round->lanes_left)
        release_trace(round);
}

uint64_t lanes_lag(const struct lanes *lanes) {
    uint64_t begun = lanes->begun, least = begun;
    for (unsigned i = 0; i < lanes->lane_count; i++) {
        uint64_t finished = lanes->lanes[i].finished;
        least = finished < least ? finished : least;
    }
    return begun - least;
}

/* The two take the earlier of their places, since what follows either may want its charges. */
static void fuse_path_counter(struct lane *lane) {
    struct cs_analysis **analyses = lane->analyses;
    unsigned count = lane->analysis_count, host = count, path_counter = count;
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
            (--lane->analysis_count - later) * sizeof *analyses);
}

/* How many lanes to give to the first stage of each analysis that can be split. The first is worth
 * two light lanes' sharing a thread. More take threads that nothing else has a use for. */
static unsigned first_stages_for(const struct configuration *configuration) {
    enum { FEWEST_WORKERS = 3, READER_AND_HELPER = 2 };
    uint64_t used = 0;
    int splitters = 0, workers = configuration->worker_limit;
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        if (configuration->analyses[index]) {
            used |= 1ull << configuration->analyses[index]->lane;
            splitters += configuration->analyses[index]->split != NULL;
        }
    int spare = (workers < CS_MAX_ANALYSES ? workers : CS_MAX_ANALYSES) - cs_count_bits(used);
    if (!splitters || workers < FEWEST_WORKERS || spare + 1 < splitters)
        return 0;
    int count = (spare - READER_AND_HELPER) / splitters;
    return count < 1 ? 1 : count < CS_MAX_FIRST_STAGES ? count : CS_MAX_FIRST_STAGES;
}

static void add_first_stages(struct lanes *lanes, struct cs_analysis *analysis, unsigned count) {
    struct cs_analysis *stages[CS_MAX_FIRST_STAGES];
    analysis->split(analysis, stages, count);
    for (unsigned i = 0; i < count; i++) {
        struct lane *lane = &lanes->lanes[lanes->lane_count++];
        lane->analyses[lane->analysis_count++] = stages[i];
    }
}

struct lanes *lanes_start(const struct configuration *configuration) {
    struct lanes *lanes = cs_reserve(sizeof *lanes);
    unsigned first_stages = first_stages_for(configuration);
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        if (configuration->analyses[index] && configuration->analyses[index]->split)
            add_first_stages(lanes, configuration->analyses[index], first_stages);
    for (unsigned number = 0; number <= CS_LAST_LANE; number++) {
        struct lane *lane = &lanes->lanes[lanes->lane_count];
        for (unsigned index = 0; index < CS_MAX_ANALYSES; index++) {
            struct cs_analysis *analysis = configuration->analyses[index];
            if (!analysis || analysis->lane != number)
                continue;
            lane->analyses[lane->analysis_count++] = analysis;
            lane->follows_earlier |=
                analysis->follows_earlier_lanes || (analysis->split && first_stages);
            if (!lanes->witness && analysis->finds_contention) {
                lanes->witness = analysis;
                lanes->contention[0] = lanes->contention[1] = analysis->contention;
            }
        }
        fuse_path_counter(lane);
        lanes->lane_count += lane->analysis_count > 0;
    }
    lanes->lane_count += !lanes->lane_count; /* Even with no analysis, traces must be released. */
    workers_start(lanes, configuration->worker_limit);
    return lanes;
}

void lanes_stop(struct lanes *lanes) {
    lanes_finish(lanes);
    workers_stop(lanes);
    cs_unreserve(lanes, sizeof *lanes);
}

static struct round *open_round(struct lanes *lanes) {
    return &lanes->rounds[lanes->begun % CS_MAX_ROUNDS];
}

void lanes_flush(struct lanes *lanes) {
    enum { WORTH_A_WAKE_UP = 1024 }; /* words */
    struct round *round = open_round(lanes);
    if (!round->slice_count && !round->release_count && !round->contention)
        return;
    round->lanes_left = lanes->lane_count;
    if (lanes->worker_count == 1 || (round->words < WORTH_A_WAKE_UP && !lanes_lag(lanes))) {
        for (unsigned i = 0; i < lanes->lane_count; i++)
            run_round(lanes, &lanes->lanes[i], round);
    } else {
        workers_begin_round(lanes);
        workers_wait(lanes, CS_MAX_ROUNDS - 1);
        round = open_round(lanes);
    }
    round->slice_count = round->release_count = round->words = 0;
    round->contention = NULL;
}

void lanes_finish(struct lanes *lanes) {
    lanes_flush(lanes);
    workers_wait(lanes, 0);
}

void lanes_end_period(struct lanes *lanes) {
    open_round(lanes)->contention = &lanes->contention[lanes->periods++ % 2];
    lanes_flush(lanes);
    workers_wait(lanes, lanes->begun - lanes->period_end);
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
    round->words += slice.end - slice.begin;
    const struct cs_slice *last = round->slices + round->slice_count - (round->slice_count > 0);
    if (round->slice_count && last->thread == slice.thread && last->end == slice.begin &&
        last->waits == slice.waits && !last->freed_bytecode) {
        slice.begin = last->begin;
        round->slice_count--;
    }
    round->slices[round->slice_count++] = slice;
}

void lanes_release(struct lanes *lanes, const struct stream *stream) {
    struct cs_channel *channel = stream->channel;
    struct round *round = open_round(lanes);
    if (round->release_count && round->releases[round->release_count - 1].channel == channel)
        round->release_count--;
    round->releases[round->release_count++] =
        (struct release){channel, stream->next_event, stream->freed_up_to};
    if (round->release_count == ROUND_RELEASES || round->words >= ROUND_WORDS)
        lanes_flush(lanes);
}

void notify(struct cs_reader *reader, struct cs_notice notice) {
    lanes_finish(reader->lanes);
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        if (reader->now.analyses[index] && reader->audience >> index & 1)
            reader->now.analyses[index]->notify(reader->now.analyses[index], &notice);
}
