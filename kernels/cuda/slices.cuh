/* Each quantized type, described once: how a thread unpacks it with wide loads. kernels/unpack.c says the same a weight
 * at a time. A block is aligned to the largest power of two, up to 16, that divides its size. */
#pragma once

#include "kernels/cuda/bytes.cuh"

/* What one thread unpacks at a time: two groups of a block that share 16 bytes of codes. */
constexpr unsigned SLICE_GROUPS = 2, SLICE_WEIGHTS = SLICE_GROUPS * GROUP_WEIGHTS;

struct slice {
    group_bytes codes[SLICE_GROUPS];
    unsigned groups[SLICE_GROUPS] = {0, 1}; /* which of the block's they are */
    int scales[SLICE_GROUPS] = {1, 1}, mins[SLICE_GROUPS] = {0, 0};
    float d = 0, dmin = 0;
};

/* Slice `s` of a block, without any scale that lies apart. */
template <weight_type TYPE> DEVICE slice unpack(const uint8_t *block, unsigned s);

#define UNPACK(name) template <> __device__ __forceinline__ slice unpack<TYPE_##name>

DEVICE float read_half(const uint8_t *bytes)
{
    return widen_half(read_u16(bytes));
}

/* The codes are bit fields `first` and `first + 1` of each byte. */
DEVICE slice slice_of_fields(const group_bytes &bytes, unsigned width, unsigned first)
{
    slice slice;
    for (unsigned g = 0; g < SLICE_GROUPS; g++)
        for (unsigned i = 0; i < 4; i++)
            slice.codes[g].words[i] = bit_fields(bytes.words[i], width, first + g);
    return slice;
}

/* ---- Blocks of 32 ---- */

UNPACK(Q8_0)(const uint8_t *block, unsigned)
{
    slice slice;
    slice.d = read_half(block + Q8_0_D);
    for (unsigned g = 0; g < SLICE_GROUPS; g++)
        slice.codes[g] = read_even(block + Q8_0_CODES + g * GROUP_WEIGHTS);
    return slice;
}

DEVICE slice unpack_nibbles(const uint8_t *d, const uint8_t *nibbles)
{
    slice slice = slice_of_fields(read_even(nibbles), 4, 0);
    slice.d = read_half(d);
    return slice;
}

DEVICE slice with_fifth_bits(slice slice, const uint8_t *bits)
{
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        uint32_t high = read_u16(bits + 2 * g);
        for (unsigned i = 0; i < 4; i++) {
            uint32_t bit_in_each_byte = (high >> 4 * i & 15) * 0x00204081 & EACH_BYTE;
            slice.codes[g].words[i] |= bit_in_each_byte << 4;
        }
    }
    return slice;
}

DEVICE slice with_offset(slice slice, const uint8_t *m)
{
    slice.dmin = -read_half(m);
    slice.mins[0] = slice.mins[1] = 1;
    return slice;
}

DEVICE slice with_bias(slice slice, uint32_t bias)
{
    for (group_bytes &group : slice.codes)
        for (uint32_t &word : group.words)
            word = centred(word, bias);
    return slice;
}

/* Low nibbles stand for the first group's levels, and high ones for the second's. */
template <int... LEVELS> DEVICE slice slice_of_levels(float d, const group_bytes &nibbles)
{
    slice slice;
    slice.d = d;
    for (unsigned i = 0; i < 4; i++) {
        octet codes = levels_of<LEVELS...>(nibbles.words[i]);
        slice.codes[0].words[i] = __byte_perm(codes.low, codes.high, 0x6420);
        slice.codes[1].words[i] = __byte_perm(codes.low, codes.high, 0x7531);
    }
    return slice;
}

UNPACK(Q4_0)(const uint8_t *block, unsigned)
{
    return with_bias(unpack_nibbles(block + Q4_0_D, block + Q4_0_NIBBLES), 8);
}

UNPACK(Q4_1)(const uint8_t *block, unsigned)
{
    return with_offset(unpack_nibbles(block + Q4_1_D, block + Q4_1_NIBBLES), block + Q4_1_M);
}

