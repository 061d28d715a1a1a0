/* Counts events by instruction, by call and by Python line. The events are sums of other analyses'
 * counters: their `tally` gives what is static about a path, and their charges the rest. */
#include <stdlib.h>
#include <string.h>

#include "allocate.h"
#include "patterns.h"
#include "python_profile.h"
#include "relay.h"

enum { MAX_SOURCES = 4 };

/* Static counts of a group of columns. A batch's sum fits. */
typedef int32_t column_group __attribute__((vector_size(4 * COLUMN_GROUP)));

struct term {
    uint32_t counter;
    uint16_t half, column;
    int32_t weight;
};

struct source {
    struct relay relay;
    const struct cs_analysis *analysis;
    struct term *terms;    /* by counter */
    uint32_t *first_terms; /* of each counter, and one more for the end */
    bool *is_wanted;       /* whether a counter has terms */
    uint64_t *counters;    /* room for a tally */
    const struct cs_charge *next, *end;
};

/* What Python reads, once every thread and code has ended. */
struct profile_tables {
    struct count_rows by_place;
    struct call_graph native;
    struct python_profile python;
    struct patterns patterns;
};

struct profile {
    struct call_tracker tracker;
    struct source sources[MAX_SOURCES];
    unsigned source_count;
    int32_t only_thread; /* a tid, or 0 for all */
    struct row_shape shape;
    bool *is_static; /* by group of columns: whether any path's weights add to it */
    /* The dense column that is just the number of instructions, which the tracker knows; or -1. */
    int instructions_column;
    /* The thread's counts at the start of each span of the batch, and at its end. Between batches
     * the sparse half is all zeros. */
    struct count_rows by_span;
    struct profile_tables tables;
};

struct profiled_thread {
    struct count_rows totals;
    uint64_t instructions;
    struct open_calls native;
    struct mixed_stack mixed;
    struct pattern_sampler sampler;
};

/* Adds to a row the static events of instructions [first, end) of a path, run `times` times. */
static void add_static(const struct profile *profile, const struct cs_path *path, unsigned first,
                       unsigned end, uint64_t times, const struct count_rows *rows, size_t index) {
    for (unsigned s = 0; s < profile->source_count; s++) {
        const struct source *source = &profile->sources[s];
        const struct cs_analysis *analysis = source->analysis;
        const struct term *terms_end = source->terms + source->first_terms[analysis->counter_count];
        if (!analysis->tally || source->terms == terms_end)
            continue;
        for (unsigned i = first; i < end; i++)
            analysis->tally(analysis, path, i, times, source->counters);
        for (const struct term *term = source->terms; term < terms_end; term++)
            half_row(rows, term->half, index)[term->column] +=
                source->counters[term->counter] * term->weight;
        for (const struct term *term = source->terms; term < terms_end; term++)
            source->counters[term->counter] = 0;
    }
}

static size_t width_of(struct row_shape shape) {
    return shape.widths[DENSE] + shape.widths[SPARSE];
}

/* A code's `own` holds each path's static counts, all paths' first groups coming first. A path's
 * `marks` has a bit for each half in which it has any. */
static size_t weights_bytes(const struct profile *profile) {
    return (size_t)CS_MAX_PATHS * width_of(profile->shape) * sizeof(int32_t);
}

static void weigh_path(struct call_tracker *tracker, const struct cs_thread *thread,
                       const struct cs_path *path, uint32_t id) {
    struct profile *profile = (struct profile *)tracker;
    struct code_info *code = code_info_of(tracker, thread->code);
    if (!code->own)
        code->own = cs_reserve(weights_bytes(profile));
    column_group *weights = code->own;
    size_t width = width_of(profile->shape), dense = profile->shape.widths[DENSE];
    int64_t row[width];
    memset(row, 0, sizeof row);
    add_static(profile, path, 0, path->instruction_count, 1,
               &(struct count_rows){{row, row + dense}, .shape = profile->shape}, 0);
    for (size_t column = 0; column < width; column++)
        if (row[column] && (int)column != profile->instructions_column) {
            weights[column / COLUMN_GROUP * CS_MAX_PATHS + id][column % COLUMN_GROUP] = row[column];
            profile->is_static[column / COLUMN_GROUP] = true;
            code->paths[id].marks |= 1 << (column >= dense);
        }
}

