/* The hierarchy's life: which thread is on which core, and when a batch is run. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "allocate.h"
#include "model.h"

/* A thread's place among those of its core. */
struct placement {
    struct cs_thread *thread;
    unsigned core;
    struct placement *next;
};

void cs_run_batch(struct hierarchy *model, bool is_unfinished) {
    struct batch *batch = &model->batch;
    model->passes->look_up(model);
    if (!model->is_fast_path)
        cs_account(model, is_unfinished);
    batch->core->time += batch->data_count;
    batch->data_count = batch->code_count = batch->record_count = 0;
    batch->data_misses[PAGES].count = 0;
    batch->code_misses[LINES].count = batch->code_misses[PAGES].count = 0;
}

/* The lowest number that is free; failing that, threads are dealt out in order of creation. */
static struct placement *place_thread(struct hierarchy *model, struct cs_thread *thread) {
    unsigned number = 1;
    while (number <= MAX_CORES && model->cores[number])
        number++;
    if (number <= MAX_CORES) {
        model->cores[number] = model->spare_core ? model->spare_core : cs_core_new(&model->machine);
        model->cores[number]->number = number;
        model->spare_core = NULL;
        model->core_count++;
        model->highest_core = number > model->highest_core ? number : model->highest_core;
    } else {
        number = 1 + thread->index % MAX_CORES;
    }
    struct placement *placement = cs_allocate(sizeof *placement);
    *placement = (struct placement){thread, number, model->placements[number]};
    return model->placements[number] = placement;
}

static void remove_thread(struct hierarchy *model, struct placement *placement) {
    unsigned number = placement->core;
    struct placement **link = &model->placements[number];
    while (*link != placement)
        link = &(*link)->next;
    *link = placement->next;
    struct core *core = model->cores[number];
    if (!model->placements[number]) {
        cs_write_out(model, core);
        if (model->spare_core)
            cs_core_free(core);
        else
            cs_core_empty(model->spare_core = core);
        model->cores[number] = NULL;
        model->batch.core = model->batch.core == core ? NULL : model->batch.core;
        model->core_count--;
    } else if (core->thread == placement->thread) {
        core->thread = model->placements[number]->thread;
    }
    free(placement);
}

static bool must_keep_origins(const struct hierarchy *model) {
    return model->analysis.charges || model->contacts || model->batch.is_timed;
}

static void choose_path(struct hierarchy *model) {
    model->batch.keeps_origins = must_keep_origins(model);
    model->is_fast_path =
        model->has_default_geometry && !model->is_detailed && !model->batch.keeps_origins;
}

void cs_set_timed(struct hierarchy *model, bool is_timed) {
    if (is_timed == model->batch.is_timed)
        return;
    cs_run_batch(model, false);
    cs_backlog_clear(model);
    model->batch.is_timed = is_timed;
    choose_path(model);
}

static void begin_batch(struct hierarchy *model, struct cs_thread *thread) {
    void **state = &thread->state[model->analysis.analysis_index];
    uint64_t *counters = thread->counters + model->analysis.first_counter;
    if (model->backlog.owed_to == counters && !must_keep_origins(model) &&
        !cs_directory_is_crowded(&model->directory))
        return; /* It stays on the fast path. */
    cs_backlog_clear(model);
    struct placement *placement = *state ? *state : (*state = place_thread(model, thread));
    struct core *core = model->cores[placement->core];
    if (core != model->batch.core) {
        core->turn_began = core->time;
        model->analysis.contention = model->bounces;
    }
    core->thread = thread;
    cs_core_enter(core, thread->space);
    model->batch.core = core;
    model->batch.counters = counters;
    cs_directory_update(model);
    choose_path(model);
}

static void take_slice(struct hierarchy *model, struct plans *plans, const struct cs_slice *slice) {
    struct cs_outcomes *outcomes = model->analysis.outcomes;
    for (struct cs_slice part = *slice; part.begin < slice->end;) {
        struct cs_stretch stretch = cs_stretch_in(outcomes, CS_CACHE_READER, slice, part.begin);
        bool begins_timing = stretch.is_timed && !model->batch.is_timed;
        cs_set_timed(model, stretch.is_timed);
        if (begins_timing)
            cs_charges_add(outcomes_of(model), (struct cs_charge){part.begin, 0, CS_NO_OUTCOME, 0});
        part.end = cs_stretch_end(stretch, slice, part.begin);
        part.begin = model->passes->gather(model, plans, &part);
    }
    cs_pass_slice(outcomes, CS_CACHE_READER, slice);
}

static void choose_charges(struct batch *batch, const struct cs_charges *charges) {
    if (charges && charges->wanted)
        memcpy(batch->is_charged, charges->wanted, COUNTERS);
    else
        memset(batch->is_charged, charges != NULL, COUNTERS);
}

static void consume(struct cs_analysis *analysis, const struct cs_slice *slices, size_t count) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    choose_charges(&model->batch, analysis->charges);
    for (size_t i = 0; i < count; i++) {
        struct cs_thread *thread = slices[i].thread;
        void **plans = &thread->code->state[analysis->analysis_index];
        if (!*plans)
            *plans = cs_reserve(sizeof(struct plans));
        if (i == 0 || slices[i - 1].thread != thread)
            begin_batch(model, thread);
        take_slice(model, *plans, &slices[i]);
        if (i + 1 == count || slices[i + 1].thread != thread)
            cs_run_batch(model, false);
    }
    if (analysis->outcomes)
        cs_outcomes_send(analysis->outcomes, CS_CACHE_READER, &analysis->outcomes->of_caches);
}

