/* Finding a matrix's rows, and fetching them from memory before they are needed. */
#pragma once

#include "kernels/simd/products/base.h"

enum { LINE_BYTES = 64 };

/* The arguments of multiply(). */
struct task {
    struct matrix weights;
    const void *const *inputs;
    uint32_t token_count;
    float *output;
    size_t output_stride;
    void *scratch;
    bool is_cached; /* the weights need no fetching */
};

typedef void kernel(const struct task *task);

/* Past the end of the matrix its last row stands in, so that a kernel need not know how many rows are real. */
INLINE void find_rows(const struct matrix *weights, uint32_t first, unsigned count, const uint8_t **rows)
{
    for (unsigned r = 0; r < count; r++)
        rows[r] = matrix_row(weights, MIN(first + r, weights->row_count - 1));
}

/* Kernels read many rows side by side, which no hardware prefetcher follows well. So while they work on some rows they
 * fetch the next in address order, a few lines at each step: a burst would stall the arithmetic. */
struct lookahead {
    const uint8_t *next, *end;
    unsigned step_bytes; /* a constant */
};

INLINE void fetch_line(const uint8_t *line)
{
    __builtin_prefetch(line, 0, 2); /* into the second-level cache: the first could not hold that much */
}

/* Nothing can hide the wait for a matrix's first rows, but it is shortest in address order. */
static void fetch_first_rows(const struct matrix *weights, uint32_t count)
{
    size_t bytes = type_bytes(weights->type, weights->width);
    for (uint32_t r = 0; r < MIN(count, weights->row_count); r++)
        for (size_t offset = 0; offset < bytes; offset += LINE_BYTES)
            fetch_line(matrix_row(weights, r) + offset);
}

/* To be called before working on `count` rows from `first`. */
INLINE struct lookahead look_ahead(const struct task *task, uint32_t first, uint32_t count, unsigned step_bytes)
{
    const struct matrix *weights = &task->weights;
    if (first == 0 && !task->is_cached)
        fetch_first_rows(weights, count);
    return (struct lookahead){matrix_row(weights, MIN(first + count, weights->row_count)),
                              matrix_row(weights, MIN(first + 2 * count, weights->row_count)), step_bytes};
}

INLINE void fetch_step(struct lookahead *ahead)
{
    if (ahead->next >= ahead->end)
        return;
    UNROLL
    for (unsigned offset = 0; offset < ahead->step_bytes; offset += LINE_BYTES)
        fetch_line(ahead->next + offset);
    ahead->next += ahead->step_bytes;
}
