/* Products with dense matrices, page by page as the pager hands them out. Where a card lacks pages, the CPU may
 * compute on them meanwhile. */
#pragma once

#include "engine/pass.h"

struct projection {
    enum role role;
    float *output; /* [row][the matrix's rows] */
};

struct projections {
    const struct projection *items;
    size_t count;
};

/* TO({ROLE_KEY, keys}, {ROLE_VALUE, values}) */
#define TO(...) \
    ((struct projections){(struct projection[]){__VA_ARGS__}, COUNT_OF(((struct projection[]){__VA_ARGS__}))})

/* Multiplies the first `row_count` rows of values in `input` by each matrix that the layer has, quantizing them as
 * those need, and applies any gate and bias. */
typedef status projector(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
                         struct projections targets, struct error *error);

projector project;

/* The same while another request is under way, for matrices that are pinned. It does not fail. */
projector project_pinned;
bool is_pinned(const struct pass *pass, uint32_t layer, enum role role);

/* A matrix of several groups is projected alone, from such an input: all rows' first shares of `width`, then their
 * second, and so on. */
struct input in_groups(struct pass *pass, const float *rows, struct input room, uint32_t width, uint32_t group_count);

/* The same rows of each head's part of a matrix. */
struct head_projection {
    enum role role;
    uint32_t first_row, row_count;
    bool transposed;
    float *output; /* [row][head][output_size], of which the products fill the start */
    uint32_t output_size;
};

/* `input` has a row for each head of each of the pass's rows. */
status project_heads(struct pass *pass, uint32_t layer, const struct input *input, const struct head_projection *target,
                     struct error *error);

static inline void copy_rows(struct pass *pass, float *to, uint32_t to_stride, const float *from, uint32_t from_stride,
                             uint32_t row_count, uint32_t width)
{
    pass->backend->ops->copy_rows(pass->backend,
                                  &(struct row_copy){to, to_stride, from, from_stride, row_count, width});
}
