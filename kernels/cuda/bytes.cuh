/* Loads of 16 bytes at a time, and arithmetic on four. */
#pragma once

#include "kernels/cuda/card.cuh"

DEVICE uint16_t read_u16(const uint8_t *bytes)
{
    return __ldg((const uint16_t *)bytes);
}

DEVICE uint32_t read_even_u32(const uint8_t *bytes)
{
    return read_u16(bytes) | (uint32_t)read_u16(bytes + 2) << 16;
}

/* A byte for each weight of a group. */
struct alignas(16) group_bytes {
    uint32_t words[4];
};

/* From an address that is aligned for a Word. */
template <typename Word = uint4> DEVICE group_bytes read_aligned(const void *bytes)
{
    Word words[sizeof(group_bytes) / sizeof(Word)];
#pragma unroll
    for (unsigned i = 0; i < COUNT_OF(words); i++)
        words[i] = __ldg((const Word *)bytes + i);
    group_bytes group;
    memcpy(&group, words, sizeof group);
    return group;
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

/* Likewise from any address: three whole words, and four bytes. */
DEVICE group_bytes read_unaligned(const uint8_t *bytes)
{
    unsigned skew = -(uintptr_t)bytes & 3, shift = 8 * skew;
    const uint32_t *words = (const uint32_t *)(bytes + skew);
    uint32_t first = __ldg(words), second = __ldg(words + 1), third = __ldg(words + 2), rest = 0;
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        rest |= (uint32_t)__ldg(bytes + (i < skew ? i : 12 + i)) << 8 * i;
    rest = __funnelshift_r(rest, rest, shift);
    return {{__funnelshift_l(rest, first, shift), __funnelshift_l(first, second, shift),
             __funnelshift_l(second, third, shift), __funnelshift_l(third, rest, shift)}};
}

constexpr uint32_t EACH_BYTE = 0x01010101, EACH_NIBBLE = 0x11111111;

/* Field number `field` of a word's fields of `width` bits. */
DEVICE uint32_t bits_at(uint32_t word, unsigned width, unsigned field)
{
    return word >> (width * field) & ((1u << width) - 1);
}

/* The same of four bytes at once. */
DEVICE uint32_t bit_fields(uint32_t bytes, unsigned width, unsigned field)
{
    return bytes >> (width * field) & ((1u << width) - 1) * EACH_BYTE;
}

/* Takes `bias` from four bytes below 128, with no borrow between them. */
DEVICE uint32_t centred(uint32_t bytes, uint32_t bias)
{
    return (bytes + (0x80 - bias) * EACH_BYTE) ^ 0x80 * EACH_BYTE;
}

/* A byte for each of eight weights. */
struct octet {
    uint32_t low, high;
};

/* For each nibble of `picks`, which are below 8, that byte of the two words. */
DEVICE octet picked_bytes(uint32_t first, uint32_t second, uint32_t picks)
{
    return {__byte_perm(first, second, picks), __byte_perm(first, second, picks >> 16)};
}

/* Four neighbours in a table of 16. */
template <int... LEVELS> DEVICE uint32_t level_word(unsigned index)
{
    constexpr int8_t levels[16] = {LEVELS...};
    uint32_t word = 0;
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        word |= (uint32_t)(uint8_t)levels[4 * index + i] << 8 * i;
    return word;
}

/* Looks eight nibbles up in such a table: in both its halves, of which their top bits then choose. */
template <int... LEVELS> DEVICE octet levels_of(uint32_t nibbles)
{
    uint32_t picks = nibbles & 7 * EACH_NIBBLE, halves = 0x32103210 | (nibbles >> 1 & 4 * EACH_NIBBLE);
    octet lower = picked_bytes(level_word<LEVELS...>(0), level_word<LEVELS...>(1), picks);
    octet upper = picked_bytes(level_word<LEVELS...>(2), level_word<LEVELS...>(3), picks);
    return {__byte_perm(lower.low, upper.low, halves), __byte_perm(lower.high, upper.high, halves >> 16)};
}

DEVICE int dot_codes(const group_bytes &left, const group_bytes &right)
{
    int sum = 0;
    for (unsigned i = 0; i < 4; i++)
        sum = __dp4a((int)left.words[i], (int)right.words[i], sum);
    return sum;
}
