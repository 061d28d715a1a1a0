#include "view.h"

#include <string.h>

enum { HUGE_PAGE_BYTES = 1 << HUGE_PAGE_SHIFT };

/* Multiples of GOLDEN keep a thousand consecutive spaces and objects a whole address space apart.
 * Beyond that, two could only meet if the parts in use overlapped: about one pair in 10^8. */
static uint64_t origin_of(const struct view *view, uint64_t number, bool is_object) {
    unsigned within_page = PAGE_SHIFT - view->machine->line_shift + NAME_SHIFT;
    return (2 * number + is_object) * GOLDEN >> within_page << within_page | DEMANDED;
}

uint64_t cs_view_name_mapped_line(const struct view *view, uint64_t address) {
    const struct cs_mapping *mapping = cs_space_find(view->space, address);
    unsigned shift = NAME_SHIFT - view->machine->line_shift;
    if (!mapping || !mapping->object)
        return view->origin + (address << shift);
    uint64_t offset = mapping->offset + (address - mapping->start);
    return origin_of(view, mapping->object, true) + (offset << shift);
}

static bool is_huge_page(const struct view *view, uint64_t start) {
    const struct cs_mapping *mapping = cs_space_find(view->space, start);
    if (!mapping || mapping->end - start < HUGE_PAGE_BYTES)
        return false;
    if (mapping->flags & CS_HUGE_EXPLICIT)
        return true;
    if (!(mapping->flags & CS_ANONYMOUS) || mapping->flags & CS_HUGE_REFUSED)
        return false;
    unsigned policy = view->machine->huge_pages;
    return policy >= (mapping->flags & CS_HUGE_ADVISED ? CS_HUGE_IF_ADVISED : CS_HUGE_ALWAYS);
}

uint64_t cs_view_learn_region(struct view *view, uint64_t address) {
    uint64_t start = address >> HUGE_PAGE_SHIFT << HUGE_PAGE_SHIFT;
    unsigned page_shift = is_huge_page(view, start) ? HUGE_PAGE_SHIFT : PAGE_SHIFT;
    return view->regions[(address >> HUGE_PAGE_SHIFT) % REGIONS] = start | page_shift;
}

void cs_view_refresh(struct view *view) {
    memset(view->regions, 0, sizeof view->regions);
    view->shared_start = view->shared_size = 0;
    for (size_t i = 0; i < view->space->count; i++) {
        const struct cs_mapping *mapping = &view->space->mappings[i];
        if (mapping->object) {
            view->shared_start = view->shared_size ? view->shared_start : mapping->start;
            view->shared_size = mapping->end - view->shared_start;
        }
    }
}

bool cs_view_enter(struct view *view, const struct cs_space *space) {
    uint64_t before = view->origin;
    view->space = space;
    view->origin = origin_of(view, space->id, false);
    if (before != view->origin)
        cs_view_refresh(view);
    return before && before != view->origin;
}
