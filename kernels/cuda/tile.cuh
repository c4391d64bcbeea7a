/* A thread block's share of a product: some rows of one matrix, for some tokens. Rows and tokens beyond the product's
 * edge repeat its last one and are not written, so that whole warps always run together. */
#pragma once

#include "kernels/cuda/inputs.cuh"
#include "kernels/cuda/weights.cuh"

struct tile {
    const struct product &product;
    struct matrix matrix; /* the product's gate or its weights */
    bool activates;       /* the output holds the gate's results */
    uint32_t first_row, first_token;
};

DEVICE const uint8_t *weight_row(const tile &tile, uint32_t row)
{
    row = min(tile.first_row + row, tile.matrix.row_count - 1);
    return (const uint8_t *)tile.matrix.data + row * tile.matrix.row_bytes;
}

DEVICE const uint8_t *token_row(const tile &tile, input_form form, uint32_t token)
{
    const product &product = tile.product;
    token = min(tile.first_token + token, product.token_count - 1);
    return input_row(product.input, form, product.picks ? product.picks[token] : token);
}

DEVICE bool has_token(const tile &tile, uint32_t token)
{
    return tile.first_token + token < tile.product.token_count;
}

DEVICE void write_result(const tile &tile, uint32_t row, uint32_t token, float value)
{
    if (tile.first_row + row >= tile.matrix.row_count || !has_token(tile, token))
        return;
    float *output = tile.product.output + (tile.first_token + token) * tile.product.output_stride;
    output += tile.first_row + row;
    *output = tile.activates ? swiglu(*output, value) : value;
}

/* Float weights: 16 neighbouring threads, one for each partial sum, compute ROWS rows from `row` for TOKENS tokens from
 * `token`. They have the loads of STEPS steps in flight. */
template <weight_type TYPE, unsigned ROWS, unsigned TOKENS, unsigned STEPS>
DEVICE void multiply_floats(const tile &tile, uint32_t row, uint32_t token)
{
    static_assert(ROWS <= SUM_LANES, "a thread writes one row");
    unsigned lane = threadIdx.x % SUM_LANES;
    const uint8_t *rows[ROWS];
    const float *inputs[TOKENS];
    for (unsigned r = 0; r < ROWS; r++)
        rows[r] = weight_row(tile, row + r);
    for (unsigned t = 0; t < TOKENS; t++)
        inputs[t] = (const float *)token_row(tile, FORM_F32, token + t);

    float sums[ROWS][TOKENS] = {};
#pragma unroll STEPS
    for (int column = lane; column < (int)tile.matrix.width; column += SUM_LANES)
        for (unsigned r = 0; r < ROWS; r++)
            for (unsigned t = 0; t < TOKENS; t++)
                sums[r][t] = fmaf(read_float<TYPE>(rows[r], column), __ldg(inputs[t] + column), sums[r][t]);

#pragma unroll
    for (unsigned t = 0; t < TOKENS; t++) {
        float own = 0;
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++) {
            float sum = join_threads(sums[r][t]);
            own = lane == r ? sum : own;
        }
        if (lane < ROWS)
            write_result(tile, row + lane, token + t, own);
    }
}