/* These two add each span's own counts to the row after its own. */
static void add_static_to_spans(struct profile *profile, unsigned half) {
    const struct call_tracker *tracker = &profile->tracker;
    const struct span *spans = tracker->spans;
    size_t count = tracker->span_count, width = profile->shape.widths[half];
    size_t first_group = half * profile->shape.widths[DENSE] / COLUMN_GROUP;
    int64_t *rows = half_row(&profile->by_span, half, 1);
    for (size_t group = 0; group < width / COLUMN_GROUP; group++) {
        if (!profile->is_static[first_group + group])
            continue;
        const column_group *weights = tracker->code->own;
        weights += (first_group + group) * CS_MAX_PATHS;
        column_group sums[BATCH_RECORDS + 1], sum = sums[0] = (column_group){0};
        for (size_t i = 0, end = spans[count].first; i < end; i++)
            sums[i + 1] = sum += weights[cs_record_path(*tracker->records[i])];
        for (size_t i = 0; i < count; i++) {
            column_group amounts = sums[spans[i + 1].first] - sums[spans[i].first];
            for (unsigned j = 0; j < COLUMN_GROUP; j++)
                rows[i * width + group * COLUMN_GROUP + j] += amounts[j];
        }
    }
}

/* Takes the source's charges as far as they lie in the batch, and adds them to their places too.
 * Returns whether any was to the sparse half. */
static bool add_charges_to_spans(struct profile *profile, struct source *source) {
    const struct call_tracker *tracker = &profile->tracker;
    const uint64_t *begin = tracker->records[0];
    size_t words = tracker->records[tracker->spans[tracker->span_count].first] - begin;
    const struct cs_charge *charge = source->next;
    unsigned halves = DENSE;
    for (; charge < source->end && (size_t)(charge->record - begin) < words; charge++) {
        const struct term *term = source->terms + source->first_terms[charge->counter];
        const struct term *terms_end = source->terms + source->first_terms[charge->counter + 1];
        size_t place = place_of(tracker->code, charge->record, charge->instruction);
        size_t span = tracker->span_after[charge->record - begin];
        for (; term < terms_end; term++) {
            int64_t amount = (int64_t)charge->amount * term->weight;
            half_row(&profile->tables.by_place, term->half, place)[term->column] += amount;
            half_row(&profile->by_span, term->half, span)[term->column] += amount;
            halves |= term->half;
        }
    }
    source->next = charge;
    return halves == SPARSE;
}

/* Turns the spans' own counts into the thread's, and brings `totals` to the end of the batch. */
static void accumulate_spans(struct profile *profile, unsigned half, int64_t *totals) {
    size_t width = profile->shape.widths[half], count = profile->tracker.span_count;
    int64_t *rows = profile->by_span.counts[half];
    for (size_t first = 0; first < width; first += COLUMN_GROUP) {
        int64_t sums[COLUMN_GROUP];
        memcpy(sums, totals + first, sizeof sums);
        for (size_t span = 0; span <= count; span++)
            for (unsigned i = 0; i < COLUMN_GROUP; i++)
                rows[span * width + first + i] = sums[i] += rows[span * width + first + i];
        memcpy(totals + first, sums, sizeof sums);
    }
}

static void pass_over(struct source *source, const struct cs_slice *slice) {
    while (source->next < source->end && source->next->record >= slice->begin &&
           source->next->record < slice->end)
        source->next++;
}

/* Passes on whatever has changed in the thread's stacks. */
static inline __attribute__((always_inline)) void
update_stacks(struct profile *profile, struct tracked_thread *thread,
              const struct running_totals *now) {
    struct profiled_thread *own = thread->own;
    struct call_graph *graph = &profile->tables.native;
    const struct shadow_stack *stack = &thread->native;
    if (own->native.depth > stack->unchanged || stack->depth > stack->unchanged) {
        call_graph_update(graph, &own->native, now);
        while (own->native.depth > stack->unchanged)
            call_graph_pop(graph, &own->native, now);
        for (size_t i = stack->unchanged; i < stack->depth; i++) {
            const struct frame *frame = &stack->frames[i];
            call_graph_push(graph, &own->native, now, i > 1 ? frame->site : NO_PLACE,
                            frame->function, !frame->is_resumed, 0);
        }
    }
    if (thread->python.process->version &&
        mixed_stack_is_stale(&own->mixed, &profile->tracker, thread))
        cs_mixed_stack_update(&profile->tables.python, &own->mixed, &profile->tracker, thread, now);
}

