/* Where each weight type keeps its bits, for C and CUDA alike. Blocks may lie at any address.
 *
 * A quantized block is a run of groups of 16 weights, and a weight's value is d · scale · code − dmin · min:
 * d and dmin belong to the block, scale and min to the group. unpack.c reads them, a weight at a time. */
#pragma once

#include "kernels/formulas.h"
#include "kernels/types.h"

enum { GROUP_WEIGHTS = 16 };

/* Byte offsets within a block. D, DMIN and M are halves. */
enum { Q8_0_D = 0, Q8_0_CODES = 2 };
enum { Q4_0_D = 0, Q4_0_NIBBLES = 2 };
enum { Q4_1_D = 0, Q4_1_M = 2, Q4_1_NIBBLES = 4 };
enum { Q5_0_D = 0, Q5_0_HIGH = 2, Q5_0_NIBBLES = 6 };
enum { Q5_1_D = 0, Q5_1_M = 2, Q5_1_HIGH = 4, Q5_1_NIBBLES = 8 };
enum { Q2_K_SCALES = 0, Q2_K_CODES = 16, Q2_K_D = 80, Q2_K_DMIN = 82 };
enum { Q3_K_HIGH = 0, Q3_K_CODES = 32, Q3_K_SCALES = 96, Q3_K_SCALES_HIGH = 104, Q3_K_D = 108 };
enum { Q4_K_D = 0, Q4_K_DMIN = 2, Q4_K_SCALES = 4, Q4_K_NIBBLES = 16 };
enum { Q5_K_D = 0, Q5_K_DMIN = 2, Q5_K_SCALES = 4, Q5_K_HIGH = 16, Q5_K_NIBBLES = 48 };
enum { Q6_K_NIBBLES = 0, Q6_K_HIGH = 128, Q6_K_SCALES = 192, Q6_K_D = 208 };
enum { IQ4_NL_D = 0, IQ4_NL_NIBBLES = 2 };
enum { IQ4_XS_D = 0, IQ4_XS_SCALES_HIGH = 2, IQ4_XS_SCALES = 4, IQ4_XS_NIBBLES = 8 };
enum { MXFP4_EXPONENT = 0, MXFP4_NIBBLES = 1 };

/* All codebook types but IQ1_M start with d and then the indices. HIGH has the indices' further bits. A TAIL is a word
 * for each 32 weights: four times seven signs, then a scale. IQ2_XXS has one after each four indices. */
enum { IQ_D = 0, IQ_INDICES = 2 };
enum { IQ3_S_HIGH = 66, IQ3_S_SIGNS = 74, IQ3_S_SCALES = 106 };
enum { IQ3_XXS_TAILS = 66 };
enum { IQ2_S_SIGNS = 34, IQ2_S_HIGH = 66, IQ2_S_SCALES = 74 };
enum { IQ2_XS_SCALES = 66 };
enum { IQ2_XXS_TAILS = 6 };
enum { IQ1_M_INDICES = 0, IQ1_M_HIGH = 32, IQ1_M_SCALES = 48 };
enum { IQ1_S_HIGH = 34 };

/* The codes that four bits stand for, where they are not a number. E2M1's are doubled, to be whole. */
#define IQ4_LEVELS -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
#define E2M1_LEVELS 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12

/* Those of the codebook types: the low three bits come from the codebook, and the fourth is a sign. In IQ1 it is the
 * sign of an eighth that is added to -1, 0 or 1. */
#define IQ3_S_LEVELS 1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15
#define IQ3_XXS_LEVELS 4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62
#define IQ2_LEVELS 8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43, 0, 0, 0, 0, 0
#define IQ1_LEVELS -7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7, 0, 0, 0, 0, 0

/* What the stored d is multiplied by, so that scales and codes can be whole numbers. */
#define IQ3_XXS_UNIT 0.25f
#define IQ1_IQ2_UNIT 0.125f

FORMULA uint16_t load_u16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

FORMULA uint32_t load_u32(const uint8_t *bytes)
{
    return load_u16(bytes) | (uint32_t)load_u16(bytes + 2) << 16;
}

FORMULA float float_weight(enum weight_type type, const uint8_t *row, size_t column)
{
    if (type == TYPE_F16)
        return half_to_float(load_u16(row + 2 * column));
    if (type == TYPE_BF16)
        return float_from_bits((uint32_t)load_u16(row + 2 * column) << 16);
    return float_from_bits(load_u32(row + 4 * column));
}

/* Half of 2^(exponent - 127), to go with E2M1_LEVELS. */
FORMULA float half_of_e8m0(uint8_t exponent)
{
    return float_from_bits(exponent < 2 ? (exponent + 1u) << 21 : (exponent - 1u) << 23);
}

/* An E4M3 is a half with a narrower exponent, which has no infinity and one NaN. */
#define E4M3_OVER_HALF 256.0f

FORMULA float e4m3_to_float(uint8_t byte)
{
    return (byte & 0x7f) == 0x7f ? NAN
                                 : E4M3_OVER_HALF * half_to_float((uint16_t)((byte & 0x80) << 8 | (byte & 0x7f) << 7));
}
