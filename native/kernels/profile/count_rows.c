#include "count_rows.h"

#include <stdlib.h>

#include "allocate.h"

static size_t bytes_of(const struct count_rows *rows, unsigned half, size_t count) {
    return count * rows->shape.widths[half] * sizeof(int64_t) + 1; /* A half may have no width. */
}

/* Most rows of a sparse half are never written, and so take no memory. */
void cs_rows_extend(struct count_rows *rows, size_t count) {
    if (count > rows->capacity) {
        size_t capacity = 2 * count;
        for (unsigned half = DENSE; half < HALVES; half++)
            rows->counts[half] = cs_reserve_more(rows->counts[half],
                                                 bytes_of(rows, half, rows->capacity),
                                                 bytes_of(rows, half, capacity));
        rows->capacity = capacity;
    }
    rows->count = count > rows->count ? count : rows->count;
}

void cs_rows_init_one(struct count_rows *rows, struct row_shape shape) {
    *rows = (struct count_rows){.count = 1, .shape = shape};
    for (unsigned half = DENSE; half < HALVES; half++)
        rows->counts[half] = cs_allocate(bytes_of(rows, half, 1));
}

void cs_rows_deinit(struct count_rows *rows) {
    for (unsigned half = DENSE; half < HALVES; half++)
        if (rows->capacity)
            cs_unreserve(rows->counts[half], bytes_of(rows, half, rows->capacity));
        else
            free(rows->counts[half]);
}

void cs_counted_init(struct counted *counted, struct row_shape shape) {
    counted->lacks_sparse = false;
    cs_rows_init_one(&counted->row, shape);
}
