/* What an instruction set provides: single-threaded routines that the CPU back end spreads over its team. Every set
 * gives the bits of kernels/ref. */
#pragma once

#include "kernels/cpu/product_kernels.h"
#include "kernels/cpu/queries.h"
#include "kernels/cpu/strips.h"

enum { TRANSPOSED_TOKEN_LIMIT = 64 };

struct vector_kernels {
    /* These five are those of `struct backend_ops`, and norm() takes one row. */
    void (*norm)(float *output, const float *input, const float *weights, uint32_t width, float epsilon);
    void (*activate)(enum activation activation, float *values, const float *gates, size_t count);
    void (*add)(float *sum, const float *addend, float scale, size_t count);
    void (*scale)(float *values, float factor, size_t count);
    void (*cap)(float *values, float limit, size_t count);
    void (*rotate)(float *head, const float *turns, uint32_t pair_count, enum rope_pairing pairing);
    /* For up to TRANSPOSED_TOKEN_LIMIT tokens. */
    void (*multiply_transposed)(const struct matrix *weights, const float *const *inputs, uint32_t token_count,
                                float *output, size_t output_stride, void *scratch);

    /* Stores one position of one KV head, whose part of its block is at `head`. A latent head's `value` is NULL. */
    void (*store)(enum kv_type type, void *head, uint32_t slot, const float *key, const float *value,
                  uint32_t head_size);
    void (*store_entry)(enum kv_type type, struct entry entry, const float *vector, uint32_t size);
    /* Scores, for one row, all entries in the blocks from `first` up to `end`. */
    void (*score_entries)(const struct choosing *choosing, uint32_t row, uint32_t first, uint32_t end, void *scratch);
    void (*attend)(const struct query_group *group, void *scratch);
    /* The next two are attend() in steps, with the same bits. This one writes a partial for each block from `first` up
     * to `end` that a query sees; the place for `first` is the start of its `partials`. */
    void (*attend_apart)(const struct query_group *group, uint32_t first, uint32_t end, void *scratch);
    /* Joins `count` partials to one, in order, and writes the output that it then stands for. */
    void (*join)(enum kv_type type, struct partial *joined, struct partial *partials, uint32_t count,
                 uint32_t value_size, float *output);

    /* These two take the channels from `first` up to `end`, which are multiples of CHANNEL_UNIT, through all rows. */
    void (*convolve_channels)(const struct convolution *convolution, size_t first, size_t end);
    void (*pool_channels)(const struct pooling *pooling, size_t first, size_t end);

    /* Fills delta_convolved() of one head: the convolution, SiLU and, but for values, L2. For keys that decay by
     * channel it also fills delta_retentions() and delta_faded_keys(). */
    void (*convolve)(const struct recurrence *recurrence, uint32_t head);
    /* Takes the strips from `first` up to `end` through all rows, once all heads are convolved. */
    void (*recur)(const struct recurrence *recurrence, uint32_t first, uint32_t end, void *scratch);
};

extern const struct vector_kernels ref_vectors, avx2_vectors, avx512_vectors, neon_vectors;
