/* What the files of the CPU back end share. Every operation runs at once, and returns when it is done. */
#pragma once

#include <stdalign.h>

#include "kernels/cpu/isa.h"
#include "kernels/team.h"

enum {
    TILE_TOKEN_LIMIT = 256,
    GATE_FLOATS = 2 * PRODUCT_ROW_UNIT * TILE_TOKEN_LIMIT,
    PIECES_PER_THREAD = 64, /* at most, in one list of products */
    PARTIAL_BYTES_PER_THREAD = 1024 * 1024,
};

/* A thread's own memory. */
struct workspace {
    alignas(64) uint8_t scratch[KERNEL_SCRATCH_BYTES];
    float gates[GATE_FLOATS];
};

/* A place in a list of products, where one piece ends and the next begins. */
struct cut {
    size_t product;
    uint32_t unit;
};

struct cpu {
    struct backend backend;
    const struct product_kernels *products;
    const struct vector_kernels *vectors;
    struct team *team;
    unsigned thread_count;
    struct workspace *workspaces; /* one for each thread */
    struct cut *cuts;             /* PIECES_PER_THREAD for each thread, and one more */
    struct partial *partials;     /* PARTIAL_BYTES_PER_THREAD for each thread; NULL if there is but one */
};

static inline struct cpu *cpu_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct cpu, backend);
}

/* Does the items from `first` up to `end` of a job. */
typedef void range_task(const struct cpu *cpu, const void *job, size_t first, size_t end);

/* Shares out `item_count` items that each go through about `item_floats` values, unless that is too little work to be
 * worth handing over. */
void cpu_spread(const struct cpu *cpu, range_task *task, const void *job, size_t item_count, size_t item_floats);

/* The entries of `struct backend_ops`. */
void *cpu_allocate(struct backend *backend, size_t bytes);
void cpu_release(struct backend *backend, void *memory);
void cpu_norm(struct backend *backend, float *output, const float *input, const float *weights, uint32_t row_count,
              uint32_t width, float epsilon);
void cpu_quantize(struct backend *backend, const struct input *inputs, size_t count);
void cpu_multiply(struct backend *backend, const struct product *products, size_t count);
void cpu_multiply_transposed(struct backend *backend, const struct product *products, size_t count);
void cpu_copy_rows(struct backend *backend, const struct row_copy *copy);
void cpu_rotate(struct backend *backend, const struct rotation *rotation);
void cpu_attend(struct backend *backend, const struct attention *attention);
void cpu_recur(struct backend *backend, const struct recurrence *recurrence);
void cpu_store_entries(struct backend *backend, const struct storing *storing);
void cpu_choose_entries(struct backend *backend, const struct choosing *choosing);
void cpu_gather_entries(struct backend *backend, const struct gathering *gathering);
void cpu_convolve(struct backend *backend, const struct convolution *convolution);
void cpu_pool(struct backend *backend, const struct pooling *pooling);
void cpu_standardize(struct backend *backend, const struct standardizing *standardizing);
void cpu_weigh_streams(struct backend *backend, const struct stream_weighing *weighing);
void cpu_route(struct backend *backend, const struct router *router);
void cpu_mix(struct backend *backend, const struct mixture *mixture);
void cpu_add(struct backend *backend, float *sum, const float *addend, float scale, size_t count);
void cpu_activate(struct backend *backend, enum activation activation, float *values, const float *gates, size_t count);
void cpu_scale(struct backend *backend, float *values, float factor, size_t count);
void cpu_cap(struct backend *backend, float *values, float limit, size_t count);
