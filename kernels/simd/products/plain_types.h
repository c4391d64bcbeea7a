/* The types whose codes lie in the block as they are, described once for every instruction set: unpack.c again, but a
 * row to a lane. A type NAME has three parts:
 *
 *   NAME_format
 *   NAME_codes(format, block, w)  the quad of weights w to w + 3
 *   NAME_header(block, k)         d and dmin, and the scales and minimums of groups 4 k to 4 k + 3 */
#pragma once

#include "kernels/simd/products/fields.h"

#define CODES(name) \
    INLINE words name##_codes(struct format format __attribute__((unused)), struct block block, unsigned w)
#define HEADER(name) INLINE struct header name##_header(struct block block, unsigned k __attribute__((unused)))

static const struct format Q8_0_format = {.body = Q8_0_CODES, .code_limit = SIGNED_BYTES};

CODES(Q8_0)
{
    return bytes_at(block, Q8_0_CODES + w) ^ format.bias * EACH_BYTE;
}

HEADER(Q8_0)
{
    return (struct header){.d = half_at(block, Q8_0_D)};
}

static const struct format Q4_0_format = {.body = Q4_0_NIBBLES, .code_limit = 15, .bias = 8};

CODES(Q4_0)
{
    return nibbles(block, Q4_0_NIBBLES + w % 16, w / 16);
}

HEADER(Q4_0)
{
    return (struct header){.d = half_at(block, Q4_0_D)};
}

static const struct format Q4_1_format = {.body = Q4_1_NIBBLES, .code_limit = 15, .has_minimums = true};

CODES(Q4_1)
{
    return nibbles(block, Q4_1_NIBBLES + w % 16, w / 16);
}

HEADER(Q4_1)
{
    return (struct header){.d = half_at(block, Q4_1_D), .dmin = -half_at(block, Q4_1_M)};
}

static const struct format Q5_0_format = {.body = Q5_0_NIBBLES, .code_limit = 31, .bias = 16};

CODES(Q5_0)
{
    return nibbles(block, Q5_0_NIBBLES + w % 16, w / 16) | single_bits(block, Q5_0_HIGH, w, 4);
}

HEADER(Q5_0)
{
    return (struct header){.d = half_at(block, Q5_0_D)};
}

static const struct format Q5_1_format = {.body = Q5_1_NIBBLES, .code_limit = 31, .has_minimums = true};

CODES(Q5_1)
{
    return nibbles(block, Q5_1_NIBBLES + w % 16, w / 16) | single_bits(block, Q5_1_HIGH, w, 4);
}

HEADER(Q5_1)
{
    return (struct header){.d = half_at(block, Q5_1_D), .dmin = -half_at(block, Q5_1_M)};
}

/* Where 32 bytes hold two bits for each of 128 weights. */
INLINE words bit_pairs(struct block block, unsigned offset, unsigned w, unsigned to)
{
    return fields(bytes_at(block, offset + w / 128 * 32 + w % 32), 2, w / 32 % 4, to);
}

static const struct format Q2_K_format = {.code_limit = 3, .group_weights = 16, .has_minimums = true, .can_fold = true};

CODES(Q2_K)
{
    return bit_pairs(block, Q2_K_CODES, w, 0);
}

HEADER(Q2_K)
{
    return (struct header){half_at(block, Q2_K_D), half_at(block, Q2_K_DMIN), nibbles(block, Q2_K_SCALES + 4 * k, 0),
                           nibbles(block, Q2_K_SCALES + 4 * k, 1)};
}

static const struct format Q3_K_format = {.code_limit = 7, .bias = 4, .group_weights = 16};

CODES(Q3_K)
{
    return bit_pairs(block, Q3_K_CODES, w, 0) | fields(bytes_at(block, Q3_K_HIGH + w % 32), 1, w / 32, 2);
}

HEADER(Q3_K)
{
    words low = fields(word_at(block, Q3_K_SCALES + k % 2 * 4), 4, k / 2, 0);
    words high = fields(word_at(block, Q3_K_SCALES_HIGH), 2, k, 4);
    return (struct header){.d = half_at(block, Q3_K_D), .scales = less_32(low | high)};
}

static const struct format Q4_K_format = {.code_limit = 15, .group_weights = 32, .has_minimums = true};

