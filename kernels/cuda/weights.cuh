/* Each weight type, described once: how a thread unpacks it with wide loads. kernels/layouts.h says the same a weight
 * at a time. Rows are aligned as their blocks are: to 16 bytes for Q4_K and Q5_K, to 4 for F32, and otherwise to 2. */
#pragma once

#include "kernels/cuda/card.cuh"

template <weight_type TYPE> struct traits;
#define AS_TRAITS(name, id, weights, bytes, form)                               \
    template <> struct traits<TYPE_##name> {                                    \
        static constexpr unsigned BLOCK_WEIGHTS = weights, BLOCK_BYTES = bytes; \
        static constexpr input_form FORM = form;                                \
    };
WEIGHT_TYPES(AS_TRAITS)
#undef AS_TRAITS

template <weight_type TYPE> constexpr bool HAS_MINIMUMS = TYPE == TYPE_Q4_K || TYPE == TYPE_Q5_K;

DEVICE uint16_t read_u16(const uint8_t *bytes)
{
    return __ldg((const uint16_t *)bytes);
}

template <weight_type TYPE> DEVICE float read_float(const uint8_t *row, uint32_t column)
{
    if (TYPE == TYPE_F32)
        return __ldg((const float *)row + column);
    uint16_t bits = __ldg((const uint16_t *)row + column);
    return TYPE == TYPE_F16 ? widen_half(bits) : float_from_bits((uint32_t)bits << 16);
}

/* A byte for each weight of a group. */
struct alignas(16) group_bytes {
    uint32_t words[4];
};

DEVICE group_bytes read_aligned(const void *bytes)
{
    uint4 words = __ldg((const uint4 *)bytes);
    return {{words.x, words.y, words.z, words.w}};
}

/* From any even address, touching nothing around: three whole words, and the two half words that are left over. */
DEVICE group_bytes read_even(const uint8_t *bytes)
{
    unsigned skew = (uintptr_t)bytes & 2;
    const uint32_t *words = (const uint32_t *)(bytes + skew);
    uint32_t first = __ldg(words), second = __ldg(words + 1), third = __ldg(words + 2);
    uint32_t rest = read_u16(bytes + (skew ? 0 : 12)) | (uint32_t)read_u16(bytes + 14) << 16;
    uint32_t middle = skew ? 0x5432 : 0x7654;
    return {{__byte_perm(rest, first, skew ? 0x5410 : 0x7654), __byte_perm(first, second, middle),
             __byte_perm(second, third, middle), __byte_perm(third, rest, skew ? 0x7632 : 0x7654)}};
}

constexpr uint32_t EACH_BYTE = 0x01010101;

/* bit_field() of four bytes at once. */
DEVICE uint32_t bit_fields(uint32_t bytes, unsigned width, unsigned field)
{
    return bytes >> (width * field) & ((1u << width) - 1) * EACH_BYTE;
}

/* Takes `bias` from four bytes below 128, with no borrow between them. */
DEVICE uint32_t centred(uint32_t bytes, uint32_t bias)
{
    return (bytes + (0x80 - bias) * EACH_BYTE) ^ 0x80 * EACH_BYTE;
}

DEVICE int dot_codes(const group_bytes &left, const group_bytes &right)
{
    int sum = 0;
    for (unsigned i = 0; i < 4; i++)
        sum = __dp4a((int)left.words[i], (int)right.words[i], sum);
    return sum;
}

/* What one thread unpacks at a time: the two groups of a block that share 16 bytes of nibbles. */
constexpr unsigned SLICE_GROUPS = 2, SLICE_WEIGHTS = SLICE_GROUPS * GROUP_WEIGHTS;

struct slice {
    group_bytes codes[SLICE_GROUPS];
    unsigned groups[SLICE_GROUPS] = {0, 1}; /* which of the block's they are */
    int scales[SLICE_GROUPS] = {1, 1}, mins[SLICE_GROUPS] = {0, 0};
    float d, dmin = 0;
};

/* Slice `s` of a block. */
template <weight_type TYPE> DEVICE slice unpack(const uint8_t *block, unsigned s);

template <> __device__ __forceinline__ slice unpack<TYPE_Q8_0>(const uint8_t *block, unsigned)
{
    slice slice;
    slice.d = widen_half(read_u16(block + Q8_0_D));
    for (unsigned g = 0; g < SLICE_GROUPS; g++)
        slice.codes[g] = read_even(block + Q8_0_CODES + g * GROUP_WEIGHTS);
    return slice;
}

