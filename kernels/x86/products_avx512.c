/* Products with AVX-512 F, BW, DQ, VL and VNNI. Partial sums are whole lanes. */
#ifndef EMULATED_INTRINSICS
#include <immintrin.h>
#endif

enum { LANES = 16, SIGNED_BYTE_BIAS = 128, PARTIALS_ARE_LANES = 1 };
enum { FEW_TOKENS = 4, FLOAT_TILE_TOKENS = 6, STRETCH_COLUMNS = 4096 };
#define EACH_PIECE(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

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

INLINE words shuffle_bytes(words table, words places)
{
    return (words)_mm512_shuffle_epi8((__m512i)table, (__m512i)places);
}

enum { PERMUTED_ENTRIES = 64, TREE_LEVELS = 6 };

/* One permutation looks up the low six bits in each part of the table, and a tree of blends goes by the others. */
INLINE words look_up(struct codebook codebook, const words *indices)
{
    __m512i found[TREE_LEVELS];
    UNROLL
    for (size_t part = 0; part < codebook.entry_count / PERMUTED_ENTRIES; part++) {
        const uint16_t *entries = codebook.entries + part * PERMUTED_ENTRIES;
        __m512i picked =
            _mm512_permutex2var_epi16(_mm512_loadu_si512(entries), (__m512i)*indices, _mm512_loadu_si512(entries + 32));
        unsigned level = (unsigned)__builtin_ctz(~part);
        UNROLL
        for (unsigned below = 0; below < level; below++) {
            __m512i bit = _mm512_set1_epi16((int16_t)(PERMUTED_ENTRIES << below));
            picked = _mm512_mask_blend_epi16(_mm512_test_epi16_mask((__m512i)*indices, bit), found[below], picked);
        }
        found[level] = picked;
    }
    return (words)found[__builtin_ctz(codebook.entry_count / PERMUTED_ENTRIES)];
}

INLINE void look_up_octets(struct codebook codebook, const words *indices, words octets[2])
{
    words entries = look_up(codebook, indices);
    octets[0] = (words)_mm512_mask_blend_epi16(0xaaaaaaaa, (__m512i)entries, (__m512i)(entries << 14)) & 0x33333333;
    octets[1] =
        (words)_mm512_mask_blend_epi16(0xaaaaaaaa, (__m512i)(entries >> 16), (__m512i)(entries >> 2)) & 0x33333333;
}

INLINE ints add_pairs(ints sum, shorts a, shorts b)
{
    return (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE ints add_quads(struct format format, ints partial, words codes, ints inputs)
{
    (void)format;
    return (ints)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)codes, (__m512i)inputs);
}

#include "kernels/simd/products/whole_lanes.h"

/* 128 weights are two runs of 32 bytes, whose low nibbles are one group and whose high nibbles the next. */
INLINE shorts quads_of_half_block(const uint8_t *nibbles, const int8_t *inputs)
{
    const words shifts = {0, 0, 0, 0, 0, 0, 0, 0, 4, 4, 4, 4, 4, 4, 4, 4};
    __m512i quads[2];
    UNROLL
    for (size_t run = 0; run < 2; run++) {
        words twice = (words)_mm512_broadcast_i64x4(_mm256_loadu_si256((const void *)(nibbles + 32 * run)));
        quads[run] = (__m512i)add_quads((struct format){0}, (ints){0}, twice >> shifts & 0x0f0f0f0f,
                                        (ints)_mm512_loadu_si512(inputs + 64 * run));
    }
    return (shorts)_mm512_packs_epi32(quads[0], quads[1]);
}

INLINE shorts scales_of_half_block(const uint32_t *four_scales)
{
    const words places = (words){0, 0, 2, 2, 0, 0, 2, 2, 1, 1, 3, 3, 1, 1, 3, 3} * 0x00010001 + 0x80008000;
    return (shorts)_mm512_shuffle_epi8((__m512i)spread_word(four_scales), (__m512i)places);
}

INLINE ints fold(unsigned level, ints first, ints second)
{
    __m512i a = (__m512i)first, b = (__m512i)second;
    if (level == 0)
        return (ints)_mm512_unpacklo_epi32(a, b) + (ints)_mm512_unpackhi_epi32(a, b);
    if (level == 1)
        return (ints)_mm512_unpacklo_epi64(a, b) + (ints)_mm512_unpackhi_epi64(a, b);
    return (ints)_mm512_shuffle_i32x4(a, b, 0x88) + (ints)_mm512_shuffle_i32x4(a, b, 0xdd);
}

#include "kernels/x86/products/mxfp4_avx512.h"

const struct product_kernels avx512_products = {quantize, multiply_or_stream};
