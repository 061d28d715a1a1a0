/* How a core's cache and TLB name the lines and pages of the address space that it runs in. */
#pragma once
#include "sets.h"

enum { PAGE_SHIFT = 12, HUGE_PAGE_SHIFT = 21, ADDRESS_BITS = 48 };
enum { REGIONS = 256 };

struct view {
    const struct cs_machine *machine;
    const struct cs_space *space; /* NULL until it has run */
    uint64_t origin;
    uint64_t shared_start, shared_size; /* a range that takes in all of its shared mappings */
    uint64_t regions[REGIONS]; /* the address of a 2 MiB of the space | its pages' shift */
};

/* Returns whether it was in another space before. */
bool cs_view_enter(struct view *view, const struct cs_space *space);
void cs_view_refresh(struct view *view); /* after a change to the mappings */

uint64_t cs_view_learn_region(struct view *view, uint64_t address);
uint64_t cs_view_name_mapped_line(const struct view *view, uint64_t address);

INLINE unsigned page_shift_at(struct view *view, uint64_t address) {
    uint64_t region = view->regions[(address >> HUGE_PAGE_SHIFT) % REGIONS];
    if (UNLIKELY((region ^ address) >> HUGE_PAGE_SHIFT || !region))
        region = cs_view_learn_region(view, address);
    return region & STATE;
}

/* The entry for a demand of the line that begins at `address`. Each space, and each shared object,
 * has its own origin among the names, so forked processes neither share lines nor crowd into the
 * same sets. */
INLINE uint64_t name_line(const struct view *view, uint64_t address, unsigned line_shift) {
    if (UNLIKELY(address - view->shared_start < view->shared_size))
        return cs_view_name_mapped_line(view, address);
    return view->origin + (address << (NAME_SHIFT - line_shift));
}
