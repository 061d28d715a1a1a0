#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "allocate.h"
#include "pipeline.h"

/* A thread outside all regions, or one region in it. Its passes are sampled as one trace. */
struct sample {
    uint64_t age;           /* while another is in use */
    ticks window, previous; /* the time of the window that is open, and of the last */
};

struct timed_thread {
    struct cs_progress progress;
    struct timed_thread *next, **link;
    struct pipeline *pipeline; /* NULL until it has a record */
    struct sample *samples;    /* by the region's number + 1 */
    size_t sample_count;
    uint32_t *open; /* indices into `samples`, the innermost last */
    size_t open_count, open_capacity;

    /* Windows make cycles grow in jumps, so threads are compared by a smoothed clock. */
    ticks clock, smoothed, ticks_per_word;
    uint32_t waits;
    unsigned first_group; /* outside regions */
};

struct timing {
    struct cs_analysis analysis;
    struct cs_core core;
    struct delays delays;
    struct cs_timing_sources sources;
    struct cs_outcomes outcomes;
    struct forms forms;
    struct timed_thread *threads;
    uint32_t threads_started; /* since the run or the block began */
    uint64_t words;           /* likewise */
    ticks longest; /* of the threads' clocks */
    ticks released; /* the latest clock at which a thread did something that could wake another */
};

static struct timed_thread *state_of(const struct timing *timing, const struct cs_thread *thread) {
    return thread->state[timing->analysis.analysis_index];
}

static struct sample *sample_of(const struct timed_thread *state) {
    return &state->samples[state->open_count ? state->open[state->open_count - 1] : 0];
}

/* Neighbouring windows are alike but for chance, so their differences give the variance. */
static void close_window(struct timed_thread *state, unsigned weight, uint64_t *counters) {
    enum { SMOOTHING = 8 };
    struct sample *sample = sample_of(state);
    double factor = weight * (weight - 1.0) / TICKS / TICKS / CS_VARIANCE_UNIT;
    double time = sample->window, change = time - sample->previous;
    counters[CS_VARIANCE] += factor * change * change / 2 + 0.5;
    counters[CS_PART_VARIANCE] += factor * time * time + 0.5;
    ticks per_word = sample->window / CS_WINDOW_WORDS;
    state->ticks_per_word =
        weight > 1 ? (state->ticks_per_word * (SMOOTHING - 1) + per_word) / SMOOTHING : per_word;
    *sample = (struct sample){.previous = sample->window};
}

static void advance_clock(struct timing *timing, struct timed_thread *state, ticks time,
                          uint64_t *counters) {
    counters[CS_SMOOTHED] += (state->smoothed + time) / TICKS - state->smoothed / TICKS;
    state->smoothed += time;
    state->clock += time;
    ticks longest = later(timing->longest, state->clock);
    counters[CS_SMOOTHED_ON_PATH] += longest / TICKS - timing->longest / TICKS;
    timing->longest = longest;
}

static bool lies_in(const struct outcome_list *list, const uint64_t *begin, const uint64_t *end) {
    return list->next < list->end && list->next->record >= begin && list->next->record < end;
}

static void skip_outcomes(struct outcome_list *list, const uint64_t *begin, const uint64_t *end) {
    while (lies_in(list, begin, end))
        list->next++;
}

/* Times a stretch, or skips to the next record that has an outcome. Returns the record after. */
static const uint64_t *take_stretch(struct timing *timing, struct trace_context *context,
                                    const struct cs_slice *slice, const uint64_t *record) {
    struct timed_thread *state = state_of(timing, slice->thread);
    struct pipeline *pipeline = state->pipeline;
    struct cs_stretch stretch = cs_stretch_in(&timing->outcomes, CS_TIMING_READER, slice, record);
    const uint64_t *end = cs_stretch_end(stretch, slice, record);
    if (!stretch.is_timed) {
        bool has_more = lies_in(&context->of_caches, record, slice->end);
        const uint64_t *next = has_more ? context->of_caches.next->record : slice->end;
        if (next > record) {
            skip_outcomes(&context->mispredictions, record, next);
            ticks smoothed = (next - record) * state->ticks_per_word;
            advance_clock(timing, state, smoothed, pipeline->counters);
            return next;
        }
        end = record + 1; /* It has a long string instruction. */
    }
    ticks retired = pipeline->retired;
    pipeline->weight = stretch.weight;
    pipeline->unweighted = 0;
    const uint64_t *next = cs_pipeline_run(pipeline, context, record, end);
    cs_pipeline_settle(pipeline);
    ticks sampled = pipeline->retired - retired - pipeline->unweighted;
    ticks smoothed = stretch.weight == 1 ? sampled : (next - record) * state->ticks_per_word;
    advance_clock(timing, state, smoothed + pipeline->unweighted, pipeline->counters);
    if (stretch.weight) {
        sample_of(state)->window += sampled;
        if ((uint64_t)(next - record) >= stretch.words)
            close_window(state, stretch.weight, pipeline->counters);
    }
    return next;
}