/* Fills `by_span`. Returns whether the batch is quiet, in which case only its dense half is. */
static bool count_spans(struct profile *profile, struct profiled_thread *own) {
    const struct call_tracker *tracker = &profile->tracker;
    const struct span *spans = tracker->spans;
    size_t count = tracker->span_count, width = profile->shape.widths[DENSE];
    int64_t *rows = profile->by_span.counts[DENSE];
    cs_rows_extend(&profile->tables.by_place, tracker->symbol_map.place_count);
    memset(rows, 0, (count + 1) * width * sizeof *rows);
    if (profile->instructions_column >= 0)
        for (size_t i = 1, column = profile->instructions_column; i <= count; i++)
            rows[i * width + column] = spans[i].instructions - spans[i - 1].instructions;
    for (unsigned half = DENSE; half < HALVES; half++)
        if (tracker->marks >> half & 1)
            add_static_to_spans(profile, half);
    bool has_sparse = tracker->marks >> SPARSE & 1;
    for (unsigned s = 0; s < profile->source_count; s++)
        has_sparse |= add_charges_to_spans(profile, &profile->sources[s]);
    accumulate_spans(profile, DENSE, own->totals.counts[DENSE]);
    if (has_sparse) {
        int64_t *sparse = own->totals.counts[SPARSE];
        cs_call_graph_expect_sparse(&profile->tables.native, &own->native, sparse);
        cs_call_graph_expect_sparse(&profile->tables.python.graph, &own->mixed.calls, sparse);
        own->mixed.counted.lacks_sparse = true;
        accumulate_spans(profile, SPARSE, sparse);
    }
    return !has_sparse;
}

static void take_batch(struct profile *profile, struct tracked_thread *thread) {
    struct call_tracker *tracker = &profile->tracker;
    struct profiled_thread *own = thread->own;
    const struct span *end = tracker->spans + tracker->span_count;
    struct count_rows *rows = &profile->by_span;
    bool is_quiet = count_spans(profile, own);
    struct running_totals now = {
        {rows->counts[DENSE], (is_quiet ? &own->totals : rows)->counts[SPARSE]}, 0, is_quiet};
    size_t dense_step = rows->shape.widths[DENSE];
    size_t sparse_step = is_quiet ? 0 : rows->shape.widths[SPARSE];
    for (const struct span *span = tracker->spans; span < end; span++) {
        now.instructions = own->instructions + span->instructions;
        enter_span(tracker, thread, span);
        update_stacks(profile, thread, &now);
        leave_span(tracker, thread, span);
        now.counts[DENSE] += dense_step;
        now.counts[SPARSE] += sparse_step;
    }
    cs_patterns_sample(&profile->tables.patterns, &own->sampler, tracker);
    cs_call_tracker_end_batch(tracker);
    own->instructions += end->instructions;
    memset(rows->counts[SPARSE], 0, (tracker->span_count + 1) * sparse_step * sizeof(int64_t));
}

static void consume(struct cs_analysis *analysis, const struct cs_slice *slices, size_t count) {
    struct profile *profile = (struct profile *)analysis;
    struct call_tracker *tracker = &profile->tracker;
    struct source *sources = profile->sources, *sources_end = sources + profile->source_count;
    for (struct source *source = sources; source < sources_end; source++) {
        const struct cs_charges *charges = cs_relay_take(&source->relay);
        source->next = charges->items;
        source->end = charges->items + charges->count;
    }
    for (const struct cs_slice *slice = slices; slice < slices + count; slice++) {
        bool is_wanted = !profile->only_thread || slice->thread->tid == profile->only_thread;
        for (struct source *source = sources; source < sources_end && !is_wanted; source++)
            pass_over(source, slice);
        for (const uint64_t *record = slice->begin; record < slice->end && is_wanted;) {
            record = cs_call_tracker_begin_batch(tracker, slice->thread, record, slice->end);
            take_batch(profile, tracked(tracker, slice->thread));
        }
        end_slice(tracker, slice);
    }
}

/* Multiplies the passes through each path by what its instructions hold. */
static void end_code(struct profile *profile, const struct cs_code *code) {
    struct code_info *info = code_info_of(&profile->tracker, code);
    const struct count_rows *rows = &profile->tables.by_place;
    if (!info)
        return;
    for (uint32_t id = 0; id < info->path_limit; id++) {
        const struct path_info *known = &info->paths[id];
        if (!known->passes)
            continue;
        const uint32_t *places = info->places + known->first_place;
        if (known->marks) {
            struct cs_path path;
            code->describe(code, id, &path);
            for (unsigned i = 0; i < path.instruction_count; i++)
                add_static(profile, &path, i, i + 1, known->passes, rows, places[i]);
        } else if (profile->instructions_column >= 0) {
            for (unsigned i = 0; i < known->instruction_count; i++)
                half_row(rows, DENSE, places[i])[profile->instructions_column] += known->passes;
        }
    }
    cs_patterns_end_code(info);
    cs_unreserve(info->own, weights_bytes(profile));
}

static void start_thread(struct profile *profile, struct tracked_thread *thread) {
    struct profiled_thread *own = thread->own = cs_allocate(sizeof *own);
    cs_rows_init_one(&own->totals, profile->shape);
    /* Its earlier frames have added places, and it may never run an instruction. */
    cs_rows_extend(&profile->tables.by_place, profile->tracker.symbol_map.place_count);
    cs_open_calls_init(&own->native, &profile->tables.native);
    cs_mixed_stack_init(&own->mixed, &profile->tables.python);
}

