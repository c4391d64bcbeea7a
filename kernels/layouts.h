/* Where each weight type keeps its bits, for C and CUDA alike. Blocks may lie at any address.
 *
 * A quantized block is a run of groups of 16 weights, and a weight's value is d · scale · code − dmin · min:
 * d and dmin belong to the block, scale and min to the group. */
#pragma once

#include "kernels/formulas.h"
#include "kernels/types.h"

enum { GROUP_WEIGHTS = 16 };

/* Byte offsets within a block. D and DMIN are halves. */
enum { Q8_0_D = 0, Q8_0_CODES = 2 };
enum { Q4_0_D = 0, Q4_0_NIBBLES = 2 };
enum { Q5_0_D = 0, Q5_0_HIGH = 2, Q5_0_NIBBLES = 6 };
enum { Q4_K_D = 0, Q4_K_DMIN = 2, Q4_K_SCALES = 4, Q4_K_NIBBLES = 16 };
enum { Q5_K_D = 0, Q5_K_DMIN = 2, Q5_K_SCALES = 4, Q5_K_HIGH = 16, Q5_K_NIBBLES = 48 };
enum { Q6_K_NIBBLES = 0, Q6_K_HIGH = 128, Q6_K_SCALES = 192, Q6_K_D = 208 };

struct block_scales {
    float d, dmin;
};

struct group {
    int scale, min;
    int8_t codes[GROUP_WEIGHTS];
};

FORMULA uint16_t load_u16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

FORMULA float float_weight(enum weight_type type, const uint8_t *row, size_t column)
{
    if (type == TYPE_F16)
        return half_to_float(load_u16(row + 2 * column));
    if (type == TYPE_BF16)
        return float_from_bits((uint32_t)load_u16(row + 2 * column) << 16);
    return float_from_bits(load_u16(row + 4 * column) | (uint32_t)load_u16(row + 4 * column + 2) << 16);
}

FORMULA struct block_scales block_scales(enum weight_type type, const uint8_t *block)
{
    bool has_minimums = type == TYPE_Q4_K || type == TYPE_Q5_K;
    struct block_scales scales = {half_to_float(load_u16(block + (type == TYPE_Q6_K ? Q6_K_D : 0))),
                                  has_minimums ? half_to_float(load_u16(block + Q4_K_DMIN)) : 0.0f};
    return scales;
}

/* Q4_K and Q5_K pack a 6-bit scale and minimum for each 32 weights into 12 bytes. The first four pairs are the low
 * bits of bytes 0-7; the other four have a nibble in bytes 8-11 and their top bits in what bytes 0-7 have left. */
FORMULA void six_bit_pair(const uint8_t *packed, unsigned pair, struct group *group)
{
    if (pair < 4) {
        group->scale = packed[pair] & 63;
        group->min = packed[pair + 4] & 63;
    } else {
        group->scale = (packed[pair + 4] & 15) | packed[pair - 4] >> 6 << 4;
        group->min = packed[pair + 4] >> 4 | packed[pair] >> 6 << 4;
    }
}

/* Bit field `field`, of `width` bits, of a byte. */
FORMULA int bit_field(uint8_t byte, unsigned width, unsigned field)
{
    return byte >> (width * field) & ((1 << width) - 1);
}

/* The code of weight `w` of a block. */
FORMULA int block_code(enum weight_type type, const uint8_t *block, unsigned w)
{
    switch (type) {
    case TYPE_Q4_0:
        return bit_field(block[Q4_0_NIBBLES + w % 16], 4, w / 16) - 8;
    case TYPE_Q5_0:
        return bit_field(block[Q5_0_NIBBLES + w % 16], 4, w / 16) + 16 * bit_field(block[Q5_0_HIGH + w / 8], 1, w % 8) -
               16;
    case TYPE_Q4_K:
        return bit_field(block[Q4_K_NIBBLES + w / 64 * 32 + w % 32], 4, w / 32 % 2);
    case TYPE_Q5_K:
        return bit_field(block[Q5_K_NIBBLES + w / 64 * 32 + w % 32], 4, w / 32 % 2) +
               16 * bit_field(block[Q5_K_HIGH + w % 32], 1, w / 32);
    case TYPE_Q6_K:
        return bit_field(block[Q6_K_NIBBLES + w / 128 * 64 + w % 64], 4, w / 64 % 2) +
               16 * bit_field(block[Q6_K_HIGH + w / 128 * 32 + w % 32], 2, w / 32 % 4) - 32;
    default:
        return (int8_t)block[Q8_0_CODES + w];
    }
}

/* Group `g` of a block. */
FORMULA struct group block_group(enum weight_type type, const uint8_t *block, unsigned g)
{
    struct group group = {1, 0, {0}};
    if (type == TYPE_Q4_K || type == TYPE_Q5_K)
        six_bit_pair(block + Q4_K_SCALES, g / 2, &group);
    else if (type == TYPE_Q6_K)
        group.scale = (block[Q6_K_SCALES + g] ^ 0x80) - 0x80;
    for (unsigned i = 0; i < GROUP_WEIGHTS; i++)
        group.codes[i] = (int8_t)block_code(type, block, g * GROUP_WEIGHTS + i);
    return group;
}
