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

typedef int64_t column_pair __attribute__((vector_size(16), aligned(8)));

struct row_shape {
    uint32_t widths[HALVES];
};

struct count_rows {
    int64_t *counts[HALVES];
    size_t count, capacity;
    struct row_shape shape;
};

/* A table's rows are met in no order, and mostly miss the host's caches. So sums for their dense
 * halves wait here until the end of a batch, while the rows are being fetched. */
struct pending_sums {
    size_t count;
    int64_t *zeros; /* a dense half */
    struct pending_sum {
        const struct count_rows *rows;
        size_t index;
        const int64_t *plus, *minus;
    } items[256];
};

/* A thread's counts since it began. They stay as they are until `pending` has been settled. */
struct running_totals {
    const int64_t *counts[HALVES];
    uint64_t instructions;
    bool is_quiet; /* the sparse half does not change in this batch */
    struct pending_sums *pending;
};

/* A thread's counts, as far as some table has them. */
struct counted {
    const int64_t *dense; /* some running totals of this batch, or else the kept half */
    int64_t *kept[HALVES];
    bool lacks_sparse; /* the sparse half may have changed since */
};

/* Adds rows of zeros until there are `count`. */
void cs_rows_extend(struct count_rows *rows, size_t count);
void cs_rows_deinit(struct count_rows *rows);
void cs_pending_settle(struct pending_sums *pending);
void cs_counted_init(struct counted *counted, struct row_shape shape);
/* At the end of a batch, once the pending sums have been settled. */
void cs_counted_keep(struct counted *counted, struct row_shape shape);
void cs_counted_deinit(struct counted *counted);

static inline int64_t *half_row(const struct count_rows *rows, unsigned half, size_t index) {
    return rows->counts[half] + index * rows->shape.widths[half];
}

/* Adds `sign` times `other`. */
static inline void add_columns(int64_t *restrict row, const int64_t *restrict other, size_t width,
                               int sign) {
    for (size_t i = 0; i < width / 2; i += 2) {
        ((column_pair *)row)[i] += sign * ((const column_pair *)other)[i];
        ((column_pair *)row)[i + 1] += sign * ((const column_pair *)other)[i + 1];
    }
}

static inline void add_dense_later(struct pending_sums *pending, struct pending_sum sum) {
    __builtin_prefetch(half_row(sum.rows, DENSE, sum.index));
    pending->items[pending->count++] = sum;
    if (__builtin_expect(pending->count == sizeof pending->items / sizeof sum, 0))
        cs_pending_settle(pending);
}

static inline void add_sparse(const struct count_rows *rows, size_t index, const int64_t *counts,
                              int sign) {
    add_columns(half_row(rows, SPARSE, index), counts, rows->shape.widths[SPARSE], sign);
}

/* Adds `sign` times the totals to a row. */
static inline void rows_add(const struct count_rows *rows, size_t index,
                            const struct running_totals *now, int sign, bool with_sparse) {
    const int64_t *counts = now->counts[DENSE], *zeros = now->pending->zeros;
    add_dense_later(now->pending, (struct pending_sum){rows, index, sign > 0 ? counts : zeros,
                                                       sign > 0 ? zeros : counts});
    if (__builtin_expect(with_sparse, 0))
        add_sparse(rows, index, now->counts[SPARSE], sign);
}

/* Adds what has come since `counted` to a row. `end_change` follows the last such row. */
static inline void add_change(const struct count_rows *rows, size_t index,
                              const struct counted *counted, const struct running_totals *now) {
    add_dense_later(now->pending,
                    (struct pending_sum){rows, index, now->counts[DENSE], counted->dense});
    if (__builtin_expect(counted->lacks_sparse, 0)) {
        add_sparse(rows, index, now->counts[SPARSE], 1);
        add_sparse(rows, index, counted->kept[SPARSE], -1);
    }
}

static inline void end_change(struct counted *counted, const struct running_totals *now,
                              struct row_shape shape) {
    counted->dense = now->counts[DENSE];
    if (__builtin_expect(counted->lacks_sparse, 0))
        __builtin_memcpy(counted->kept[SPARSE], now->counts[SPARSE],
                         shape.widths[SPARSE] * sizeof(int64_t));
    counted->lacks_sparse = !now->is_quiet;
}
