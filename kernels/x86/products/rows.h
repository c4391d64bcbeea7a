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
            fetch_line((const uint8_t *)weights->data + r * weights->row_bytes + offset);
}

/* To be called before working on `count` rows from `first`. */
INLINE struct lookahead look_ahead(const struct matrix *weights, uint32_t first, uint32_t count, unsigned step_bytes)
{
    if (first == 0)
        fetch_first_rows(weights, count);
    const uint8_t *data = weights->data;
    return (struct lookahead){data + MIN(first + count, weights->row_count) * weights->row_bytes,
                              data + MIN(first + 2 * count, weights->row_count) * weights->row_bytes, step_bytes};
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
