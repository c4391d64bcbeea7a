/* All that the two sets with 256-bit vectors share: everything but their dot products. */
#pragma once

#include <immintrin.h>

enum { LANES = 8, FLOAT_TILE_TOKENS = 3, STRETCH_COLUMNS = 512 };
#define EACH_PIECE(...) __VA_ARGS__, __VA_ARGS__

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

INLINE words shuffle_bytes(words table, words places)
{
    return (words)_mm256_shuffle_epi8((__m256i)table, (__m256i)places);
}

/* Tables are read an entry at a time. The gather instruction is slower on AMD's processors, and far slower on those of
 * Intel's that have the microcode against Downfall. */
INLINE __m128i eight_entries(const uint16_t *table, const words *indices, size_t first)
{
#define INSERT(entries, i) _mm_insert_epi16(entries, table[index_at(indices, first + (i))], i)
    __m128i four = INSERT(INSERT(INSERT(_mm_cvtsi32_si128(table[index_at(indices, first)]), 1), 2), 3);
    return INSERT(INSERT(INSERT(INSERT(four, 4), 5), 6), 7);
#undef INSERT
}

INLINE words look_up(struct codebook codebook, const words *indices)
{
    return (words)_mm256_set_m128i(eight_entries(codebook.entries, indices, 8),
                                   eight_entries(codebook.entries, indices, 0));
}

INLINE __m128i four_octets(const uint32_t *table, const words *indices, size_t first)
{
#define INSERT(octets, i) _mm_insert_epi32(octets, (int32_t)table[index_at(indices, first + (size_t)2 * (i))], i)
    return INSERT(INSERT(INSERT(_mm_cvtsi32_si128((int32_t)table[index_at(indices, first)]), 1), 2), 3);
#undef INSERT
}

INLINE void look_up_octets(struct codebook codebook, const words *indices, words octets[2])
{
    UNROLL
    for (size_t which = 0; which < 2; which++)
        octets[which] = (words)_mm256_set_m128i(four_octets(codebook.octets, indices, 8 + which),
                                                four_octets(codebook.octets, indices, which));
}

/* Halves the lanes that each of two vectors of shorts takes up. */
INLINE __m256i fold_shorts(__m256i first, __m256i second)
{
    __m256 a = (__m256)first, b = (__m256)second;
    return _mm256_add_epi16((__m256i)_mm256_shuffle_ps(a, b, 0x88), (__m256i)_mm256_shuffle_ps(a, b, 0xdd));
}

/* 128 weights are two runs of 32 bytes, whose low nibbles are one group and whose high nibbles the next. */
INLINE shorts quads_of_half_block(const uint8_t *nibbles, const int8_t *inputs)
{
    __m256i groups[4];
    UNROLL
    for (size_t g = 0; g < 4; g++) {
        words codes = (words)_mm256_loadu_si256((const void *)(nibbles + g / 2 * 32)) >> (g % 2 * 4) & 0x0f0f0f0f;
        groups[g] = _mm256_maddubs_epi16((__m256i)codes, _mm256_loadu_si256((const void *)(inputs + 32 * g)));
    }
    return (shorts)fold_shorts(fold_shorts(groups[0], groups[1]), fold_shorts(groups[2], groups[3]));
}

INLINE shorts scales_of_half_block(const uint32_t *four_scales)
{
    return (shorts)shuffle_bytes((words)spread_word(four_scales),
                                 (words){EACH_PIECE(0, 1, 2, 3)} * EACH_SHORT + 0x80008000);
}

INLINE ints fold(unsigned level, ints first, ints second)
{
    __m256i a = (__m256i)first, b = (__m256i)second;
    if (level == 0)
        return (ints)_mm256_unpacklo_epi32(a, b) + (ints)_mm256_unpackhi_epi32(a, b);
    if (level == 1)
        return (ints)_mm256_unpacklo_epi64(a, b) + (ints)_mm256_unpackhi_epi64(a, b);
    return (ints)_mm256_blend_epi32(a, b, 0xf0) + (ints)_mm256_permute2x128_si256(a, b, 0x21);
}