CODES(Q4_K)
{
    return nibbles(block, Q4_K_NIBBLES + w / 64 * 32 + w % 32, w / 32 % 2);
}

/* of_six_bit_pair(), for four pairs. */
INLINE words of_six_bit_pairs(struct block block, unsigned k, unsigned which)
{
    words early = bytes_at(block, Q4_K_SCALES + 4 * which);
    return k == 0 ? fields(early, 6, 0, 0) : nibbles(block, Q4_K_SCALES + 8, which) | fields(early, 2, 3, 4);
}

HEADER(Q4_K)
{
    return (struct header){half_at(block, Q4_K_D), half_at(block, Q4_K_DMIN), of_six_bit_pairs(block, k, 0),
                           of_six_bit_pairs(block, k, 1)};
}

static const struct format Q5_K_format = {.code_limit = 31, .group_weights = 32, .has_minimums = true};

CODES(Q5_K)
{
    words low = nibbles(block, Q5_K_NIBBLES + w / 64 * 32 + w % 32, w / 32 % 2);
    return low | fields(bytes_at(block, Q5_K_HIGH + w % 32), 1, w / 32, 4);
}

HEADER(Q5_K)
{
    return Q4_K_header(block, k);
}

static const struct format Q6_K_format = {.code_limit = 63, .bias = 32, .group_weights = 16};

CODES(Q6_K)
{
    return nibbles(block, Q6_K_NIBBLES + w / 128 * 64 + w % 64, w / 64 % 2) | bit_pairs(block, Q6_K_HIGH, w, 4);
}

HEADER(Q6_K)
{
    return (struct header){.d = half_at(block, Q6_K_D), .scales = bytes_at(block, Q6_K_SCALES + 4 * k)};
}

static const struct format IQ4_NL_format = {.body = IQ4_NL_NIBBLES, .code_limit = SIGNED_BYTES};

CODES(IQ4_NL)
{
    return leveled(format, LEVELS(IQ4_LEVELS), bytes_at(block, IQ4_NL_NIBBLES + w % 16), w / 16);
}

HEADER(IQ4_NL)
{
    return (struct header){.d = half_at(block, IQ4_NL_D)};
}

static const struct format IQ4_XS_format = {.body = IQ4_XS_NIBBLES, .code_limit = SIGNED_BYTES, .group_weights = 32};

CODES(IQ4_XS)
{
    return leveled(format, LEVELS(IQ4_LEVELS), bytes_at(block, IQ4_XS_NIBBLES + w / 32 * 16 + w % 16), w / 16 % 2);
}

HEADER(IQ4_XS)
{
    words low = spread_fields(bytes_at(block, IQ4_XS_SCALES + 2 * k), 4);
    words high = spread_fields(bytes_at(block, IQ4_XS_SCALES_HIGH + k), 2);
    return (struct header){.d = half_at(block, IQ4_XS_D), .scales = less_32(low | high << 4)};
}

static const struct format MXFP4_format = {.body = MXFP4_NIBBLES, .code_limit = 24, .bias = 12};

CODES(MXFP4)
{
    return leveled(format, LEVELS(E2M1_LEVELS), bytes_at(block, MXFP4_NIBBLES + w % 16), w / 16);
}

HEADER(MXFP4)
{
    return (struct header){.d = halves_of_e8m0(bytes_at(block, MXFP4_EXPONENT))};
}

/* The packed types have no header: see scales.h. Those of four bits have neighbouring weights in a byte. */
INLINE words packed_octet(struct block block, unsigned w)
{
    return swap_bits(pick_bytes(bytes_at(block, w / 8 * 4), 0, 2, 1, 3), 0x00f0 * EACH_SHORT, 4);
}

static const struct format MXFP4_PACKED_format = {.code_limit = 24, .bias = 12};

CODES(MXFP4_PACKED)
{
    return leveled(format, LEVELS(E2M1_LEVELS), packed_octet(block, w), w / 4 % 2);
}

static const struct format INT4_PACKED_format = {.code_limit = 15, .bias = 8};

CODES(INT4_PACKED)
{
    return fields(packed_octet(block, w), 4, w / 4 % 2, 0);
}

static const struct format INT8_PACKED_format = {.code_limit = SIGNED_BYTES};

CODES(INT8_PACKED)
{
    return bytes_at(block, w) ^ format.bias * EACH_BYTE;
}
