/* The layout of a quantized row of activations: an int8 code for each value, an int16 sum of the codes for each group,
 * then a float scale for each block. Blocks of 256 then have their sums again, in a form that tensor cores take: 16
 * bytes with the LOW_SUM_BITS of each, and 16 with the signed rest. Offsets are in bytes. */
#pragma once

#include "kernels/cuda/card.cuh"

constexpr unsigned LOW_SUM_BITS = 7;

DEVICE uint32_t input_sums_offset(uint32_t width)
{
    return width;
}

DEVICE uint32_t input_scales_offset(uint32_t width)
{
    return width + width / GROUP_WEIGHTS * sizeof(int16_t);
}

DEVICE uint32_t input_split_sums_offset(uint32_t width)
{
    return width + width / 4;
}

/* input_row_bytes(), which device code cannot call. */
DEVICE uint8_t *input_row(const input &input, input_form form, uint32_t row)
{
    size_t row_bytes = form == FORM_F32 ? input.width * sizeof(float) : (input.width + input.width / 2 + 63) / 64 * 64;
    return (uint8_t *)input.rows[form] + row * row_bytes;
}

/* The input of one of a product's tokens. Those beyond the last repeat it. */
DEVICE const uint8_t *picked_row(const product &product, input_form form, uint32_t token)
{
    token = min(token, product.token_count - 1);
    return input_row(product.input, form, product.picks ? product.picks[token] : token);
}
