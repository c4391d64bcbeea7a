/* Products with dense matrices, page by page as the pager hands them out. */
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

/* Multiplies the first `row_count` rows of values in `input` by each matrix, quantizing them as those need. */
status project(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
               struct projections targets, struct error *error);

/* The same for one matrix while another request is under way. Does nothing, and returns false, unless it is pinned. */
bool project_pinned(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
                    struct projection target);
