/* The vector layer for AVX-512; avx2.h says what each name means. Tests may put SIMDe in place of the intrinsics. */
#pragma once

#include <stdint.h>

#ifndef EMULATED_INTRINSICS
#include <immintrin.h>
#endif

typedef __m512 floats;
typedef uint16_t shorts __attribute__((vector_size(sizeof(floats) / 2)));

enum { LANES = 16, TILE_SUMS = 24, TILE_QUERIES = 8 };

static inline floats splat(float value)
{
    return _mm512_set1_ps(value);
}

static inline floats fused(floats a, floats b, floats c)
{
    return _mm512_fmadd_ps(a, b, c);
}

static inline floats larger(floats a, floats b)
{
    return _mm512_max_ps(a, b);
}

static inline floats smaller(floats a, floats b)
{
    return _mm512_min_ps(a, b);
}

static inline floats if_less(floats a, floats b, floats yes, floats no)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

static inline floats load_bfloats(const void *bfloats)
{
    return (floats)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(bfloats)), 16);
}

static inline floats load_halves(const void *halves)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

static inline void store_halves(uint16_t *halves, floats values)
{
    _mm256_storeu_si256((void *)halves, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

static inline floats load_codes(const uint8_t *codes)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)codes)));
}

static inline shorts load_codes_as_shorts(const uint8_t *codes)
{
    return (shorts)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)codes));
}

static inline void store_codes(uint8_t *codes, floats values)
{
    _mm_storeu_si128((void *)codes, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(values)));
}

static inline floats load_doubled(const float *values)
{
    __m256 half = _mm256_loadu_ps(values);
    return __builtin_shufflevector(half, half, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
}

static inline floats swap_neighbours(floats values)
{
    return __builtin_shufflevector(values, values, 1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14);
}

#include "kernels/x86/vectors/reductions.h"
