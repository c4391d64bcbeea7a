/* A thread block's share of a product: some rows of one matrix, for some tokens. Rows and tokens beyond the product's
 * edge repeat its last one, so that whole warps always run together. */
#pragma once

#include "kernels/cuda/inputs.cuh"
#include "kernels/cuda/weights.cuh"

struct tile {
    const struct product &product;
    struct matrix matrix; /* the product's gate or its weights */
    float *results;       /* [token][row], in shared memory */
    uint32_t row_count, first_row, first_token;
};

DEVICE stored_row weight_row(const tile &tile, uint32_t row)
{
    return row_of(tile.matrix, min(tile.first_row + row, tile.matrix.row_count - 1));
}

DEVICE const uint8_t *token_row(const tile &tile, input_form form, uint32_t token)
{
    return picked_row(tile.product, form, tile.first_token + token);
}

DEVICE bool has_token(const tile &tile, uint32_t token)
{
    return tile.first_token + token < tile.product.token_count;
}

DEVICE void put_result(const tile &tile, uint32_t row, uint32_t token, float value)
{
    tile.results[token * tile.row_count + row] = value;
}

/* Float weights: 16 neighbouring threads, one for each partial sum, compute ROWS rows from `row` for TOKENS tokens from
 * `token`. They have the loads of STEPS steps in flight. */
template <typename Reader, unsigned ROWS, unsigned TOKENS, unsigned STEPS>
DEVICE void multiply_floats(const tile &tile, uint32_t row, uint32_t token)
{
    static_assert(ROWS <= SUM_LANES, "a thread puts one row");
    unsigned lane = threadIdx.x % SUM_LANES;
    stored_row rows[ROWS];
    const float *inputs[TOKENS];
    for (unsigned r = 0; r < ROWS; r++)
        rows[r] = weight_row(tile, row + r);
    for (unsigned t = 0; t < TOKENS; t++)
        inputs[t] = (const float *)token_row(tile, FORM_F32, token + t);

    float sums[ROWS][TOKENS] = {};
#pragma unroll STEPS
    for (int column = lane; column < (int)tile.matrix.width; column += SUM_LANES)
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++) {
            float weight = Reader::read_float(tile.matrix, rows[r], column);
            for (unsigned t = 0; t < TOKENS; t++)
                sums[r][t] = fmaf(weight, __ldg(inputs[t] + column), sums[r][t]);
        }

#pragma unroll
    for (unsigned t = 0; t < TOKENS; t++) {
        float own = 0;
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++) {
            float sum = join_threads(sums[r][t]);
            own = lane == r ? sum : own;
        }
        if (lane < ROWS)
            put_result(tile, row + lane, token + t, own);
    }
}