static void take_slice(struct timing *timing, struct trace_context *context,
                       const struct cs_slice *slice) {
    struct cs_analysis *analysis = &timing->analysis;
    struct cs_thread *thread = slice->thread;
    struct timed_thread *state = state_of(timing, thread);
    void **paths = &thread->code->state[analysis->analysis_index];
    context->paths = *paths ? *paths : (*paths = cs_reserve(sizeof(struct timed_paths)));
    context->code = thread->code;
    if (!state->pipeline)
        state->pipeline = cs_pipeline_new(&timing->core, &timing->delays);
    state->pipeline->counters = thread->counters + analysis->first_counter;
    state->pipeline->charges = analysis->charges;
    if (slice->waits != state->waits) {
        state->waits = slice->waits;
        state->clock = timing->released = later(state->clock, timing->released);
    }
    for (const uint64_t *record = slice->begin; record < slice->end;)
        record = take_stretch(timing, context, slice, record);
    /* A call that blocks the thread, or wakes another, ends its slice. */
    for (; lies_in(&context->system_calls, slice->begin, slice->end); context->system_calls.next++)
        if (context->system_calls.next->record + 1 == slice->end)
            timing->released = later(timing->released, state->clock);
    timing->words += slice->end - slice->begin;
    cs_pass_slice(&timing->outcomes, CS_TIMING_READER, slice);
    state->pipeline->counters[CS_UNDECODED] += timing->forms.undecoded;
    timing->forms.undecoded = 0;
}

static struct outcome_list list_of(const struct cs_charges *charges) {
    return (struct outcome_list){charges->items, charges->items + charges->count};
}

static void consume(struct cs_analysis *analysis, const struct cs_slice *slices, size_t count) {
    struct timing *timing = (struct timing *)analysis;
    /* The caches may have put off the requests that have this round's outcomes. */
    struct cs_analysis *caches = timing->sources.hierarchy;
    while (timing->outcomes.of_caches.sent == timing->outcomes.of_caches.taken)
        if (!caches->help(caches))
            sched_yield();
    struct trace_context context = {
        .core = &timing->core,
        .forms = &timing->forms,
        .of_caches = list_of(cs_relay_take(&timing->outcomes.of_caches)),
        .mispredictions = list_of(cs_relay_take(&timing->outcomes.mispredictions)),
        .system_calls = list_of(cs_relay_take(&timing->outcomes.system_calls)),
    };
    for (size_t i = 0; i < count; i++)
        take_slice(timing, &context, &slices[i]);
}

void cs_outcomes_send(struct cs_outcomes *outcomes, enum cs_outcome_reader source,
                      struct relay *relay) {
    size_t offset = (char *)relay - (char *)outcomes;
    for (struct cs_outcomes *other = outcomes->next[source]; other; other = other->next[source]) {
        struct relay *copy = (struct relay *)((char *)other + offset);
        for (size_t i = 0; i < relay->filling.count; i++)
            cs_charges_add(&copy->filling, relay->filling.items[i]);
        cs_relay_send(copy);
    }
    cs_relay_send(relay);
}

static void follow(struct timing *timing, struct cs_analysis *analysis,
                   enum cs_outcome_reader source) {
    struct cs_outcomes *own = &timing->outcomes, **link = &analysis->outcomes;
    while (*link && *link != own)
        link = &(*link)->next[source];
    if (timing->threads && !*link)
        (*link = own)->next[source] = NULL;
    else if (!timing->threads && *link)
        *link = own->next[source];
}

/* The sources give outcomes just while there are threads, so they can also run without this. */
static void follow_sources(struct timing *timing) {
    follow(timing, timing->sources.hierarchy, CS_CACHE_READER);
    follow(timing, timing->sources.branches, CS_BRANCH_READER);
}

static void start_thread(struct timing *timing, struct cs_thread *thread,
                         const struct cs_thread *parent) {
    struct timed_thread *state = cs_allocate(sizeof *state);
    const struct timed_thread *creator = parent ? state_of(timing, parent) : NULL;
    state->progress.schedule = (struct cs_schedule){
        .first_group = parent ? cs_first_group(++timing->threads_started, timing->words) : 1,
        .times_everything = timing->sources.times_everything,
    };
    state->progress.schedule.salt = parent ? timing->threads_started : 0;
    state->first_group = state->progress.schedule.first_group;
    state->samples = cs_allocate(sizeof *state->samples);
    state->sample_count = 1;
    state->clock = creator ? creator->clock : timing->released;
    state->link = &timing->threads;
    if ((state->next = timing->threads))
        state->next->link = &state->next;
    thread->state[timing->analysis.analysis_index] = timing->threads = state;
    follow_sources(timing);
}

static void free_thread(struct timed_thread *state) {
    if ((*state->link = state->next))
        state->next->link = state->link;
    free(state->pipeline);
    free(state->samples);
    free(state->open);
    free(state);
}

