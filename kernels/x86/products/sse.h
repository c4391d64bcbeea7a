/* The last steps of reductions, which every x86 set takes in 128 bits. */
#pragma once

#include "kernels/simd/products/base.h"

INLINE float join_eight(__m256 lanes)
{
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

INLINE int32_t largest_of_eight(__m256i lanes)
{
    __m128i four = _mm_max_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    __m128i two = _mm_max_epi32(four, _mm_unpackhi_epi64(four, four));
    return _mm_cvtsi128_si32(_mm_max_epi32(two, _mm_srli_epi64(two, 32)));
}

/* Returns the sum of the codes. */
INLINE int32_t store_codes(int8_t *codes, __m128i bytes)
{
    _mm_storeu_si128((void *)codes, bytes);
    __m128i sums = _mm_sad_epu8(_mm_xor_si128(bytes, _mm_set1_epi8(INT8_MIN)), _mm_setzero_si128());
    return _mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums))) + 16 * INT8_MIN;
}

INLINE __m128i load_piece(const uint8_t *bytes)
{
    return _mm_loadu_si128((const void *)bytes);
}

/* Lane r of a set's vector comes from row r: two of its four-lane parts are rows[0] and rows[4]. */
INLINE __m256i load_two_pieces(const uint8_t *const *rows, size_t offset)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_piece(rows[0] + offset)), load_piece(rows[4] + offset),
                                   1);
}
