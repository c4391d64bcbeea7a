/* One token through Q4_K: most of what decoding does, and bound by memory. Reading rows side by side costs a sixth of
 * the bandwidth, so here the codes are read in address order, and each lane ends up with one of LANES consecutive
 * blocks. The bits are those of the general loops.
 *
 * Before including this, a set supplies
 *
 *   quads_of_half_block(nibbles, inputs)  the products of 128 weights, as shorts
 *   scales_of_half_block(four_scales)     the scale for each of those shorts
 *   fold(level, first, second)            halves the width of two vectors' partial sums, and interleaves them, so that
 *                                         all the levels turn vector k into lane k */
#pragma once

#include "kernels/simd/products/products.h"

enum { STREAM_AHEAD_BYTES = 8192, STREAM_BLOCK_LIMIT = 256, SUM_PAIRS = 4, FOLD_LEVELS = LANES == 16 ? 4 : 3 };

struct stream {
    /* The input's pairs of sums for each block, going round again so that any LANES in a row are one load. */
    int32_t sums[SUM_PAIRS][STREAM_BLOCK_LIMIT + LANES];
    float terms[LANES * STREAM_BLOCK_LIMIT]; /* of LANES rows */
};

/* The terms of chain_block() for LANES blocks at `data`, the first of which meets input block `b`. */
INLINE floats stream_terms(struct format format, const uint8_t *data, const struct input_256 *input, size_t b,
                           size_t block_count, const struct stream *stream)
{
    shorts quads[LANES][2];
    for (size_t k = 0, i = b; k < LANES; k++, i = i + 1 == block_count ? 0 : i + 1) {
        const uint8_t *block = data + k * format.block_bytes;
        UNROLL
        for (size_t offset = 0; offset < format.block_bytes; offset += LINE_BYTES)
            fetch_line(block + STREAM_AHEAD_BYTES + offset);
        quads[k][0] = quads_of_half_block(block + Q4_K_NIBBLES, input[i].codes);
        quads[k][1] = quads_of_half_block(block + Q4_K_NIBBLES + 64, input[i].codes + 128);
    }

    /* Only now the scales, as reading ahead for them would confuse the hardware's prefetcher. */
    const uint8_t *blocks[LANES];
    UNROLL
    for (size_t k = 0; k < LANES; k++)
        blocks[k] = data + k * format.block_bytes;
    words header[PIECE_WORDS];
    transpose_piece(blocks, 0, header);
    struct block block = {.words = header, .body_bytes = PIECE_BYTES};
    struct factors factors = {0};
    unpack_header(format, Q4_K_header(block, 0), 0, &factors);
    unpack_header(format, Q4_K_header(block, 1), 1, &factors);
    words scales[2] = {of_six_bit_pairs(block, 0, 0), of_six_bit_pairs(block, 1, 0)};
    __asm__("" : "+m"(scales)); /* spreading a word costs nothing from memory, and a shuffle from a register */

    ints min_sum = {0}, sums[LANES];
    UNROLL
    for (size_t pair = 0; pair < SUM_PAIRS; pair++)
        min_sum = add_pairs(min_sum, factors.sum_factors[pair], (shorts)load_floats(TYPE_F32, &stream->sums[pair][b]));
    UNROLL
    for (size_t k = 0; k < LANES; k++) {
        sums[k] = add_pairs((ints){0}, quads[k][0], scales_of_half_block((const uint32_t *)&scales[0] + k));
        sums[k] = add_pairs(sums[k], quads[k][1], scales_of_half_block((const uint32_t *)&scales[1] + k));
    }
    UNROLL
    for (unsigned level = 0; level < FOLD_LEVELS; level++) {
        UNROLL
        for (size_t k = 0; k < (size_t)LANES / 2 >> level; k++)
            sums[k] = fold(level, sums[2 * k], sums[2 * k + 1]);
    }
    return fused(factors.negative_dmin, __builtin_convertvector(min_sum, floats),
                 factors.d * __builtin_convertvector(sums[0], floats));
}

/* Returns how many rows it did: none unless they have no gaps between them, and never the last few. */
static uint32_t stream_Q4_K(const struct matrix *weights, const struct input_256 *input, float *output,
                            struct stream *stream)
{
    struct format format = FORMAT_OF(Q4_K, 256, 144);
    size_t block_count = weights->width / format.block_weights;
    if (block_count == 0 || block_count > STREAM_BLOCK_LIMIT || weights->row_bytes != block_count * format.block_bytes)
        return 0;
    for (size_t i = 0, b = 0; i < block_count + LANES; i++, b = b + 1 == block_count ? 0 : b + 1)
        for (size_t pair = 0; pair < SUM_PAIRS; pair++)
            memcpy(&stream->sums[pair][i], &input[b].sums_32[2 * pair], sizeof(int32_t));

    const uint8_t *data = weights->data;
    uint32_t row = 0;
    for (size_t b = 0, stride = LANES % block_count; row + LANES <= weights->row_count; row += LANES) {
        for (size_t step = 0; step < block_count; step++, data += LANES * format.block_bytes) {
            floats terms = stream_terms(format, data, input, b, block_count, stream);
            memcpy(stream->terms + step * LANES, &terms, sizeof terms);
            b = b + stride < block_count ? b + stride : b + stride - block_count;
        }
        for (size_t r = 0; r < LANES; r++) {
            float total = 0;
            for (size_t i = 0; i < block_count; i++)
                total = fmaf(input[i].scale, stream->terms[r * block_count + i], total);
            output[row + r] = total;
        }
    }
    return row;
}