static void notify(struct cs_analysis *analysis, const struct cs_notice *notice) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    unsigned index = analysis->analysis_index;
    cs_backlog_clear(model);
    if (notice->kind == CS_THREAD_ENDING && notice->thread->state[index]) {
        remove_thread(model, notice->thread->state[index]);
        notice->thread->state[index] = NULL;
    } else if (notice->kind == CS_CODE_ENDING && notice->code->state[index]) {
        cs_plans_free(notice->code->state[index]);
        notice->code->state[index] = NULL;
    } else if (notice->kind == CS_SPACE_ENDING) {
        cs_touches_forget(&model->touches, notice->space->id, 0, UINT64_MAX);
    } else if (notice->kind == CS_SPACE_CHANGED) {
        cs_touches_forget(&model->touches, notice->space->id, notice->start, notice->end);
        for (unsigned number = 1; number <= MAX_CORES; number++)
            if (model->cores[number] && model->cores[number]->space == notice->space)
                cs_core_forget(model->cores[number], notice->start, notice->end);
    }
}

static void tally(const struct cs_analysis *analysis, const struct cs_path *path,
                  unsigned instruction, uint64_t times, uint64_t *counters) {
    cs_plan_tally(&((const struct hierarchy *)analysis)->machine, path, instruction, times,
                  counters);
}

static size_t ll_bytes(const struct hierarchy *model) {
    return slot_count(&model->ll) * sizeof *model->ll.entries;
}

static const struct passes *choose_passes(unsigned widest_vectors) {
    switch (cs_vector_bits(widest_vectors)) {
#ifdef __x86_64__
    case 512: return &cs_passes_avx512;
    case 256: return &cs_passes_avx2;
#endif
    default: return &cs_passes_portable;
    }
}

static bool has_default_geometry(const struct cs_machine *machine) {
    struct cs_shape_of_sets own[] = {machine->l1i,  machine->l1d,  machine->l2,
                                     machine->itlb, machine->dtlb, machine->stlb};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (__builtin_popcount(own[i].sets) != 1)
            return false;
    return machine->line_shift == USUAL_LINE_SHIFT && cs_front_capacity(machine) == USUAL_CAPACITY;
}

struct cs_analysis *cs_hierarchy_new(const struct cs_machine *machine) {
    struct hierarchy *model = cs_reserve(sizeof *model);
    model->analysis = (struct cs_analysis){
        .consume = consume, .notify = notify, .tally = tally, .lane = 0, .counter_count = COUNTERS};
    model->analysis.help = cs_backlog_help;
    model->analysis.finds_contention = true;
    pthread_mutex_init(&model->backlog.lock, NULL);
    model->is_detailed = true;
    model->machine = *machine;
    cs_name_outcomes(model->outcome_of);
    model->passes = choose_passes(machine->widest_vectors);
    model->has_default_geometry = has_default_geometry(machine);
    model->ll = cs_sets_of(machine->ll);
    model->ll.entries = cs_reserve(ll_bytes(model));
    madvise(model->ll.entries, ll_bytes(model), MADV_HUGEPAGE); /* it is read at random */
    return &model->analysis;
}

void cs_hierarchy_detail(struct cs_analysis *analysis, bool is_wanted) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    cs_backlog_clear(model);
    model->is_detailed = is_wanted;
    for (unsigned number = 1; number <= MAX_CORES; number++)
        if (model->cores[number])
            model->cores[number]->time += MAX_FILL_WINDOW + 1;
}

void cs_hierarchy_watch(struct cs_analysis *analysis, struct cs_contacts *contacts) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    model->contacts = contacts;
    analysis->needs_short_turns = true;
    if (!model->moved_lines)
        model->moved_lines = cs_allocate((1 << MOVED_LINE_BITS) / 8);
}

static void empty_last_level(struct hierarchy *model) {
    const struct sets *ll = &model->ll;
    if (model->ll_uses > NOTED_LL_USES)
        madvise(ll->entries, ll_bytes(model), MADV_DONTNEED);
    else
        for (size_t i = 0; i < model->ll_uses; i++)
            memset(ll->entries + set_of(ll, model->first_ll_uses[i]) * ll->stride, 0,
                   ll->stride * sizeof *ll->entries);
    model->ll_uses = 0;
}

void cs_hierarchy_reset(struct cs_analysis *analysis) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    cs_backlog_clear(model);
    empty_last_level(model);
    cs_touches_free(&model->touches);
    if (model->core_count < 2) /* Otherwise it is still needed, and still a superset. */
        cs_directory_drop(&model->directory);
    for (unsigned number = 1; number <= MAX_CORES; number++)
        if (model->cores[number])
            cs_core_empty(model->cores[number]);
}

void cs_hierarchy_free(struct cs_analysis *analysis) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    for (unsigned number = 1; number <= MAX_CORES; number++)
        while (model->placements[number])
            remove_thread(model, model->placements[number]);
    if (model->spare_core)
        cs_core_free(model->spare_core);
    cs_directory_drop(&model->directory);
    cs_unreserve(model->ll.entries, ll_bytes(model));
    cs_touches_free(&model->touches);
    free(model->batch.charges.items);
    free(model->batch.outcomes.items);
    free(model->batch.transfers);
    free(model->moved_lines);
    cs_unreserve(model, sizeof *model);
}
