/* Products with AVX-512 F, BW, DQ, VL and VNNI. Partial sums are whole lanes. */
#ifndef EMULATED_INTRINSICS
#include <immintrin.h>
#endif

enum { LANES = 16, FLOAT_TILE_TOKENS = 6, STRETCH_COLUMNS = 4096 };

/* What add_quads() wants added to signed bytes. */
enum { SIGNED_BYTE_BIAS = 128 };

#include "kernels/x86/products/base.h"
#include "kernels/x86/products/sse.h"

INLINE ints spread_int(int32_t value)
{
    return (ints)_mm512_set1_epi32(value);
}

INLINE floats spread_float(float value)
{
    return _mm512_set1_ps(value);
}

INLINE floats fused(floats a, floats b, floats addend)
{
    return _mm512_fmadd_ps(a, b, addend);
}

INLINE floats load_floats(enum weight_type type, const void *values)
{
    if (type == TYPE_F16)
        return _mm512_cvtph_ps(_mm256_loadu_si256(values));
    if (type == TYPE_BF16)
        return (floats)((words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(values)) << 16);
    return (floats)_mm512_loadu_si512(values);
}

INLINE floats widen_halves(words halves)
{
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)halves));
}

INLINE float join_sums(const float lanes[SUM_LANES])
{
    return join_eight(_mm256_loadu_ps(lanes) + _mm256_loadu_ps(lanes + 8));
}

INLINE ints larger(ints a, ints b)
{
    return (ints)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE int32_t largest_lane(ints values)
{
    __m512i all = (__m512i)values;
    return largest_of_eight(_mm256_max_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64(all, 1)));
}

INLINE int32_t round_to_bytes(const float *values, float factor, int8_t *codes)
{
    return store_codes(codes, _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(_mm512_loadu_ps(values) * factor)));
}

INLINE __m512i load_four_pieces(const uint8_t *const *rows, size_t offset)
{
    __m512i pieces = _mm512_castsi256_si512(load_two_pieces(rows, offset));
    return _mm512_inserti64x4(pieces, load_two_pieces(rows + 8, offset), 1);
}

INLINE void transpose_piece(const uint8_t *const *rows, size_t offset, words piece[PIECE_WORDS])
{
    __m512i a = load_four_pieces(rows, offset), b = load_four_pieces(rows + 1, offset);
    __m512i c = load_four_pieces(rows + 2, offset), d = load_four_pieces(rows + 3, offset);
    __m512i ab_low = _mm512_unpacklo_epi32(a, b), ab_high = _mm512_unpackhi_epi32(a, b);
    __m512i cd_low = _mm512_unpacklo_epi32(c, d), cd_high = _mm512_unpackhi_epi32(c, d);
    piece[0] = (words)_mm512_unpacklo_epi64(ab_low, cd_low);
    piece[1] = (words)_mm512_unpackhi_epi64(ab_low, cd_low);
    piece[2] = (words)_mm512_unpacklo_epi64(ab_high, cd_high);
    piece[3] = (words)_mm512_unpackhi_epi64(ab_high, cd_high);
}

INLINE unsigned partial_quads(unsigned code_bits)
{
    (void)code_bits;
    return UINT32_MAX;
}

INLINE ints add_pairs(ints sum, shorts a, shorts b)
{
    return (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE ints add_quads(ints partial, words codes, ints inputs, unsigned code_bits)
{
    (void)code_bits;
    return (ints)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)codes, (__m512i)inputs);
}

INLINE ints add_partial(ints sum, ints partial, unsigned code_bits)
{
    (void)code_bits;
    return sum + partial;
}

INLINE ints add_scaled_partial(ints sum, ints partial, ints scale, unsigned code_bits)
{
    return add_partial(sum, partial * scale, code_bits);
}

INLINE ints scale_from(shorts pairs, unsigned which, unsigned code_bits)
{
    (void)code_bits;
    return (ints)((words)pairs << (which ? 0 : 16)) >> 16;
}

#include "kernels/x86/products/products.h"
#include "kernels/x86/products/streamed.h"

static void multiply_or_stream(const struct matrix *weights, const void *const *inputs, uint32_t token_count,
                               float *output, size_t output_stride, void *scratch)
{
    uint32_t done =
        weights->type == TYPE_Q4_K && token_count == 1 ? stream_Q4_K(weights, inputs[0], output, scratch) : 0;
    struct matrix rest = *weights;
    rest.data = (const uint8_t *)rest.data + done * rest.row_bytes;
    rest.row_count -= done;
    multiply(&rest, inputs, token_count, output + done, output_stride, scratch);
}

const struct product_kernels avx512_products = {quantize, multiply_or_stream};
