/* Which thread is on which core. */
#include <stdlib.h>

#include "allocate.h"
#include "model.h"

/* The lowest number that is free; failing that, threads are dealt out in order of creation. */
void cs_place_thread(struct hierarchy *model, struct modelled_thread *state) {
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
        number = 1 + state->thread->index % MAX_CORES;
    }
    state->core = model->cores[number];
    state->next_on_core = model->threads_on[number];
    model->threads_on[number] = state;
}

static void leave_core(struct hierarchy *model, struct modelled_thread *state) {
    struct core *core = state->core;
    unsigned number = core->number;
    struct modelled_thread **link = &model->threads_on[number];
    while (*link != state)
        link = &(*link)->next_on_core;
    *link = state->next_on_core;
    if (!model->threads_on[number]) {
        cs_write_out(model, core);
        model->batch.core = model->batch.core == core ? NULL : model->batch.core;
        if (model->spare_core)
            cs_core_free(core);
        else
            cs_core_empty(model->spare_core = core);
        model->cores[number] = NULL;
        model->core_count--;
    } else if (core->thread == state->thread) {
        core->thread = model->threads_on[number]->thread;
    }
}

void cs_start_thread(struct hierarchy *model, struct cs_thread *thread) {
    struct modelled_thread *state = cs_allocate(sizeof *state);
    *state = (struct modelled_thread){thread, model->threads, .link = &model->threads};
    if (state->next)
        state->next->link = &state->next;
    thread->state[model->analysis.analysis_index] = model->threads = state;
}

void cs_end_thread(struct hierarchy *model, struct modelled_thread *state,
                   struct gatherer *gatherer) {
    if (state->core)
        leave_core(model, state);
    if (state->code && gatherer->spare_code)
        cs_front_free(state->code);
    else if (state->code)
        cs_front_empty(gatherer->spare_code = state->code);
    if ((*state->link = state->next))
        state->next->link = state->link;
    free(state);
}
