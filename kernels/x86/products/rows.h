/* Finding a matrix's rows, and fetching them from memory before they are needed. */
#pragma once

#include "kernels/x86/products/base.h"

enum { LINE_BYTES = 64 };

/* The arguments of multiply(). */
struct task {
    struct matrix weights;
    const void *const *inputs;
    uint32_t token_count;
    float *output;
    size_t output_stride;
    void *scratch;
};

/* Past the end of the matrix its last row stands in, so that a kernel need not know how many rows are real. */
INLINE void find_rows(const struct matrix *weights, uint32_t first, unsigned count, const uint8_t **rows)
{
    for (unsigned r = 0; r < count; r++)
        rows[r] = (const uint8_t *)weights->data + MIN(first + r, weights->row_count - 1) * weights->row_bytes;
}

/* Kernels read many rows side by side, which no hardware prefetcher follows well. So while they work on some rows they
 * fetch the next in address order, a few lines at each step: a burst would stall the arithmetic. */
struct lookahead {
    const uint8_t *next, *end;
    size_t step_bytes;
};

/* To fetch up to `count` rows from `first`, in `step_count` steps. */
INLINE struct lookahead look_ahead(const struct matrix *weights, uint32_t first, uint32_t count, size_t step_count)
{
    const uint8_t *start = weights->data;
    if (first >= weights->row_count || step_count == 0)
        return (struct lookahead){start, start, 0};
    size_t bytes =
        (MIN(count, weights->row_count - first) - 1) * weights->row_bytes + type_bytes(weights->type, weights->width);
    start += first * weights->row_bytes;
    return (struct lookahead){start, start + bytes, align_up(divide_up(bytes, step_count), LINE_BYTES)};
}

INLINE void fetch_step(struct lookahead *ahead)
{
    if (ahead->next >= ahead->end)
        return;
    const uint8_t *goal = ahead->next + ahead->step_bytes;
    do {
        __builtin_prefetch(ahead->next, 0, 2);
        ahead->next += LINE_BYTES;
    } while (ahead->next < goal);
}
