/* The hierarchy's life: its turns, its batches and the notices that it takes. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "allocate.h"
#include "model.h"

/* The other cores may be snooped in another thread, but never the batch's own. */
static void take_gathered(struct hierarchy *model) {
    struct batch *batch = &model->batch;
    const struct lookups *lookups = &batch->lookups;
    for (unsigned counter = 0; counter < GATHERED_COUNTERS; counter++)
        batch->counters[counter] += lookups->counters[counter];
    for (size_t i = 0; i < lookups->charges.count; i++)
        if (batch->is_charged[lookups->charges.items[i].counter])
            add_loose_charge(&batch->charges, lookups->charges.items[i]);
    const struct misses *code = &lookups->code_misses[LINES];
    for (const struct miss *miss = code->items; miss < code->items + code->count; miss++)
        batch->core->l1i.entries[miss->victim] = miss->name;
}

void cs_run_batch(struct hierarchy *model, bool is_unfinished) {
    struct batch *batch = &model->batch;
    bool defers = model->has_default_geometry && !model->is_detailed && !model->analysis.charges &&
                  !model->contacts;
    if (defers != model->defers_requests) {
        cs_backlog_clear(model);
        model->defers_requests = defers;
    }
    take_gathered(model);
    model->passes->look_up(model);
    if (!defers)
        cs_account(model, is_unfinished);
    batch->core->time += batch->lookups.data_count;
    batch->data_misses[PAGES].count = 0;
    empty_lookups(&batch->lookups);
}

static void begin_turn(struct hierarchy *model, struct cs_thread *thread) {
    struct modelled_thread *state = state_of(model, thread);
    uint64_t *counters = thread->counters + model->analysis.first_counter;
    if (model->backlog.owed_to == counters && !cs_directory_is_crowded(&model->directory))
        return; /* The same thread goes on. */
    cs_backlog_clear(model);
    if (!state->core)
        cs_place_thread(model, state);
    struct core *core = state->core;
    if (core != model->batch.core)
        cs_change_core(model, core);
    core->thread = thread;
    cs_core_enter(core, thread->space);
    model->batch.counters = counters;
    cs_directory_update(model);
}

static void choose_charges(struct batch *batch, const struct cs_charges *charges) {
    if (charges && charges->wanted)
        memcpy(batch->is_charged, charges->wanted, COUNTERS);
    else
        memset(batch->is_charged, charges != NULL, COUNTERS);
}

static void consume(struct cs_analysis *analysis, const struct cs_slice *slices, size_t count) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    uint64_t *orders[CS_MAX_FIRST_STAGES];
    for (unsigned stage = 0; stage < model->stage_count; stage++)
        orders[stage] = model->gatherers[stage]->by_round[model->rounds_done % CS_MAX_ROUNDS].words;
    model->rounds_done++;
    choose_charges(&model->batch, analysis->charges);
    for (const struct cs_slice *slice = slices, *end = slices + count; slice < end;) {
        struct gatherer *gatherer = gatherer_of(model, slice->thread);
        begin_turn(model, slice->thread);
        if (model->stage_count) {
            orders[gatherer->number] = cs_take_orders(model, orders[gatherer->number]);
            slice = cs_end_of_turn(slice, end);
        } else {
            slice = cs_gather_turn(gatherer, slice, end);
        }
    }
    if (analysis->outcomes)
        cs_backlog_end_round(model);
    model->rounds_watched++;
}

static void split(struct cs_analysis *analysis, struct cs_analysis **stages, unsigned count) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    model->stage_count = count;
    model->rounds_done = 0;
    for (unsigned number = 0; number < count || !number; number++) {
        struct gatherer **made = &model->gatherers[number];
        struct gatherer *gatherer = *made = *made ? *made : cs_reserve(sizeof *gatherer);
        gatherer->stage.consume = cs_gather_round;
        gatherer->model = model;
        gatherer->number = number;
        gatherer->lookups = count ? &gatherer->own_lookups : &model->batch.lookups;
        gatherer->rounds_done = 0;
        if (count)
            stages[number] = &gatherer->stage;
    }
}

static void forget(struct hierarchy *model, const struct cs_space *space, uint64_t start,
                   uint64_t end) {
    cs_touches_forget(&model->touches, space->id, start, end);
    for (unsigned number = 1; number <= model->highest_core; number++)
        if (model->cores[number] && model->cores[number]->data->view.space == space)
            cs_core_forget(model->cores[number], start, end);
    for (const struct modelled_thread *each = model->threads; each; each = each->next)
        if (each->code && each->code->view.space == space) {
            cs_view_refresh(&each->code->view);
            cs_front_forget(each->code, start, end);
        }
}

static void notify(struct cs_analysis *analysis, const struct cs_notice *notice) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    struct cs_thread *thread = notice->thread;
    cs_backlog_clear(model);
    switch (notice->kind) {
    case CS_THREAD_STARTED: cs_start_thread(model, thread); break;
    case CS_THREAD_ENDING:
        cs_end_thread(model, state_of(model, thread), gatherer_of(model, thread));
        break;
    case CS_CODE_ENDING: cs_free_plans_of(model, notice->code); break;
    case CS_SPACE_ENDING:
        cs_touches_forget(&model->touches, notice->space->id, 0, UINT64_MAX);
        break;
    case CS_SPACE_CHANGED: forget(model, notice->space, notice->start, notice->end); break;
    default: break;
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
    model->analysis.split = split;
    model->analysis.finds_contention = true;
    pthread_mutex_init(&model->backlog.lock, NULL);
    model->is_detailed = true;
    model->machine = *machine;
    cs_name_outcomes(model->outcome_of);
    model->passes = choose_passes(machine->widest_vectors);
    model->has_default_geometry = has_default_geometry(machine);
    model->capacity = cs_front_capacity(machine);
    model->batch.lookups.data = model->batch.keys;
    split(&model->analysis, NULL, 0);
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

void cs_hierarchy_watch(struct cs_analysis *analysis, struct cs_contacts contacts[CS_MAX_ROUNDS]) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    model->contacts = contacts;
    model->rounds_watched = 0;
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
    for (const struct modelled_thread *each = model->threads; each; each = each->next)
        if (each->code && each->code->view.space)
            cs_front_empty(each->code);
}

void cs_hierarchy_free(struct cs_analysis *analysis) {
    struct hierarchy *model = (struct hierarchy *)analysis;
    while (model->threads)
        cs_end_thread(model, model->threads, model->gatherers[0]);
    for (unsigned number = 0; number < CS_MAX_FIRST_STAGES && model->gatherers[number]; number++)
        cs_gatherer_free(model->gatherers[number]);
    if (model->spare_core)
        cs_core_free(model->spare_core);
    cs_directory_drop(&model->directory);
    cs_unreserve(model->ll.entries, ll_bytes(model));
    cs_touches_free(&model->touches);
    free(model->batch.lookups.charges.items);
    free(model->batch.charges.items);
    free(model->backlog.outcomes.items);
    free(model->batch.transfers);
    free(model->moved_lines);
    cs_unreserve(model, sizeof *model);
}
