/* Quantized input rows. Each block keeps its codes, their sums and its scale together, so one pointer reaches all. */
#pragma once

#include "kernels/simd/products/base.h"

/* The sums are of the first two codes of every quad, and of the other two. */
struct input_32 {
    int8_t codes[32];
    int16_t sums[2];
    float scale;
};

/* Sums are by groups of 16 and of 32, each at its paired_place(). */
struct input_256 {
    _Alignas(64) int8_t codes[256];
    int16_t sums_16[16], sums_32[8];
    float scale;
};

_Static_assert(sizeof(struct input_32) <= 32 * 3 / 2 && sizeof(struct input_256) <= 256 * 3 / 2,
               "a row must fit input_row_bytes()");

/* Four bytes widen most cheaply to the pairs of shorts (0, 2) and (1, 3), so sums are kept in that order. */
INLINE unsigned paired_place(unsigned group)
{
    return group / 4 * 4 + group % 2 * 2 + group / 2 % 2;
}

INLINE struct input_scale scale_of_block(const float *values, unsigned count)
{
    ints peaks = {0};
    UNROLL
    for (unsigned i = 0; i < count; i += LANES)
        peaks = larger(peaks, (ints)load_floats(TYPE_F32, values + i) & INT32_MAX);
    return input_scale((uint32_t)largest_lane(peaks));
}

static void quantize_32(const float *values, struct input_32 *block)
{
    struct input_scale rule = scale_of_block(values, 32);
    block->scale = rule.scale;
    typedef int16_t pairs __attribute__((vector_size(16)));
    pairs sums = {0};
    UNROLL
    for (size_t first = 0; first < 32; first += SUM_LANES) {
        pairs codes;
        round_to_bytes(values + first, rule.inverse, (int8_t *)&codes);
        memcpy(block->codes + first, &codes, sizeof codes);
        sums += (codes >> 8) + (((codes & 0xff) ^ 0x80) - 0x80);
    }
    sums += __builtin_shufflevector(sums, sums, 4, 5, 6, 7, 0, 1, 2, 3);
    sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1, 6, 7, 4, 5);
    memcpy(block->sums, &sums, sizeof block->sums);
}

static void quantize_256(const float *values, struct input_256 *block)
{
    struct input_scale rule = scale_of_block(values, 256);
    block->scale = rule.scale;
    for (unsigned g = 0; g < 8; g++) {
        int32_t first = round_to_bytes(values + 32 * g, rule.inverse, block->codes + 32 * g);
        int32_t second = round_to_bytes(values + 32 * g + 16, rule.inverse, block->codes + 32 * g + 16);
        block->sums_16[paired_place(2 * g)] = (int16_t)first;
        block->sums_16[paired_place(2 * g + 1)] = (int16_t)second;
        block->sums_32[paired_place(g)] = (int16_t)(first + second);
    }
}

static void quantize(enum input_form form, const float *values, uint32_t width, void *row)
{
    if (form == FORM_Q32)
        for (size_t b = 0; b < width / 32; b++)
            quantize_32(values + 32 * b, (struct input_32 *)row + b);
    else
        for (size_t b = 0; b < width / 256; b++)
            quantize_256(values + 256 * b, (struct input_256 *)row + b);
}
