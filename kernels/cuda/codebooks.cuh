/* The types from codebooks, as slices.cuh has the others. A slice is 32 neighbouring weights: four octets, each looked
 * up in a table that the first-level cache holds. */
#pragma once

#include "kernels/codebook_tables.h"
#include "kernels/cuda/slices.cuh"

/* An entry for four weights becomes their codes, without signs. */
template <int... LEVELS> constexpr uint32_t entry_codes(uint32_t entry)
{
    constexpr int levels[] = {LEVELS...};
    uint32_t codes = 0;
    for (unsigned w = 0; w < 4; w++)
        codes |= (uint32_t)levels[entry >> (w % 2 * 8 + w / 2 * 4) & 7] << 8 * w;
    return codes;
}

/* An entry for eight becomes their levels, a nibble each. */
constexpr uint32_t entry_nibbles(uint32_t entry)
{
    uint32_t nibbles = 0;
    for (unsigned w = 0; w < 8; w++)
        nibbles |= (entry >> (w % 2 * 8 + w / 2 * 2) & 3) << 4 * w;
    return nibbles;
}

#define AS_IQ3_S_CODES(entry) entry_codes<IQ3_S_LEVELS>(entry),
#define AS_IQ3_XXS_CODES(entry) entry_codes<IQ3_XXS_LEVELS>(entry),
#define AS_NIBBLES(entry) entry_nibbles(entry),
static __device__ const uint32_t iq3_s_codes[] = {IQ3_S_TABLE(AS_IQ3_S_CODES)};
static __device__ const uint32_t iq3_xxs_codes[] = {IQ3_XXS_TABLE(AS_IQ3_XXS_CODES)};
static __device__ const uint32_t iq2_s_nibbles[] = {IQ2_S_TABLE(AS_NIBBLES)};
static __device__ const uint32_t iq2_xs_nibbles[] = {IQ2_XS_TABLE(AS_NIBBLES)};
static __device__ const uint32_t iq2_xxs_nibbles[] = {IQ2_XXS_TABLE(AS_NIBBLES)};
static __device__ const uint32_t iq1_nibbles[] = {IQ1_S_TABLE(AS_NIBBLES)};
#undef AS_IQ3_S_CODES
#undef AS_IQ3_XXS_CODES
#undef AS_NIBBLES

/* ---- Octets. Their signs travel as bit 2 of each nibble, which picks the second word of a permutation ---- */

constexpr uint32_t ALL_NEGATIVE = 4 * EACH_NIBBLE;

/* From the low eight bits. Even and odd ones are spread apart, so that no carry reaches a bit that is kept. */
DEVICE uint32_t spread_signs(uint32_t bits)
{
    constexpr uint32_t COPIES = 0x41041;
    return ((bits & 0x55) * (COPIES << 2) & 0x04040404) | ((bits & 0xaa) * (COPIES << 5) & 0x40404040);
}

/* From the low seven. An even number of the eight are negative. */
DEVICE uint32_t spread_even_signs(uint32_t bits)
{
    bits &= 127;
    return spread_signs(bits | __popc(bits) << 7);
}

/* No code is 0, so negating four at once borrows nothing. */
DEVICE octet octet_of_codes(uint32_t first, uint32_t second, uint32_t signs)
{
    uint32_t picks = 0x32103210 | signs;
    return {__byte_perm(first, ~first + EACH_BYTE, picks), __byte_perm(second, ~second + EACH_BYTE, picks >> 16)};
}

template <int... LEVELS> DEVICE octet octet_of_nibbles(uint32_t nibbles, uint32_t signs)
{
    return picked_bytes(level_word<LEVELS...>(0), level_word<LEVELS...>(2), nibbles | signs);
}

/* `scales` has a field of `scale_width` bits for each group, and a field n stands for 2n + 1. */
template <typename Octets>
DEVICE slice slice_of_octets(unsigned s, float d, uint32_t scales, unsigned scale_width, Octets octet_at)
{
    slice slice;
    slice.d = d;
#pragma unroll
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        octet first = octet_at(2 * g), second = octet_at(2 * g + 1);
        slice.codes[g] = {{first.low, first.high, second.low, second.high}};
        slice.groups[g] = 2 * s + g;
        slice.scales[g] = 2 * bits_at(scales, scale_width, g) + 1;
    }
    return slice;
}

/* The same with one scale for both groups. */
template <typename Octets> DEVICE slice slice_of_octets(unsigned s, float d, uint32_t scale, Octets octet_at)
{
    slice slice = slice_of_octets(s, d, scale, 4, octet_at);
    slice.scales[1] = slice.scales[0];
    return slice;
}

/* ---- The types ---- */

