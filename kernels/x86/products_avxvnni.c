/* Products with AVX2 and AVX-VNNI, which Intel's desktop processors have in place of AVX-512. */
enum { SIGNED_BYTE_BIAS = 128, PARTIALS_ARE_LANES = 1, FEW_TOKENS = 4 };

#include "kernels/x86/products/avx2.h"

INLINE ints add_pairs(ints sum, shorts a, shorts b)
{
    return (ints)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

INLINE ints add_quads(struct format format, ints partial, words codes, ints inputs)
{
    (void)format;
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)partial, (__m256i)codes, (__m256i)inputs);
}

#include "kernels/simd/products/whole_lanes.h"

#include "kernels/x86/products/mxfp4_avx2.h"

const struct product_kernels avxvnni_products = {quantize, multiply_or_stream};
