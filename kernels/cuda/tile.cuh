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