UNPACK(Q5_0)(const uint8_t *block, unsigned)
{
    return with_bias(with_fifth_bits(unpack_nibbles(block + Q5_0_D, block + Q5_0_NIBBLES), block + Q5_0_HIGH), 16);
}

UNPACK(Q5_1)(const uint8_t *block, unsigned)
{
    slice slice = with_fifth_bits(unpack_nibbles(block + Q5_1_D, block + Q5_1_NIBBLES), block + Q5_1_HIGH);
    return with_offset(slice, block + Q5_1_M);
}

UNPACK(IQ4_NL)(const uint8_t *block, unsigned)
{
    return slice_of_levels<IQ4_LEVELS>(read_half(block + IQ4_NL_D), read_even(block + IQ4_NL_NIBBLES));
}

UNPACK(MXFP4)(const uint8_t *block, unsigned)
{
    return slice_of_levels<E2M1_LEVELS>(half_of_e8m0(__ldg(block + MXFP4_EXPONENT)),
                                        read_unaligned(block + MXFP4_NIBBLES));
}

/* Neighbouring weights share a byte. `widen` gives the codes of a word's nibbles. */
template <typename Widen> DEVICE slice unpack_pairs(const uint8_t *block, Widen widen)
{
    slice slice;
    group_bytes pairs = read_aligned(block);
    for (unsigned i = 0; i < 4; i++) {
        octet codes = widen(pairs.words[i]);
        slice.codes[i / 2].words[i % 2 * 2] = codes.low;
        slice.codes[i / 2].words[i % 2 * 2 + 1] = codes.high;
    }
    return slice;
}

UNPACK(MXFP4_PACKED)(const uint8_t *block, unsigned)
{
    return unpack_pairs(block, [](uint32_t nibbles) { return levels_of<E2M1_LEVELS>(nibbles); });
}

UNPACK(INT4_PACKED)(const uint8_t *block, unsigned)
{
    return unpack_pairs(block, [](uint32_t nibbles) {
        uint32_t even = centred(bit_fields(nibbles, 4, 0), 8), odd = centred(bit_fields(nibbles, 4, 1), 8);
        return octet{__byte_perm(even, odd, 0x5140), __byte_perm(even, odd, 0x7362)};
    });
}

UNPACK(INT8_PACKED)(const uint8_t *block, unsigned)
{
    slice slice;
    for (unsigned g = 0; g < SLICE_GROUPS; g++)
        slice.codes[g] = read_aligned(block + g * GROUP_WEIGHTS);
    return slice;
}

/* ---- Blocks of 256 ---- */

/* Where a slice's pairs of bits lie. Four groups share 16 bytes, so two slices do. */
DEVICE unsigned two_bits_offset(unsigned s)
{
    return s / 4 * 32 + s % 2 * 16;
}

/* The low two bits of Q2_K and Q3_K. */
DEVICE slice unpack_two_bits(const group_bytes &codes, unsigned s)
{
    unsigned first_field = s & 2;
    slice slice = slice_of_fields(codes, 2, first_field);
    for (unsigned g = 0; g < SLICE_GROUPS; g++)
        slice.groups[g] = s / 4 * 8 + (first_field + g) * 2 + s % 2;
    return slice;
}

/* Adds bit `place` of the codes from 32 bytes, of which `bits` is the slice's half. */
DEVICE slice with_high_bits(slice slice, const group_bytes &bits, unsigned place)
{
    for (unsigned g = 0; g < SLICE_GROUPS; g++)
        for (unsigned i = 0; i < 4; i++)
            slice.codes[g].words[i] |= bit_fields(bits.words[i], 1, slice.groups[g] / 2) << place;
    return slice;
}

UNPACK(Q2_K)(const uint8_t *block, unsigned s)
{
    slice slice = unpack_two_bits(read_aligned<uint32_t>(block + Q2_K_CODES + two_bits_offset(s)), s);
    uint32_t halves = __ldg((const uint32_t *)(block + Q2_K_D));
    slice.d = widen_half((uint16_t)halves);
    slice.dmin = widen_half((uint16_t)(halves >> 16));
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        int both = __ldg(block + Q2_K_SCALES + slice.groups[g]);
        slice.scales[g] = both & 15;
        slice.mins[g] = both >> 4;
    }
    return slice;
}

