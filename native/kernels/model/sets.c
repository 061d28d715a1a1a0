#include "sets.h"

#include <string.h>

struct sets cs_sets_of(struct cs_shape_of_sets shape) {
    return (struct sets){
        .reciprocal = shape.sets & (shape.sets - 1) ? UINT64_MAX / shape.sets + 1 : 0,
        .count = shape.sets,
        .last = shape.sets - 1,
        .ways = shape.ways,
        .stride = (shape.ways + 7) & ~7u,
    };
}

uint64_t *cs_sets_find(const struct sets *sets, uint64_t name) {
    if (!sets->count)
        return NULL;
    uint64_t *set = sets->entries + set_of(sets, name) * sets->stride;
    unsigned found = 0; /* An early exit would be a branch that the host cannot predict. */
    for (unsigned way = 0; way < sets->ways; way++)
        found = same_name(set[way], name) ? way + 1 : found;
    return found ? &set[found - 1] : NULL;
}

void cs_sets_remove(const struct sets *sets, uint64_t *entry) {
    unsigned later = sets->ways - 1 - (entry - sets->entries) % sets->stride;
    memmove(entry, entry + 1, later * sizeof *entry);
    entry[later] = 0;
}