UNPACK(IQ3_S)(const uint8_t *block, unsigned s)
{
    uint32_t high = __ldg(block + IQ3_S_HIGH + s), signs = read_even_u32(block + IQ3_S_SIGNS + 4 * s);
    uint32_t scale = bits_at(__ldg(block + IQ3_S_SCALES + s / 2), 4, s % 2);
    return slice_of_octets(s, read_half(block + IQ_D), scale, [&](unsigned o) {
        uint32_t indices = read_u16(block + IQ_INDICES + 8 * s + 2 * o);
        auto codes = [&](unsigned i) {
            return __ldg(iq3_s_codes + (bits_at(indices, 8, i) | bits_at(high, 1, 2 * o + i) << 8));
        };
        return octet_of_codes(codes(0), codes(1), spread_signs(signs >> 8 * o));
    });
}

UNPACK(IQ3_XXS)(const uint8_t *block, unsigned s)
{
    uint32_t tail = read_even_u32(block + IQ3_XXS_TAILS + 4 * s);
    return slice_of_octets(s, IQ3_XXS_UNIT * read_half(block + IQ_D), tail >> 28, [&](unsigned o) {
        uint32_t indices = read_u16(block + IQ_INDICES + 8 * s + 2 * o);
        return octet_of_codes(__ldg(iq3_xxs_codes + (indices & 255)), __ldg(iq3_xxs_codes + (indices >> 8)),
                              spread_even_signs(tail >> 7 * o));
    });
}

UNPACK(IQ2_S)(const uint8_t *block, unsigned s)
{
    uint32_t indices = read_even_u32(block + IQ_INDICES + 4 * s), high = __ldg(block + IQ2_S_HIGH + s);
    uint32_t signs = read_even_u32(block + IQ2_S_SIGNS + 4 * s), scales = __ldg(block + IQ2_S_SCALES + s);
    return slice_of_octets(s, IQ1_IQ2_UNIT * read_half(block + IQ_D), scales, 4, [&](unsigned o) {
        uint32_t index = bits_at(indices, 8, o) | bits_at(high, 2, o) << 8;
        return octet_of_nibbles<IQ2_LEVELS>(__ldg(iq2_s_nibbles + index), spread_signs(signs >> 8 * o));
    });
}

UNPACK(IQ2_XS)(const uint8_t *block, unsigned s)
{
    uint32_t scales = __ldg(block + IQ2_XS_SCALES + s);
    return slice_of_octets(s, IQ1_IQ2_UNIT * read_half(block + IQ_D), scales, 4, [&](unsigned o) {
        uint32_t both = read_u16(block + IQ_INDICES + 8 * s + 2 * o);
        return octet_of_nibbles<IQ2_LEVELS>(__ldg(iq2_xs_nibbles + (both & 511)), spread_even_signs(both >> 9));
    });
}

UNPACK(IQ2_XXS)(const uint8_t *block, unsigned s)
{
    uint32_t indices = read_even_u32(block + IQ_INDICES + 8 * s), tail = read_even_u32(block + IQ2_XXS_TAILS + 8 * s);
    return slice_of_octets(s, IQ1_IQ2_UNIT * read_half(block + IQ_D), tail >> 28, [&](unsigned o) {
        return octet_of_nibbles<IQ2_LEVELS>(__ldg(iq2_xxs_nibbles + bits_at(indices, 8, o)),
                                            spread_even_signs(tail >> 7 * o));
    });
}

/* Its d lies in the top nibbles of its four shorts of scales. */
UNPACK(IQ1_M)(const uint8_t *block, unsigned s)
{
    uint32_t indices = __ldg((const uint32_t *)(block + IQ1_M_INDICES) + s);
    uint32_t high = read_u16(block + IQ1_M_HIGH + 2 * s);
    uint2 shorts = __ldg((const uint2 *)(block + IQ1_M_SCALES));
    uint32_t tops = bit_fields(__byte_perm(shorts.x, shorts.y, 0x7531), 4, 1);
    float d = widen_half((uint16_t)__byte_perm(tops | tops >> 4, 0, 0x4420));
    uint32_t scales = (s < 4 ? shorts.x : shorts.y) >> (s / 2 % 2 * 16 + s % 2 * 6);
    return slice_of_octets(s, IQ1_IQ2_UNIT * d, scales, 3, [&](unsigned o) {
        uint32_t index = bits_at(indices, 8, o) | (high >> 4 * o & 7) << 8;
        return octet_of_nibbles<IQ1_LEVELS>(__ldg(iq1_nibbles + index), bits_at(high, 1, 4 * o + 3) * ALL_NEGATIVE);
    });
}

UNPACK(IQ1_S)(const uint8_t *block, unsigned s)
{
    uint32_t indices = read_even_u32(block + IQ_INDICES + 4 * s), high = read_u16(block + IQ1_S_HIGH + 2 * s);
    return slice_of_octets(s, IQ1_IQ2_UNIT * read_half(block + IQ_D), high >> 12 & 7, [&](unsigned o) {
        uint32_t index = bits_at(indices, 8, o) | bits_at(high, 3, o) << 8;
        return octet_of_nibbles<IQ1_LEVELS>(__ldg(iq1_nibbles + index), (high >> 15) * ALL_NEGATIVE);
    });
}
