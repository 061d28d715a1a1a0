/* Allocation for the kernels. Running out of memory in mid-trace has no remedy: these say so and
 * end the supervisor, whereupon the program goes on natively. */
#pragma once
#include <stddef.h>

void *cs_allocate(size_t bytes); /* zeroed */
void *cs_reallocate(void *memory, size_t bytes);

/* Zeroed address space that costs memory only where it is touched, for tables by path id. */
void *cs_reserve(size_t bytes);
void *cs_reserve_more(void *memory, size_t bytes, size_t new_bytes); /* It may move, or be NULL. */
void cs_unreserve(void *memory, size_t bytes);
/* Takes the page faults of a range at once, which is cheaper, if the kernel can. */
void cs_populate(void *start, size_t bytes);

/* For a table by path id that is read before it is written, which would be two faults a page. Call
 * it with the offset of each item that is filled; ids are mostly new in rising order. */
static inline void cs_populate_ahead(void *table, size_t offset, size_t *populated) {
    enum { STEP = 64 << 10 };
    if (offset + STEP / 4 > *populated) {
        cs_populate((char *)table + offset, STEP);
        *populated = offset + STEP;
    }
}

/* Makes room for `needed` items in a growing array. */
#define CS_GROW(items, capacity, needed)                                                         \
    do {                                                                                         \
        if ((needed) > (capacity)) {                                                             \
            (capacity) = 2 * (needed);                                                           \
            (items) = cs_reallocate(items, (capacity) * sizeof *(items));                        \
        }                                                                                        \
    } while (0)
