/* The part of a vector layer that is the same for AVX2 and AVX-512. */
#pragma once

#include "kernels/formulas.h"

/* join_lanes() */
static inline float join_sums(const floats sums[SUM_LANES / LANES])
{
    __m256 eights[2];
    memcpy(eights, sums, sizeof eights);
    __m256 eight = eights[0] + eights[1];
    __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

/* Of lanes that hold no NaN. */
static inline float largest_lane(floats values)
{
    __m256 eights[LANES / 8];
    memcpy(eights, &values, sizeof eights);
    __m256 eight = _mm256_max_ps(eights[0], eights[LANES / 8 - 1]);
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ps(two, _mm_movehdup_ps(two))[0];
}