/* Its open calls end here. */
static void end_thread(struct profile *profile, struct tracked_thread *thread) {
    struct profiled_thread *own = thread->own;
    struct running_totals now = {
        {own->totals.counts[DENSE], own->totals.counts[SPARSE]}, own->instructions, true};
    thread->native.depth = thread->native.unchanged = 1;
    pop_python_frames(&thread->python, 1);
    update_stacks(profile, thread, &now);
    cs_open_calls_deinit(&own->native);
    cs_mixed_stack_deinit(&own->mixed);
    cs_pattern_sampler_deinit(&own->sampler);
    cs_rows_deinit(&own->totals);
    free(own);
}

static void notify(struct cs_analysis *analysis, const struct cs_notice *notice) {
    struct profile *profile = (struct profile *)analysis;
    struct call_tracker *tracker = &profile->tracker;
    if (notice->kind == CS_CODE_ENDING)
        end_code(profile, notice->code);
    else if (notice->kind == CS_THREAD_ENDING)
        end_thread(profile, tracked(tracker, notice->thread));
    cs_call_tracker_notify(tracker, notice);
    if (notice->kind == CS_THREAD_STARTED)
        start_thread(profile, tracked(tracker, notice->thread));
}

/* `free_nodes` is for each of the two trees of stacks: see call_graph.h. */
CS_EXPORT struct profile *cs_profile_new(const struct cs_symbol_source *symbols,
                                         const struct origin_rule *rules,
                                         const struct row_shape *shape, int instructions_column,
                                         size_t free_nodes, int32_t only_thread) {
    struct profile *profile = cs_allocate(sizeof *profile);
    profile->shape = profile->by_span.shape = profile->tables.by_place.shape = *shape;
    profile->is_static = cs_allocate(width_of(*shape) / COLUMN_GROUP);
    profile->tracker.analysis = (struct cs_analysis){
        .consume = consume, .notify = notify, .lane = CS_LAST_LANE, .follows_earlier_lanes = true};
    profile->tracker.on_new_path = weigh_path;
    profile->instructions_column = instructions_column;
    profile->only_thread = only_thread;
    cs_rows_extend(&profile->by_span, BATCH_RECORDS + 1);
    cs_rows_extend(&profile->tables.by_place, 1);
    cs_call_tracker_init(&profile->tracker, symbols, rules);
    cs_call_graph_init(&profile->tables.native, *shape, free_nodes);
    cs_python_profile_init(&profile->tables.python, *shape, free_nodes);
    return profile;
}

/* `terms` are in order of counter. Returns an analysis to be run between the source and this. */
CS_EXPORT struct cs_analysis *cs_profile_add_source(struct profile *profile,
                                                    struct cs_analysis *analysis,
                                                    const struct term *terms, size_t term_count) {
    struct source *source = &profile->sources[profile->source_count++];
    source->is_wanted = cs_allocate(analysis->counter_count);
    cs_relay_init(&source->relay, analysis, source->is_wanted);
    source->analysis = analysis;
    source->counters = cs_allocate(analysis->counter_count * sizeof *source->counters);
    source->terms = cs_allocate((term_count + 1) * sizeof *terms);
    source->first_terms = cs_allocate((analysis->counter_count + 1) * sizeof(uint32_t));
    for (size_t i = 0; i < term_count; i++) {
        source->terms[i] = terms[i];
        source->first_terms[terms[i].counter + 1]++;
        source->is_wanted[terms[i].counter] = true;
    }
    for (unsigned counter = 0; counter < analysis->counter_count; counter++)
        source->first_terms[counter + 1] += source->first_terms[counter];
    return &source->relay.analysis;
}

CS_EXPORT const struct profile_tables *cs_profile_tables(const struct profile *profile) {
    return &profile->tables;
}

CS_EXPORT void cs_profile_free(struct profile *profile) {
    for (unsigned s = 0; s < profile->source_count; s++) {
        struct source *source = &profile->sources[s];
        cs_relay_deinit(&source->relay);
        free(source->terms);
        free(source->is_wanted);
        free(source->first_terms);
        free(source->counters);
    }
    cs_call_tracker_deinit(&profile->tracker);
    cs_call_graph_deinit(&profile->tables.native);
    cs_python_profile_deinit(&profile->tables.python);
    cs_patterns_deinit(&profile->tables.patterns);
    cs_rows_deinit(&profile->tables.by_place);
    cs_rows_deinit(&profile->by_span);
    free(profile->is_static);
    free(profile);
}
