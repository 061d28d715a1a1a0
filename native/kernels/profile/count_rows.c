#include "count_rows.h"

#include <stdlib.h>
#include <string.h>

#include "allocate.h"

static size_t bytes_of(const struct count_rows *rows, unsigned half, size_t count) {
    return count ? count * rows->shape.widths[half] * sizeof(int64_t) + 1 : 0;
}

/* Most rows of a sparse half are never written, and so take no memory. */
void cs_rows_extend(struct count_rows *rows, size_t count) {
    enum { FIRST_CAPACITY = 256 };
    if (count > rows->capacity) {
        size_t capacity = 2 * count + FIRST_CAPACITY;
        for (unsigned half = DENSE; half < HALVES; half++)
            rows->counts[half] = cs_reserve_more(rows->counts[half],
                                                 bytes_of(rows, half, rows->capacity),
                                                 bytes_of(rows, half, capacity));
        rows->capacity = capacity;
    }
    rows->count = count > rows->count ? count : rows->count;
}

void cs_rows_deinit(struct count_rows *rows) {
    for (unsigned half = DENSE; half < HALVES && rows->capacity; half++)
        cs_unreserve(rows->counts[half], bytes_of(rows, half, rows->capacity));
}

void cs_pending_settle(struct pending_sums *pending) {
    for (size_t n = 0; n < pending->count; n++) {
        struct pending_sum sum = pending->items[n];
        int64_t *row = half_row(sum.rows, DENSE, sum.index);
        for (size_t i = 0, width = sum.rows->shape.widths[DENSE]; i < width; i += 2)
            *(column_pair *)(row + i) +=
                *(const column_pair *)(sum.plus + i) - *(const column_pair *)(sum.minus + i);
    }
    pending->count = 0;
}

void cs_counted_init(struct counted *counted, struct row_shape shape) {
    int64_t *row = cs_allocate((shape.widths[DENSE] + shape.widths[SPARSE]) * sizeof *row);
    *counted = (struct counted){row, {row, row + shape.widths[DENSE]}, false};
}

void cs_counted_keep(struct counted *counted, struct row_shape shape) {
    counted->dense =
        memmove(counted->kept[DENSE], counted->dense, shape.widths[DENSE] * sizeof(int64_t));
}

void cs_counted_deinit(struct counted *counted) { free(counted->kept[DENSE]); }
