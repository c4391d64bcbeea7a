/* The vector layer for AVX2: what the compiler's operators on vectors cannot say. avx512.h has the same names. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

typedef __m256 floats;
typedef uint16_t shorts __attribute__((vector_size(sizeof(floats) / 2)));

/* A tile of attention keeps up to TILE_SUMS sums in registers, for up to TILE_QUERIES queries. */
enum { LANES = 8, TILE_SUMS = 12, TILE_QUERIES = 6 };

static inline floats splat(float value)
{
    return _mm256_set1_ps(value);
}

/* a · b + c, rounded once. */
static inline floats fused(floats a, floats b, floats c)
{
    return _mm256_fmadd_ps(a, b, c);
}

/* Both give `b` if either is NaN. */
static inline floats larger(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

static inline floats smaller(floats a, floats b)
{
    return _mm256_min_ps(a, b);
}

/* a < b ? yes : no */
static inline floats if_less(floats a, floats b, floats yes, floats no)
{
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

/* These two read at any address. */
static inline floats load_bfloats(const void *bfloats)
{
    return (floats)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(bfloats)), 16);
}

static inline floats load_halves(const void *halves)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(halves));
}

static inline void store_halves(uint16_t *halves, floats values)
{
    _mm_storeu_si128((void *)halves, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

/* Codes are int8. */
static inline floats load_codes(const uint8_t *codes)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)codes)));
}

static inline shorts load_codes_as_shorts(const uint8_t *codes)
{
    return (shorts)_mm_cvtepi8_epi16(_mm_loadl_epi64((const void *)codes));
}

/* Rounds to nearest, ties to even. The results must fit. */
static inline void store_codes(uint8_t *codes, floats values)
{
    __m256i wide = _mm256_cvtps_epi32(values);
    __m128i narrow = _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    _mm_storel_epi64((void *)codes, _mm_packs_epi16(narrow, narrow));
}

/* LANES / 2 values, each twice in a row. */
static inline floats load_doubled(const float *values)
{
    __m128 half = _mm_loadu_ps(values);
    return __builtin_shufflevector(half, half, 0, 0, 1, 1, 2, 2, 3, 3);
}

static inline floats swap_neighbours(floats values)
{
    return __builtin_shufflevector(values, values, 1, 0, 3, 2, 5, 4, 7, 6);
}

#include "kernels/x86/vectors/reductions.h"
