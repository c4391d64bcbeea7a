/* Products with AVX2, FMA and F16C. Partial sums are pairs of shorts, where the codes are narrow enough. */
enum { SIGNED_BYTE_BIAS = 0, PARTIALS_ARE_LANES = 0, FEW_TOKENS = 3 };

#include "kernels/x86/products/avx2.h"

/* Each quad adds two products to a short. One that starts by cancelling the bias may wrap around on its way, as long as
 * the true sum fits. Signed bytes are summed in whole lanes. */
INLINE unsigned partial_quads(struct format format)
{
    if (format.code_limit == SIGNED_BYTES)
        return UINT32_MAX;
    unsigned largest = format.bias && !format.group_weights ? format.bias : format.code_limit;
    return 1u << (31 - __builtin_clz(INT16_MAX / (2 * 127 * largest)));
}

INLINE ints add_pairs(ints sum, shorts a, shorts b)
{
    return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

INLINE ints add_quads(struct format format, ints partial, words codes, ints inputs)
{
    if (format.code_limit == SIGNED_BYTES) {
        __m256i signed_inputs = _mm256_sign_epi8((__m256i)inputs, (__m256i)codes);
        shorts pairs = (shorts)_mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)codes), signed_inputs);
        partial = add_pairs(partial, pairs, (shorts)_mm256_set1_epi16(1));
    } else {
        partial = (ints)_mm256_add_epi16((__m256i)partial, _mm256_maddubs_epi16((__m256i)codes, (__m256i)inputs));
    }
#ifdef __clang__ /* or it puts off the additions, and spills the products; gcc has flags for this */
    __asm__("" : "+x"(partial));
#endif
    return partial;
}

INLINE ints add_partial(struct format format, ints sum, ints partial)
{
    return format.code_limit == SIGNED_BYTES ? sum + partial
                                             : add_pairs(sum, (shorts)partial, (shorts)_mm256_set1_epi16(1));
}

INLINE ints add_scaled_partial(struct format format, ints sum, ints partial, ints scale)
{
    return format.code_limit == SIGNED_BYTES ? sum + partial * scale : add_pairs(sum, (shorts)partial, (shorts)scale);
}

INLINE ints scale_from(struct format format, shorts pairs, unsigned which)
{
    words own_short = (words){EACH_PIECE(0, 4, 8, 12)} * EACH_BYTE + (which ? 0x03020302 : 0x01000100);
    ints twice = (ints)shuffle_bytes((words)pairs, own_short);
    return format.code_limit == SIGNED_BYTES ? twice >> 16 : twice;
}

INLINE ints cancel_bias(struct format format, shorts sums)
{
    return (ints)(sums * (int16_t)-format.bias);
}

#include "kernels/x86/products/mxfp4_avx2.h"

const struct product_kernels avx2_products = {quantize, multiply_or_stream};