UNPACK(Q3_K)(const uint8_t *block, unsigned s)
{
    slice slice = unpack_two_bits(read_even(block + Q3_K_CODES + two_bits_offset(s)), s);
    slice.d = read_half(block + Q3_K_D);
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        unsigned group = slice.groups[g];
        int low = bit_fields(__ldg(block + Q3_K_SCALES + group % 8), 4, group / 8);
        int high = bit_fields(__ldg(block + Q3_K_SCALES_HIGH + group % 4), 2, group / 4);
        slice.scales[g] = low + 16 * high - 32;
    }
    return with_bias(with_high_bits(slice, read_even(block + Q3_K_HIGH + s % 2 * 16), 2), 4);
}

/* All of Q4_K, and all of Q5_K but its high bits. The scales are of_six_bit_pair(), four pairs at once. */
DEVICE slice unpack_nibbles_with_minimums(const uint8_t *block, unsigned nibbles_offset, unsigned s)
{
    group_bytes head = read_aligned(block);
    slice slice = slice_of_fields(read_aligned(block + nibbles_offset + 16 * s), 4, 0);
    slice.d = widen_half((uint16_t)head.words[0]);
    slice.dmin = widen_half((uint16_t)(head.words[0] >> 16));
    uint32_t scales = head.words[1], mins = head.words[2], late = head.words[3];
    scales = s < 4 ? bit_fields(scales, 6, 0) : bit_fields(late, 4, 0) | bit_fields(scales, 2, 3) << 4;
    mins = s < 4 ? bit_fields(mins, 6, 0) : bit_fields(late, 4, 1) | bit_fields(mins, 2, 3) << 4;
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        unsigned pair = s / 2 * 2 + g;
        slice.groups[g] = 2 * pair + s % 2;
        slice.scales[g] = scales >> pair % 4 * 8 & 0xff;
        slice.mins[g] = mins >> pair % 4 * 8 & 0xff;
    }
    return slice;
}

UNPACK(Q4_K)(const uint8_t *block, unsigned s)
{
    return unpack_nibbles_with_minimums(block, Q4_K_NIBBLES, s);
}

UNPACK(Q5_K)(const uint8_t *block, unsigned s)
{
    slice slice = unpack_nibbles_with_minimums(block, Q5_K_NIBBLES, s);
    return with_high_bits(slice, read_aligned(block + Q5_K_HIGH + s % 2 * 16), 4);
}

UNPACK(Q6_K)(const uint8_t *block, unsigned s)
{
    slice slice = unpack_nibbles(block + Q6_K_D, block + Q6_K_NIBBLES + 16 * s);
    group_bytes high = read_even(block + Q6_K_HIGH + two_bits_offset(s));
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        unsigned group = s / 4 * 8 + g * 4 + s % 4;
        slice.groups[g] = group;
        slice.scales[g] = __ldg((const int8_t *)block + Q6_K_SCALES + group);
        for (unsigned i = 0; i < 4; i++)
            slice.codes[g].words[i] |= bit_fields(high.words[i], 2, group / 2 % 4) << 4;
    }
    return with_bias(slice, 32);
}

UNPACK(IQ4_XS)(const uint8_t *block, unsigned s)
{
    uint2 head = __ldg((const uint2 *)block);
    slice slice =
        slice_of_levels<IQ4_LEVELS>(widen_half((uint16_t)head.x), read_aligned<uint2>(block + IQ4_XS_NIBBLES + 16 * s));
    int low = bits_at(head.y, 4, s), high = bits_at(head.x >> 8 * IQ4_XS_SCALES_HIGH, 2, s);
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        slice.groups[g] = 2 * s + g;
        slice.scales[g] = low + 16 * high - 32;
    }
    return slice;
}