static uint64_t position_of(const struct timed_thread *state) {
    return state->progress.by_reader[CS_TIMING_READER].words;
}

/* Each region has its own age, so a short one is timed whole even late in a long run. */
static void mark_region(struct timed_thread *state, uint32_t index, bool begins) {
    struct cs_schedule *schedule = &state->progress.schedule;
    sample_of(state)->age = position_of(state) + schedule->age_offset;
    if (index >= state->sample_count) {
        size_t count = 2 * index;
        state->samples = cs_reallocate(state->samples, count * sizeof *state->samples);
        memset(state->samples + state->sample_count, 0,
               (count - state->sample_count) * sizeof *state->samples);
        state->sample_count = count;
    }
    if (begins) {
        CS_GROW(state->open, state->open_capacity, state->open_count + 1);
        state->open[state->open_count++] = index;
    }
    for (size_t i = state->open_count; !begins && i--;)
        if (state->open[i] == index) {
            memmove(&state->open[i], &state->open[i + 1],
                    (--state->open_count - i) * sizeof *state->open);
            break;
        }
    schedule->age_offset = sample_of(state)->age - position_of(state);
    schedule->first_group =
        state->open_count ? cs_first_group(schedule->salt, 0) : state->first_group;
}

static void notify(struct cs_analysis *analysis, const struct cs_notice *notice) {
    struct timing *timing = (struct timing *)analysis;
    unsigned index = analysis->analysis_index;
    struct cs_thread *thread = notice->thread;
    if (notice->kind == CS_THREAD_STARTED) {
        start_thread(timing, thread, notice->parent);
    } else if (notice->kind == CS_THREAD_ENDING) {
        timing->released = later(timing->released, state_of(timing, thread)->clock);
        free_thread(thread->state[index]);
        thread->state[index] = NULL;
        follow_sources(timing);
    } else if (notice->kind == CS_REGION_MARKED) {
        mark_region(thread->state[index], notice->start + 1, notice->end);
    } else if (notice->kind == CS_CODE_ENDING && notice->code->state[index]) {
        cs_timed_paths_free(notice->code->state[index]);
        notice->code->state[index] = NULL;
    }
}

/* No cycle follows from the static facts. */
static void tally(const struct cs_analysis *analysis, const struct cs_path *path,
                  unsigned instruction, uint64_t times, uint64_t *counters) {
    (void)analysis, (void)path, (void)instruction, (void)times, (void)counters;
}

struct cs_analysis *cs_timing_new(const struct cs_core *core) {
    struct timing *timing = cs_allocate(sizeof *timing);
    timing->analysis = (struct cs_analysis){.consume = consume,
                                            .notify = notify,
                                            .tally = tally,
                                            .lane = 2,
                                            .follows_earlier_lanes = true,
                                            .counter_count = CS_TIMING_COUNTERS};
    timing->core = *core;
    timing->delays = cs_delays_of(core);
    timing->outcomes.timing = &timing->analysis;
    /* Their sources fill and send these themselves. */
    struct cs_outcomes *outcomes = &timing->outcomes;
    cs_relay_init(&outcomes->of_caches, &outcomes->of_caches.analysis, NULL);
    cs_relay_init(&outcomes->mispredictions, &outcomes->mispredictions.analysis, NULL);
    cs_relay_init(&outcomes->system_calls, &outcomes->system_calls.analysis, NULL);
    return &timing->analysis;
}

void cs_timing_connect(struct cs_analysis *analysis, const struct cs_timing_sources *sources) {
    struct timing *timing = (struct timing *)analysis;
    timing->sources = *sources;
    timing->forms.describe = sources->describe;
    for (size_t i = 0; i < sources->known_count; i++)
        cs_forms_add(&timing->forms, sources->known_forms[i].bytes,
                     sources->known_forms[i].execution);
}

void cs_timing_reset(struct cs_analysis *analysis) {
    struct timing *timing = (struct timing *)analysis;
    timing->words = timing->threads_started = 0;
    timing->released = timing->longest = (timing->longest / TICKS) * TICKS;
    for (struct timed_thread *state = timing->threads; state; state = state->next) {
        free(state->pipeline);
        state->pipeline = NULL;
        memset(state->samples, 0, state->sample_count * sizeof *state->samples);
        state->progress.schedule.age_offset = -position_of(state);
        state->first_group = cs_first_group(state->progress.schedule.salt, 0);
        state->progress.schedule.first_group = state->first_group;
        state->clock = timing->longest;
        state->smoothed = 0;
    }
}

void cs_timing_free(struct cs_analysis *analysis) {
    struct timing *timing = (struct timing *)analysis;
    while (timing->threads)
        free_thread(timing->threads);
    cs_forms_free(&timing->forms);
    cs_relay_deinit(&timing->outcomes.of_caches);
    cs_relay_deinit(&timing->outcomes.mispredictions);
    cs_relay_deinit(&timing->outcomes.system_calls);
    free(timing);
}
