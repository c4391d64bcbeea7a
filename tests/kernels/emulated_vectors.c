#include "tests/kernels/emulated_vectors.h"

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/cmp.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/slli.h>

#include "kernels/formulas.h"

/* SIMDe 0.7.4 cannot convert sixteen halves or integers, and its multiply-add rounds twice. */
typedef uint16_t half_lanes __attribute__((vector_size(32)));
typedef int8_t code_lanes __attribute__((vector_size(16)));
typedef int32_t whole_lanes __attribute__((vector_size(64)));

static __m512 multiply_add(__m512 a, __m512 b, __m512 sums)
{
    for (int i = 0; i < 16; i++)
        sums[i] = fmaf(a[i], b[i], sums[i]);
    return sums;
}

static __m512 widen(__m256i halves)
{
    __m512 values = {0};
    for (int i = 0; i < 16; i++)
        values[i] = half_to_float(((half_lanes)halves)[i]);
    return values;
}

static __m256i narrow(__m512 values)
{
    half_lanes halves = {0};
    for (int i = 0; i < 16; i++)
        halves[i] = float_to_half(values[i]);
    return (__m256i)halves;
}

static whole_lanes round_lanes(__m512 values)
{
    whole_lanes rounded = {0};
    for (int i = 0; i < 16; i++)
        rounded[i] = (int32_t)rintf(values[i]);
    return rounded;
}

#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtps_epi32
#undef _mm512_fmadd_ps
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
// NOLINTBEGIN(bugprone-reserved-identifier)
#define _mm512_fmadd_ps multiply_add
#define _mm512_cvtph_ps widen
#define _mm512_cvtps_ph(values, rounding) narrow(values)
#define _mm512_cvtepi8_epi32(codes) __builtin_convertvector((code_lanes)(codes), whole_lanes)
#define _mm512_cvtepu16_epi32(halves) ((__m512i) __builtin_convertvector((half_lanes)(halves), whole_lanes))
#define _mm512_cvtepi32_epi8(wholes) ((__m128i) __builtin_convertvector(wholes, code_lanes))
#define _mm512_cvtepi32_ps(wholes) __builtin_convertvector(wholes, __m512)
#define _mm512_cvtps_epi32 round_lanes
// NOLINTEND(bugprone-reserved-identifier)

#define EMULATED_INTRINSICS
#define avx512_vectors emulated_avx512_vectors
#include "kernels/x86/vectors_avx512.c" // NOLINT(bugprone-suspicious-include)
