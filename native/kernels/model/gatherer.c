#include <stdlib.h>

#include "allocate.h"
#include "model.h"

/* The state of a cs_code. Each stage plans for itself, so that none waits for another. */
struct plans_by_stage {
    struct plans *items[CS_MAX_FIRST_STAGES];
};

static struct plans *plans_of(const struct gatherer *gatherer, struct cs_code *code) {
    void **state = &code->state[gatherer->model->analysis.analysis_index];
    void *all = __atomic_load_n(state, __ATOMIC_ACQUIRE);
    if (!all) {
        void *new = cs_allocate(sizeof(struct plans_by_stage));
        if (__atomic_compare_exchange_n(state, &all, new, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
            all = new;
        else
            free(new);
    }
    struct plans **own = &((struct plans_by_stage *)all)->items[gatherer->number];
    return *own ? *own : (*own = cs_reserve(sizeof **own));
}

void cs_free_plans_of(const struct hierarchy *model, struct cs_code *code) {
    struct plans_by_stage *all = code->state[model->analysis.analysis_index];
    for (unsigned stage = 0; all && stage < CS_MAX_FIRST_STAGES; stage++)
        if (all->items[stage])
            cs_plans_free(all->items[stage]);
    free(all);
    code->state[model->analysis.analysis_index] = NULL;
}

static struct front *code_front_of(struct gatherer *gatherer, const struct cs_thread *thread) {
    const struct cs_machine *machine = &gatherer->model->machine;
    struct modelled_thread *state = state_of(gatherer->model, thread);
    if (!state->code) {
        state->code = gatherer->spare_code ? gatherer->spare_code
                                           : cs_front_new(machine, machine->l1i, machine->itlb);
        gatherer->spare_code = NULL;
    }
    cs_view_enter(&state->code->view, thread->space);
    return state->code;
}

static void choose_origins(struct gatherer *gatherer) {
    const struct hierarchy *model = gatherer->model;
    gatherer->lookups->keeps_origins =
        model->analysis.charges || model->contacts || gatherer->lookups->is_timed;
}

static void set_timed(struct gatherer *gatherer, bool is_timed) {
    if (is_timed == gatherer->lookups->is_timed)
        return;
    cs_give_order(gatherer, (struct order){.kind = LOOK_UP});
    gatherer->lookups->is_timed = is_timed;
    choose_origins(gatherer);
}

static int find_long_string(const struct cs_path *path, const uint64_t *record) {
    for (unsigned index = 0; index < path->instruction_count; index++)
        if (is_long_string(path, index, record))
            return index;
    return -1;
}

void cs_gather_irregular(struct gatherer *gatherer, const struct cs_path *path,
                         const uint64_t *record) {
    int string = gatherer->model->analysis.outcomes ? find_long_string(path, record) : -1;
    if (string < 0) {
        cs_expand_record(gatherer, path, record);
        return;
    }
    bool was_timed = gatherer->lookups->is_timed;
    set_timed(gatherer, false);
    cs_give_order(gatherer, (struct order){.kind = LOOK_UP});
    cs_give_order(gatherer, (struct order){.kind = BEGIN_BULK});
    cs_expand_record(gatherer, path, record);
    cs_give_order(gatherer, (struct order){.kind = LOOK_UP});
    cs_give_order(gatherer, (struct order){END_BULK, string, .record = record});
    set_timed(gatherer, was_timed);
}

static void gather_slice(struct gatherer *gatherer, const struct cs_slice *slice) {
    struct cs_outcomes *outcomes = gatherer->model->analysis.outcomes;
    gatherer->plans = plans_of(gatherer, slice->thread->code);
    for (struct cs_slice part = *slice; part.begin < slice->end;) {
        struct cs_stretch stretch = cs_stretch_in(outcomes, CS_CACHE_READER, slice, part.begin);
        struct modelled_thread *state = state_of(gatherer->model, slice->thread);
        set_timed(gatherer, stretch.is_timed);
        if (stretch.is_timed && !state->is_timed)
            cs_give_order(gatherer, (struct order){BEGIN_TIMING, .record = part.begin});
        state->is_timed = stretch.is_timed;
        part.end = cs_stretch_end(stretch, slice, part.begin);
        part.begin = gatherer->model->passes->gather(gatherer, &part);
    }
    cs_pass_slice(outcomes, CS_CACHE_READER, slice);
}

const struct cs_slice *cs_end_of_turn(const struct cs_slice *slice, const struct cs_slice *end) {
    const struct cs_thread *thread = slice->thread;
    while (slice < end && slice->thread == thread)
        slice++;
    return slice;
}

const struct cs_slice *cs_gather_turn(struct gatherer *gatherer, const struct cs_slice *slice,
                                      const struct cs_slice *end) {
    gatherer->code = code_front_of(gatherer, slice->thread);
    choose_origins(gatherer);
    for (end = cs_end_of_turn(slice, end); slice < end; slice++)
        gather_slice(gatherer, slice);
    cs_give_order(gatherer, (struct order){.kind = END_TURN});
    return end;
}

void cs_gather_round(struct cs_analysis *stage, const struct cs_slice *slices, size_t count) {
    struct gatherer *gatherer = (struct gatherer *)stage;
    cs_begin_orders(gatherer);
    for (const struct cs_slice *slice = slices, *end = slices + count; slice < end;)
        slice = gatherer_of(gatherer->model, slice->thread) == gatherer
                    ? cs_gather_turn(gatherer, slice, end)
                    : slice + 1;
    gatherer->rounds_done++;
}

void cs_gatherer_free(struct gatherer *gatherer) {
    if (gatherer->spare_code)
        cs_front_free(gatherer->spare_code);
    for (unsigned round = 0; round < CS_MAX_ROUNDS; round++)
        free(gatherer->by_round[round].words);
    free(gatherer->own_lookups.charges.items);
    cs_unreserve(gatherer, sizeof *gatherer);
}
