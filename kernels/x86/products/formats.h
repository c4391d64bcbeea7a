/* Each quantized type, described once for every instruction set: layouts.h again, but a row to a lane and four weights
 * at a time. A type NAME needs a NAME_format and a NAME_quad(). */
#pragma once

#include "kernels/x86/products/base.h"

struct format {
    unsigned body;          /* the offset of the first byte from which codes lie in whole words */
    unsigned code_bits;     /* or SIGNED_BYTES */
    unsigned bias;          /* what unsigned codes exceed the true ones by */
    unsigned group_weights; /* that share a scale, 16 or 32; 0 if the block has no scale but d */
    bool has_minimums;
    /* From types.h. */
    enum weight_type type;
    unsigned block_weights, block_bytes;
};

/* One block of LANES rows: the whole pieces of its body, then the first or last piece for any bytes left over. */
struct block {
    const words *words;
    unsigned body, body_bytes, spare_offset;
};

/* What a block holds for weights w to w + 3. The compiler drops what a caller leaves unused. */
struct quad {
    words codes;
    words scales, minimums; /* signed bytes: those of the four groups, from a multiple of four, that include w */
    words d, dmin;          /* halves */
};

/* The bytes from `offset` to the end of their word. */
INLINE words bytes_at(struct block block, unsigned offset)
{
    bool in_body = offset >= block.body && offset < block.body + block.body_bytes;
    unsigned place = in_body ? offset - block.body : block.body_bytes + offset - block.spare_offset;
    return block.words[place / 4] >> (place % 4 * 8);
}

/* Bit field `field`, of `width` bits, of each byte, moved to bit `to`. */
INLINE words fields(words bytes, unsigned width, unsigned field, unsigned to)
{
    unsigned from = width * field;
    return (from > to ? bytes >> (from - to) : bytes << (to - from)) & (((1u << width) - 1) << to) * 0x01010101;
}

INLINE words nibbles(struct block block, unsigned offset, unsigned field)
{
    return fields(bytes_at(block, offset), 4, field, 0);
}

/* Bits w to w + 3 of a string of bits, one to each byte, at bit `to`. */
INLINE words single_bits(struct block block, unsigned offset, unsigned w, unsigned to)
{
    return (bytes_at(block, offset + w / 8) >> w % 8 & 15) * (0x00204081u << to) & 0x01010101u << to;
}

static const struct format Q8_0_format = {.body = Q8_0_CODES, .code_bits = SIGNED_BYTES};

INLINE struct quad Q8_0_quad(struct block block, unsigned w)
{
    return (struct quad){.codes = bytes_at(block, Q8_0_CODES + w), .d = bytes_at(block, Q8_0_D)};
}

static const struct format Q4_0_format = {.body = Q4_0_NIBBLES, .code_bits = 4, .bias = 8};

INLINE struct quad Q4_0_quad(struct block block, unsigned w)
{
    return (struct quad){.codes = nibbles(block, Q4_0_NIBBLES + w % 16, w / 16), .d = bytes_at(block, Q4_0_D)};
}

static const struct format Q5_0_format = {.body = Q5_0_NIBBLES, .code_bits = 5, .bias = 16};

INLINE struct quad Q5_0_quad(struct block block, unsigned w)
{
    return (struct quad){.codes = nibbles(block, Q5_0_NIBBLES + w % 16, w / 16) | single_bits(block, Q5_0_HIGH, w, 4),
                         .d = bytes_at(block, Q5_0_D)};
}

/* All but the codes of Q4_K and Q5_K: see six_bit_pair(). */
INLINE struct quad with_six_bit_pairs(struct block block, unsigned w, words codes)
{
    words scales = bytes_at(block, Q4_K_SCALES), minimums = bytes_at(block, Q4_K_SCALES + 4);
    return (struct quad){.codes = codes,
                         .scales = w < 128 ? fields(scales, 6, 0, 0)
                                           : nibbles(block, Q4_K_SCALES + 8, 0) | fields(scales, 2, 3, 4),
                         .minimums = w < 128 ? fields(minimums, 6, 0, 0)
                                             : nibbles(block, Q4_K_SCALES + 8, 1) | fields(minimums, 2, 3, 4),
                         .d = bytes_at(block, Q4_K_D),
                         .dmin = bytes_at(block, Q4_K_DMIN)};
}

static const struct format Q4_K_format = {.code_bits = 4, .group_weights = 32, .has_minimums = true};

INLINE struct quad Q4_K_quad(struct block block, unsigned w)
{
    return with_six_bit_pairs(block, w, nibbles(block, Q4_K_NIBBLES + w / 64 * 32 + w % 32, w / 32 % 2));
}

static const struct format Q5_K_format = {.code_bits = 5, .group_weights = 32, .has_minimums = true};

INLINE struct quad Q5_K_quad(struct block block, unsigned w)
{
    words low = nibbles(block, Q5_K_NIBBLES + w / 64 * 32 + w % 32, w / 32 % 2);
    return with_six_bit_pairs(block, w, low | fields(bytes_at(block, Q5_K_HIGH + w % 32), 1, w / 32, 4));
}

static const struct format Q6_K_format = {.code_bits = 6, .bias = 32, .group_weights = 16};

INLINE struct quad Q6_K_quad(struct block block, unsigned w)
{
    words low = nibbles(block, Q6_K_NIBBLES + w / 128 * 64 + w % 64, w / 64 % 2);
    words high = fields(bytes_at(block, Q6_K_HIGH + w / 128 * 32 + w % 32), 2, w / 32 % 4, 4);
    return (struct quad){
        .codes = low | high, .scales = bytes_at(block, Q6_K_SCALES + w / 64 * 4), .d = bytes_at(block, Q6_K_D)};
}

INLINE struct format completed(struct format format, enum weight_type type, unsigned block_weights,
                               unsigned block_bytes)
{
    format.type = type;
    format.block_weights = block_weights;
    format.block_bytes = block_bytes;
    if (format.code_bits == SIGNED_BYTES)
        format.bias = SIGNED_BYTE_BIAS;
    return format;
}

INLINE struct quad quad_at(struct format format, struct block block, unsigned w)
{
    switch (format.type) {
#define AS_CASE(name, ...) \
    case TYPE_##name:      \
        return name##_quad(block, w);
        QUANTIZED_TYPES(AS_CASE)
#undef AS_CASE
    default:
        __builtin_unreachable();
    }
}
