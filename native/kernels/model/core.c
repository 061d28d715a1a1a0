#include "core.h"

#include <string.h>

#include "allocate.h"

static size_t outer_bytes(const struct core *core) {
    return (slot_count(&core->l2) + slot_count(&core->stlb) + slot_count(&core->l1i)) *
           sizeof(uint64_t);
}

struct core *cs_core_new(const struct cs_machine *machine) {
    struct core *core = cs_reserve(sizeof *core);
    core->data = cs_front_new(machine, machine->l1d, machine->dtlb);
    core->l1i = cs_sets_of(machine->l1i);
    core->l2 = cs_sets_of(machine->l2);
    core->stlb = cs_sets_of(machine->stlb);
    core->l2.entries = cs_reserve(outer_bytes(core));
    core->stlb.entries = core->l2.entries + slot_count(&core->l2);
    core->l1i.entries = core->stlb.entries + slot_count(&core->stlb);
    core->machine = machine;
    return core;
}

void cs_core_empty(struct core *core) {
    if (!core->data->view.space)
        return;
    cs_front_empty(core->data);
    memset(core->l2.entries, 0, outer_bytes(core));
    *core = (struct core){.data = core->data,       .l1i = core->l1i,
                          .l2 = core->l2,           .stlb = core->stlb,
                          .machine = core->machine, .thread = core->thread,
                          .number = core->number};
}

void cs_core_free(struct core *core) {
    cs_front_free(core->data);
    cs_unreserve(core->l2.entries, outer_bytes(core));
    cs_unreserve(core, sizeof *core);
}

static void forget_pages(const struct sets *stlb, uint64_t start, uint64_t end, unsigned shift) {
    for (uint64_t address = start >> shift << shift; address < end; address += 1ull << shift) {
        uint64_t *entry = cs_sets_find(stlb, name_page(address, shift));
        if (entry)
            cs_sets_remove(stlb, entry);
    }
}

void cs_core_forget(struct core *core, uint64_t start, uint64_t end) {
    const struct sets *stlb = &core->stlb;
    cs_view_refresh(&core->data->view);
    cs_front_forget(core->data, start, end);
    if ((end - start) >> PAGE_SHIFT < stlb->count) {
        forget_pages(stlb, start, end, PAGE_SHIFT);
        forget_pages(stlb, start, end, HUGE_PAGE_SHIFT);
        return;
    }
    for (size_t slot = slot_count(stlb); slot--;)
        if (page_overlaps(stlb->entries[slot], start, end))
            cs_sets_remove(stlb, &stlb->entries[slot]);
}

void cs_core_enter(struct core *core, const struct cs_space *space) {
    if (cs_view_enter(&core->data->view, space))
        cs_core_forget(core, 0, UINT64_MAX);
}
