/* What an instruction set provides: single-threaded routines that the CPU back end spreads over its team. Every set
 * gives the bits of kernels/ref. */
#pragma once

#include <stdalign.h>

#include "kernels/ops.h"

/* Each thread lends its routines this much memory, aligned to 64 bytes. */
enum { KERNEL_SCRATCH_BYTES = 512 * 1024 };

/* Products are fastest on a multiple of this many rows. */
enum { PRODUCT_ROW_UNIT = 32 };

struct product_kernels {
    /* Writes one row of a quantized form, in a layout that only multiply() of the same set reads. `row` is aligned to
     * 64 bytes and has input_row_bytes(). */
    void (*quantize)(enum input_form form, const float *values, uint32_t width, void *row);
    /* output[t · output_stride + r] = weights[r] · inputs[t], each input being a row in the form of the weights' type.
     */
    void (*multiply)(const struct matrix *weights, const void *const *inputs, uint32_t token_count, float *output,
                     size_t output_stride, void *scratch);
};

/* What a query gets from one block, or from several that were joined: the peak score, and the total of the weights and
 * the weighted sums of values under that peak. */
struct partial {
    float peak, total;
    alignas(64) float sums[]; /* head_size */
};

static inline size_t partial_bytes(uint32_t head_size)
{
    return sizeof(struct partial) + head_size * sizeof(float);
}

static inline struct partial *partial_at(struct partial *partials, uint32_t head_size, size_t index)
{
    return (void *)((uint8_t *)partials + index * partial_bytes(head_size));
}

/* One head of one row. */
struct query {
    const float *vector;
    float *output;
    uint32_t position;
    struct partial *partials; /* for attend_apart(), in place of `output` */
};

enum { QUERY_LIMIT = 64 };

/* Queries that see the same keys and values. */
struct query_group {
    const struct query *queries;
    uint32_t query_count; /* up to QUERY_LIMIT */
    uint8_t *const *blocks;
    size_t head_offset; /* of the KV head's part of a block, in bytes */
    uint32_t head_size;
    float score_scale;
    enum kv_type kv_type;
};

struct vector_kernels {
    void (*norm)(float *output, const float *input, const float *weights, uint32_t width, float epsilon);
    /* up[i] = swiglu(gate[i], up[i]) */
    void (*swiglu)(float *up, const float *gate, size_t count);
    /* sum[i] = fma(scale, addend[i], sum[i]) */
    void (*add)(float *sum, const float *addend, float scale, size_t count);
    void (*rotate)(float *head, const float *turns, uint32_t pair_count, enum rope_pairing pairing);
    /* Stores one position of one KV head, whose part of its block is at `head`. */
    void (*store)(enum kv_type type, void *head, uint32_t slot, const float *key, const float *value,
                  uint32_t head_size);
    void (*attend)(const struct query_group *group, void *scratch);
    /* The next two are attend() in steps, with the same bits. This one writes a partial for each block from `first` up
     * to `end` that a query sees, the first at the start of its `partials`. */
    void (*attend_apart)(const struct query_group *group, uint32_t first, uint32_t end, void *scratch);
    /* Joins to a partial the `count` that follow it, in order, and writes the output that it then stands for. Before a
     * query's first block, that partial has a peak of -INFINITY and is otherwise zero. */
    void (*join)(enum kv_type type, struct partial *joined, uint32_t count, uint32_t head_size, float *output);
};

extern const struct product_kernels ref_products, avx2_products, avxvnni_products, avx512_products, neon_products;
extern const struct vector_kernels ref_vectors, avx2_vectors, avx512_vectors, neon_vectors;
