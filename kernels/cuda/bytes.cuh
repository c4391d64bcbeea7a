/* Loads of 16 bytes at a time, and arithmetic on four. */
#pragma once

#include "kernels/cuda/card.cuh"

DEVICE uint16_t read_u16(const uint8_t *bytes)
{
    return __ldg((const uint16_t *)bytes);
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

DEVICE group_bytes read_unaligned(const uint8_t *bytes)
{
    return {{load_u32(bytes), load_u32(bytes + 4), load_u32(bytes + 8), load_u32(bytes + 12)}};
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

/* Looks four bytes below 16 up in a table. */
template <int... LEVELS> DEVICE uint32_t levels_of(uint32_t bytes)
{
    constexpr int8_t levels[16] = {LEVELS...};
    uint32_t table[4] = {};
#pragma unroll
    for (unsigned i = 0; i < 16; i++)
        table[i / 4] |= (uint32_t)(uint8_t)levels[i] << i % 4 * 8;
    uint32_t low_bits = bit_fields(bytes, 3, 0), picks = __byte_perm(low_bits | low_bits >> 4, 0, 0x4420);
    uint32_t upper = bit_fields(bytes, 1, 3) * 0xff;
    return (__byte_perm(table[0], table[1], picks) & ~upper) | (__byte_perm(table[2], table[3], picks) & upper);
}

DEVICE int dot_codes(const group_bytes &left, const group_bytes &right)
{
    int sum = 0;
    for (unsigned i = 0; i < 4; i++)
        sum = __dp4a((int)left.words[i], (int)right.words[i], sum);
    return sum;
}