template <> __device__ __forceinline__ slice unpack<TYPE_Q4_0>(const uint8_t *block, unsigned)
{
    slice slice;
    slice.d = widen_half(read_u16(block + Q4_0_D));
    group_bytes nibbles = read_even(block + Q4_0_NIBBLES);
    for (unsigned g = 0; g < SLICE_GROUPS; g++)
        for (unsigned i = 0; i < 4; i++)
            slice.codes[g].words[i] = centred(bit_fields(nibbles.words[i], 4, g), 8);
    return slice;
}

template <> __device__ __forceinline__ slice unpack<TYPE_Q5_0>(const uint8_t *block, unsigned)
{
    slice slice;
    slice.d = widen_half(read_u16(block + Q5_0_D));
    group_bytes nibbles = read_even(block + Q5_0_NIBBLES);
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        uint32_t high = read_u16(block + Q5_0_HIGH + 2 * g);
        for (unsigned i = 0; i < 4; i++) {
            uint32_t bit_in_each_byte = (high >> 4 * i & 15) * 0x00204081 & EACH_BYTE;
            slice.codes[g].words[i] = centred(bit_fields(nibbles.words[i], 4, g) | bit_in_each_byte << 4, 16);
        }
    }
    return slice;
}

/* All of Q4_K, and all of Q5_K but its high bits. The scales are six_bit_pair(), four pairs at once. */
DEVICE slice unpack_nibbles_with_minimums(const uint8_t *block, unsigned nibbles_offset, unsigned s)
{
    slice slice;
    group_bytes head = read_aligned(block), nibbles = read_aligned(block + nibbles_offset + 16 * s);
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
        for (unsigned i = 0; i < 4; i++)
            slice.codes[g].words[i] = bit_fields(nibbles.words[i], 4, g);
    }
    return slice;
}

template <> __device__ __forceinline__ slice unpack<TYPE_Q4_K>(const uint8_t *block, unsigned s)
{
    return unpack_nibbles_with_minimums(block, Q4_K_NIBBLES, s);
}

template <> __device__ __forceinline__ slice unpack<TYPE_Q5_K>(const uint8_t *block, unsigned s)
{
    slice slice = unpack_nibbles_with_minimums(block, Q5_K_NIBBLES, s);
    group_bytes high = read_aligned(block + Q5_K_HIGH + s % 2 * 16);
    for (unsigned g = 0; g < SLICE_GROUPS; g++)
        for (unsigned i = 0; i < 4; i++)
            slice.codes[g].words[i] |= bit_fields(high.words[i], 1, slice.groups[g] / 2) << 4;
    return slice;
}

template <> __device__ __forceinline__ slice unpack<TYPE_Q6_K>(const uint8_t *block, unsigned s)
{
    slice slice;
    slice.d = widen_half(read_u16(block + Q6_K_D));
    group_bytes nibbles = read_even(block + Q6_K_NIBBLES + 16 * s);
    group_bytes high = read_even(block + Q6_K_HIGH + s / 4 * 32 + s % 2 * 16);
    for (unsigned g = 0; g < SLICE_GROUPS; g++) {
        unsigned group = s / 4 * 8 + g * 4 + s % 4;
        slice.groups[g] = group;
        slice.scales[g] = __ldg((const int8_t *)block + Q6_K_SCALES + group);
        for (unsigned i = 0; i < 4; i++)
            slice.codes[g].words[i] =
                centred(bit_fields(nibbles.words[i], 4, g) | bit_fields(high.words[i], 2, group / 2 % 4) << 4, 32);
    }
    return slice;
}

/* Slice `index` of a row, with its groups counted from the row's start. */
template <weight_type TYPE> DEVICE slice read_slice(const uint8_t *row, uint32_t index)
{
    constexpr unsigned BLOCK_SLICES = traits<TYPE>::BLOCK_WEIGHTS / SLICE_WEIGHTS;
    uint32_t block = index / BLOCK_SLICES;
    slice slice = unpack<TYPE>(row + block * traits<TYPE>::BLOCK_BYTES, index % BLOCK_SLICES);
    for (unsigned &group : slice.groups)
        group += block * BLOCK_SLICES * SLICE_GROUPS;
    return slice;
}

/* The part of chain_block() that needs no order. fmaf(input_scale, term, total) completes it. */
template <weight_type TYPE> DEVICE float block_term(float d, int sum, float dmin, int min_sum)
{
    float term = d * (float)sum;
    return HAS_MINIMUMS<TYPE> ? fmaf(-dmin, (float)min_sum, term) : term;
}
