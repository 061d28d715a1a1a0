/* Rows of counts, with a column for each event of a profile.
 *
 * Cycles are timed only in windows, and system calls are rare, so in most batches of a trace those
 * columns do not change. They are kept apart as the sparse half of each row, and skipped then. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { COLUMN_GROUP = 4 }; /* each half's width is a multiple of this */
enum { DENSE, SPARSE, HALVES };

struct row_shape {
    uint32_t widths[HALVES];
};

struct count_rows {
    int64_t *counts[HALVES];
    size_t count, capacity;
    struct row_shape shape;
};

/* A thread's counts since it began. */
struct running_totals {
    const int64_t *counts[HALVES];
    uint64_t instructions;
    bool is_quiet; /* the sparse half does not change in this batch */
};

/* A thread's counts, as far as some table has them. */
struct counted {
    struct count_rows row;
    bool lacks_sparse; /* the sparse half may have changed since */
};

/* Adds rows of zeros until there are `count`. */
void cs_rows_extend(struct count_rows *rows, size_t count);
void cs_rows_init_one(struct count_rows *rows, struct row_shape shape); /* never to be extended */
void cs_rows_deinit(struct count_rows *rows);
void cs_counted_init(struct counted *counted, struct row_shape shape);

static inline int64_t *half_row(const struct count_rows *rows, unsigned half, size_t index) {
    return rows->counts[half] + index * rows->shape.widths[half];
}

/* Adds `sign` times `other`. */
static inline void add_columns(int64_t *restrict row, const int64_t *restrict other, size_t width,
                               int sign) {
    typedef int64_t pair __attribute__((vector_size(16), aligned(8)));
    for (size_t i = 0; i < width / 2; i += 2) {
        ((pair *)row)[i] += sign * ((const pair *)other)[i];
        ((pair *)row)[i + 1] += sign * ((const pair *)other)[i + 1];
    }
}

static inline void rows_add(const struct count_rows *rows, size_t index,
                            const int64_t *const counts[HALVES], int sign, bool with_sparse) {
    add_columns(half_row(rows, DENSE, index), counts[DENSE], rows->shape.widths[DENSE], sign);
    if (__builtin_expect(with_sparse, 0))
        add_columns(half_row(rows, SPARSE, index), counts[SPARSE], rows->shape.widths[SPARSE],
                    sign);
}

/* Turns `counted` into the negative of what came since. `add_change` gives that to any rows, and
 * `end_change` must follow. */
static inline void begin_change(struct counted *counted, const struct running_totals *now) {
    rows_add(&counted->row, 0, now->counts, -1, counted->lacks_sparse);
}

static inline void add_change(const struct count_rows *rows, size_t index,
                              const struct counted *counted) {
    rows_add(rows, index, (const int64_t *const *)counted->row.counts, -1, counted->lacks_sparse);
}

static inline void end_change(struct counted *counted, const struct running_totals *now) {
    for (unsigned half = DENSE; half <= counted->lacks_sparse; half++)
        for (size_t i = 0; i < counted->row.shape.widths[half]; i += COLUMN_GROUP)
            __builtin_memcpy(counted->row.counts[half] + i, now->counts[half] + i,
                             COLUMN_GROUP * sizeof(int64_t));
    counted->lacks_sparse = !now->is_quiet;
}
