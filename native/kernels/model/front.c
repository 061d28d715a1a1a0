#include "front.h"

#include <string.h>

#include "allocate.h"

static size_t slots_of(struct cs_shape_of_sets shape) {
    struct sets sets = cs_sets_of(shape);
    return slot_count(&sets);
}

unsigned cs_front_capacity(const struct cs_machine *machine) {
    unsigned capacity = USUAL_CAPACITY;
    while (capacity < slots_of(machine->l1i) || capacity < slots_of(machine->l1d) ||
           capacity < 2 * slots_of(machine->itlb) || capacity < 2 * slots_of(machine->dtlb))
        capacity *= 2;
    return capacity;
}

static size_t bytes_of(unsigned capacity) {
    return sizeof(struct front) + (last_line_place(capacity) + 1) * sizeof(uint64_t);
}

static void mark_padding(const struct sets *sets, stamp *stamps) {
    for (size_t start = 0; start < slot_count(sets); start += sets->stride)
        for (unsigned way = sets->ways; way < sets->stride; way++)
            stamps[start + way] = PADDING_STAMP;
}

static void begin(struct front *front) {
    front->now = FIRST_STAMP;
    front->view = (struct view){.machine = front->view.machine};
    mark_padding(&front->cache, front->line_stamps);
    mark_padding(&front->tlb, front->page_stamps);
}

/* Zero means empty nearly everywhere, so a short thread pays only for the pages that it touches. */
struct front *cs_front_new(const struct cs_machine *machine, struct cs_shape_of_sets cache,
                           struct cs_shape_of_sets tlb) {
    unsigned capacity = cs_front_capacity(machine);
    struct front *front = cs_reserve(bytes_of(capacity));
    front->cache = cs_sets_of(cache);
    front->cache.entries = front->lines;
    front->tlb = cs_sets_of(tlb);
    front->tlb.entries = front->pages;
    front->capacity = capacity;
    front->view.machine = machine;
    front->line_shift = machine->line_shift;
    begin(front);
    return front;
}

void cs_front_empty(struct front *front) {
    size_t lines = slot_count(&front->cache), pages = slot_count(&front->tlb);
    for (size_t slot = 0; slot < lines; slot++)
        if (front->lines[slot])
            drop_line(front, slot);
    cs_front_forget(front, 0, UINT64_MAX);
    memset(front->lines, 0, lines * sizeof *front->lines);
    memset(front->line_stamps, 0, lines * sizeof(stamp));
    memset(front->page_stamps, 0, pages * sizeof(stamp));
    begin(front);
}

void cs_front_free(struct front *front) { cs_unreserve(front, bytes_of(front->capacity)); }

void cs_front_drop_huge_page(struct front *front, size_t slot) {
    for (uint64_t page = front->small_pages[slot].first; page < front->small_pages[slot].end;
         page++)
        front->page_shortcuts[page & last_page_place(front->capacity)] = 0;
    front->small_pages[slot].end = front->spans[slot] = 0;

    enum { BLOCK = 32 }; /* Few lines are the page's, so a test that vectorises goes first. */
    const uint32_t wanted = slot;
    for (size_t first = 0, count = slot_count(&front->cache); first < count; first += BLOCK) {
        uint32_t any = 0;
#pragma GCC unroll 1
        for (size_t i = 0; i < BLOCK; i++)
            any |= -(front->page_of_line[first + i] == wanted);
        for (size_t line = first; any && line < first + BLOCK; line++)
            if (front->page_of_line[line] == wanted)
                drop_line(front, line);
    }
}

INLINE void renumber_with(const struct sets *sets, stamp *stamps, unsigned stride) {
    for (stamp *set = stamps; set < stamps + slot_count(sets); set += stride) {
        stamp ranks[FIRST_STAMP];
        memset(ranks, 0, stride * sizeof *ranks);
        for (unsigned other = 0; other < stride; other++)
#pragma GCC unroll 1
            for (unsigned way = 0; way < stride; way++)
                ranks[way] += set[other] <= set[way];
        for (unsigned way = 0; way < stride; way++)
            set[way] = set[way] == EMPTY_STAMP || set[way] == PADDING_STAMP ? set[way] : ranks[way];
    }
}

static void renumber(const struct sets *sets, stamp *stamps) {
    if (sets->stride == 8)
        renumber_with(sets, stamps, 8);
    else
        renumber_with(sets, stamps, sets->stride);
}

void cs_front_renumber(struct front *front) {
    renumber(&front->cache, front->line_stamps);
    renumber(&front->tlb, front->page_stamps);
    front->now = FIRST_STAMP;
}

void cs_front_remove_line(struct front *front, uint64_t *entry) {
    size_t slot = entry - front->lines;
    drop_line(front, slot);
    front->line_stamps[slot] = EMPTY_STAMP;
    *entry = 0;
}

void cs_front_clean_line(struct front *front, uint64_t *entry) {
    drop_line(front, entry - front->lines);
    *entry &= ~(uint64_t)DIRTY;
}

void cs_front_forget(struct front *front, uint64_t start, uint64_t end) {
    uint64_t within_huge = (1 << HUGE_PAGE_SHIFT) - 1; /* the change may make or split one */
    for (size_t slot = 0; slot < slot_count(&front->tlb); slot++) {
        uint64_t *entry = &front->pages[slot];
        if (page_overlaps(*entry, start & ~within_huge, end | within_huge))
            drop_page(front, slot, front->capacity, front->line_shift);
        if (page_overlaps(*entry, start, end)) {
            --*name_bucket(front, *entry);
            front->page_stamps[slot] = EMPTY_STAMP;
            *entry = 0;
        }
    }
}
