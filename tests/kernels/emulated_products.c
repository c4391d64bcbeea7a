#include "tests/kernels/emulated_products.h"

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

#include "kernels/formulas.h"

/* What SIMDe 0.7.4 lacks or gets wrong: its fused multiply-add rounds twice, and two others upset the sanitizers. */
#define LANEWISE(result_type, lane_type, expression) \
    lane_type lanes[16];                             \
    for (int i = 0; i < 16; i++)                     \
        lanes[i] = (lane_type)(expression);          \
    result_type result;                              \
    memcpy(&result, lanes, sizeof result);           \
    return result

typedef uint16_t sixteen_halves __attribute__((vector_size(32)));
typedef int16_t paired_shorts __attribute__((vector_size(64)));
typedef int32_t sixteen_ints __attribute__((vector_size(64)));

static __m512 fused_lanes(__m512 a, __m512 b, __m512 c)
{
    LANEWISE(__m512, float, fmaf(a[i], b[i], c[i]));
}

static __m512 halves_to_floats(__m256i halves)
{
    LANEWISE(__m512, float, half_to_float(((sixteen_halves)halves)[i]));
}

static __m512i halves_to_ints(__m256i halves)
{
    LANEWISE(__m512i, int32_t, ((sixteen_halves)halves)[i]);
}

static __m256i ints_to_halves(__m512i values)
{
    LANEWISE(__m256i, uint16_t, ((sixteen_ints)values)[i]);
}

static __m512i floats_to_ints(__m512 values)
{
    LANEWISE(__m512i, int32_t, fabsf(values[i]) < 0x1p31f ? rintf(values[i]) : -0x1p31f);
}

static __m512i add_pair_products(__m512i sums, __m512i a, __m512i b)
{
    paired_shorts x = (paired_shorts)a, y = (paired_shorts)b;
    LANEWISE(__m512i, int32_t, ((sixteen_ints)sums)[i] + x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1]);
}

static uint32_t test_shorts(__m512i a, __m512i b)
{
    uint32_t mask = 0;
    for (int i = 0; i < 32; i++)
        mask |= (uint32_t)((((paired_shorts)a)[i] & ((paired_shorts)b)[i]) != 0) << i;
    return mask;
}

// NOLINTBEGIN(bugprone-reserved-identifier): these are the intrinsics' names
#undef _mm512_dpwssd_epi32
#define _mm512_dpwssd_epi32 add_pair_products
#undef _mm512_test_epi16_mask
#define _mm512_test_epi16_mask test_shorts
#undef _mm512_fmadd_ps
#define _mm512_fmadd_ps fused_lanes
#define _mm512_cvtph_ps halves_to_floats
#define _mm512_cvtepu16_epi32 halves_to_ints
#define _mm512_cvtepi32_epi16 ints_to_halves
#define _mm512_cvtps_epi32 floats_to_ints
// NOLINTEND(bugprone-reserved-identifier)

#define EMULATED_INTRINSICS
#define avx512_products emulated_avx512_products
#include "kernels/x86/products_avx512.c" // NOLINT(bugprone-suspicious-include)
