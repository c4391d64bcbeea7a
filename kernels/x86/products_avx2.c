/* Products with AVX2, FMA and F16C. Partial sums are pairs of shorts, where the codes are narrow enough. */
#include <immintrin.h>

enum { LANES = 8, FLOAT_TILE_TOKENS = 3, STRETCH_COLUMNS = 512 };

/* What add_quads() wants added to signed bytes. */
enum { SIGNED_BYTE_BIAS = 0 };

#include "kernels/x86/products/base.h"
#include "kernels/x86/products/sse.h"

INLINE ints spread_int(int32_t value)
{
    return (ints)_mm256_set1_epi32(value);
}

INLINE floats spread_float(float value)
{
    return _mm256_set1_ps(value);
}

INLINE floats fused(floats a, floats b, floats addend)
{
    return _mm256_fmadd_ps(a, b, addend);
}

INLINE floats load_floats(enum weight_type type, const void *values)
{
    if (type == TYPE_F16)
        return _mm256_cvtph_ps(load_piece(values));
    if (type == TYPE_BF16)
        return (floats)((words)_mm256_cvtepu16_epi32(load_piece(values)) << 16);
    return (floats)_mm256_loadu_si256(values);
}

INLINE floats widen_halves(words halves)
{
    __m256i low = (__m256i)(halves & 0xffff);
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

INLINE float join_sums(const float lanes[SUM_LANES])
{
    return join_eight(_mm256_loadu_ps(lanes) + _mm256_loadu_ps(lanes + 8));
}

INLINE ints larger(ints a, ints b)
{
    return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE int32_t largest_lane(ints values)
{
    return largest_of_eight((__m256i)values);
}

INLINE int32_t round_to_bytes(const float *values, float factor, int8_t *codes)
{
    __m256i packed = _mm256_packs_epi32(_mm256_cvtps_epi32(_mm256_loadu_ps(values) * factor),
                                        _mm256_cvtps_epi32(_mm256_loadu_ps(values + 8) * factor));
    __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(packed), _mm256_extracti128_si256(packed, 1));
    return store_codes(codes, _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
}

INLINE void transpose_piece(const uint8_t *const *rows, size_t offset, words piece[PIECE_WORDS])
{
    __m256i a = load_two_pieces(rows, offset), b = load_two_pieces(rows + 1, offset);
    __m256i c = load_two_pieces(rows + 2, offset), d = load_two_pieces(rows + 3, offset);
    __m256i ab_low = _mm256_unpacklo_epi32(a, b), ab_high = _mm256_unpackhi_epi32(a, b);
    __m256i cd_low = _mm256_unpacklo_epi32(c, d), cd_high = _mm256_unpackhi_epi32(c, d);
    piece[0] = (words)_mm256_unpacklo_epi64(ab_low, cd_low);
    piece[1] = (words)_mm256_unpackhi_epi64(ab_low, cd_low);
    piece[2] = (words)_mm256_unpacklo_epi64(ab_high, cd_high);
    piece[3] = (words)_mm256_unpackhi_epi64(ab_high, cd_high);
}

/* Each quad adds two products to a short. Signed bytes are summed in whole lanes. */
INLINE unsigned partial_quads(unsigned code_bits)
{
    return code_bits == SIGNED_BYTES ? UINT32_MAX : INT16_MAX / (2 * 127 * ((1u << code_bits) - 1));
}

INLINE ints add_pairs(ints sum, shorts a, shorts b)
{
    return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

INLINE ints add_quads(ints partial, words codes, ints inputs, unsigned code_bits)
{
    if (code_bits == SIGNED_BYTES) {
        __m256i signed_inputs = _mm256_sign_epi8((__m256i)inputs, (__m256i)codes);
        shorts pairs = (shorts)_mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)codes), signed_inputs);
        partial = add_pairs(partial, pairs, (shorts)_mm256_set1_epi16(1));
    } else {
        partial = (ints)((shorts)partial + (shorts)_mm256_maddubs_epi16((__m256i)codes, (__m256i)inputs));
    }
    /* Or the compiler puts off the additions, and spills the products. */
    __asm__("" : "+x"(partial));
    return partial;
}

INLINE ints add_partial(ints sum, ints partial, unsigned code_bits)
{
    return code_bits == SIGNED_BYTES ? sum + partial : add_pairs(sum, (shorts)partial, (shorts)_mm256_set1_epi16(1));
}

INLINE ints add_scaled_partial(ints sum, ints partial, ints scale, unsigned code_bits)
{
    return code_bits == SIGNED_BYTES ? sum + partial * scale : add_pairs(sum, (shorts)partial, (shorts)scale);
}

INLINE ints scale_from(shorts pairs, unsigned which, unsigned code_bits)
{
    words own_short = (words){0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101 + (which ? 0x03020302 : 0x01000100);
    ints twice = (ints)_mm256_shuffle_epi8((__m256i)pairs, (__m256i)own_short);
    return code_bits == SIGNED_BYTES ? twice >> 16 : twice;
}

#include "kernels/x86/products/products.h"

const struct product_kernels avx2_products = {quantize, multiply};
