/* What streamed_mxfp4.h asks of the sets with 256-bit vectors. Two blocks share a vector. */
#pragma once

#define MXFP4_TARGET
#define MXFP4_CAN_STREAM true

#include "kernels/x86/products/streamed_mxfp4.h"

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
