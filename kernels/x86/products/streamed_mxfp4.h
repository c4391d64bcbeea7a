/* One token through MXFP4 with 256-bit vectors. Turning rows into lanes costs more here than the products do, as a
 * block has 17 bytes. So blocks are read in address order, two to a vector, and only their sums are turned. */
#pragma once

#include "kernels/x86/products/streamed_q4_k.h"

enum { MXFP4_BYTES = 17, MXFP4_BLOCK_LIMIT = 1024, MXFP4_ROWS = 2 * LANES };

struct mxfp4_stream {
    /* The input's blocks, going round again so that any LANES in a row follow each other. */
    int8_t halves[2][MXFP4_BLOCK_LIMIT + LANES][16];
    int16_t cancellers[MXFP4_BLOCK_LIMIT + LANES][2];
    float terms[MXFP4_ROWS * MXFP4_BLOCK_LIMIT + PIECE_WORDS];
};

_Static_assert(sizeof(struct mxfp4_stream) <= KERNEL_SCRATCH_BYTES, "a stream must fit the scratch");

INLINE __m256i load_vector(const void *address)
{
    return _mm256_loadu_si256(address);
}

/* Of two blocks, the first of which meets input block `b`. */
INLINE __m256i mxfp4_products(const uint8_t *data, const struct mxfp4_stream *stream, size_t b)
{
    words codes =
        (words)_mm256_set_m128i(load_piece(data + MXFP4_BYTES + MXFP4_NIBBLES), load_piece(data + MXFP4_NIBBLES));
    __m256i sums[2];
    UNROLL
    for (unsigned half = 0; half < 2; half++)
        sums[half] = _mm256_maddubs_epi16((__m256i)leveled(MXFP4_format, LEVELS(E2M1_LEVELS), codes, half),
                                          load_vector(stream->halves[half][b]));
    return _mm256_add_epi16(sums[0], sums[1]);
}

/* The terms of chain_block() for LANES blocks. */
INLINE floats mxfp4_terms(const uint8_t *data, const struct mxfp4_stream *stream, size_t b)
{
    const __m256i in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7); /* from even blocks, then odd ones */
    __m256i pairs[4];
    UNROLL
    for (size_t k = 0; k < 4; k++)
        pairs[k] = mxfp4_products(data + 2 * k * MXFP4_BYTES, stream, b + 2 * k);
    __m256i sums = fold_shorts(fold_shorts(pairs[0], pairs[1]), fold_shorts(pairs[2], pairs[3]));
    /* Biased sums may have wrapped around; the true ones fit. */
    sums = _mm256_add_epi16(_mm256_permutevar8x32_epi32(sums, in_order), load_vector(stream->cancellers[b]));

    /* Block k's exponent is byte k of the k-th 16 bytes. */
    __m256i exponents = _mm256_blend_epi16(load_vector(data), load_vector(data + 32), 2);
    exponents = _mm256_blend_epi16(_mm256_blend_epi16(exponents, load_vector(data + 64), 4), load_vector(data + 96), 8);
    words spread = shuffle_bytes((words)exponents, (words){0, 2, 4, 6, 1, 3, 5, 7});
    floats d = halves_of_e8m0((words)_mm256_permutevar8x32_epi32((__m256i)spread, in_order));
    return d * _mm256_cvtepi32_ps(_mm256_madd_epi16(sums, _mm256_set1_epi16(1)));
}

/* Chains the terms of MXFP4_ROWS rows, a row to a lane. */
INLINE void chain_terms(const float *terms, const struct input_32 *input, size_t block_count, float *output)
{
    const uint8_t *rows[MXFP4_ROWS];
    for (size_t r = 0; r < MXFP4_ROWS; r++)
        rows[r] = (const uint8_t *)(terms + r * block_count);
    floats totals[2] = {0};
    for (size_t b = 0; b < block_count; b += PIECE_WORDS) {
        UNROLL
        for (size_t v = 0; v < 2; v++) {
            words piece[PIECE_WORDS];
            transpose_piece(rows + v * LANES, b * sizeof(float), piece);
            UNROLL
            for (size_t i = 0; i < PIECE_WORDS; i++)
                if (b + i < block_count)
                    totals[v] = fused(spread_float(input[b + i].scale), (floats)piece[i], totals[v]);
        }
    }
    memcpy(output, totals, sizeof totals);
}

/* Returns how many rows it did, as stream_Q4_K() does. */
static uint32_t stream_MXFP4(const struct matrix *weights, const struct input_32 *input, float *output,
                             struct mxfp4_stream *stream)
{
    size_t block_count = weights->width / 32;
    if (block_count == 0 || block_count > MXFP4_BLOCK_LIMIT || weights->row_bytes != block_count * MXFP4_BYTES)
        return 0;
    for (size_t i = 0, b = 0; i < block_count + LANES; i++, b = b + 1 == block_count ? 0 : b + 1)
        for (size_t half = 0; half < 2; half++) {
            memcpy(stream->halves[half][i], input[b].codes + 16 * half, 16);
            stream->cancellers[i][half] = (int16_t)(-(int)MXFP4_format.bias * input[b].sums[half]);
        }

    const uint8_t *data = weights->data;
    uint32_t row = 0;
    for (size_t b = 0, stride = LANES % block_count; row + MXFP4_ROWS <= weights->row_count; row += MXFP4_ROWS) {
        for (size_t done = 0; done < MXFP4_ROWS * block_count; done += LANES, data += (size_t)LANES * MXFP4_BYTES) {
            UNROLL
            for (size_t offset = 0; offset < (size_t)LANES * MXFP4_BYTES; offset += LINE_BYTES)
                fetch_line(data + STREAM_AHEAD_BYTES + offset);
            floats terms = mxfp4_terms(data, stream, b);
            memcpy(stream->terms + done, &terms, sizeof terms);
            b = b + stride < block_count ? b + stride : b + stride - block_count;
        }
        chain_terms(stream->terms, input, block_count, output + row);
    }
    return row;
}

static void multiply_or_stream_either(const struct matrix *weights, const void *const *inputs, uint32_t token_count,
                                      float *output, size_t output_stride, void *scratch)
{
    uint32_t done =
        weights->type == TYPE_MXFP4 && token_count == 1 ? stream_MXFP4(weights, inputs[0], output, scratch) : 0;
    struct matrix rest = matrix_rows(*weights, done, weights->row_count - done);
    multiply_or_stream(&rest, inputs, token_count, output + done, output_stride, scratch);
}
