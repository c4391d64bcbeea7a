/* A block of LANES rows, a row to a lane, and how the descriptions of types get at its bits. */
#pragma once

#include "kernels/simd/products/base.h"

enum { BLOCK_WORD_LIMIT = 64, BLOCK_OCTET_LIMIT = 256 / OCTET_WEIGHTS };

struct block {
    /* The whole pieces of the body, then the block's first piece and its last, where the body leaves bytes out. */
    const words *words;
    unsigned body, body_bytes, block_bytes;
    const words *octets; /* of a codebook type, once looked up */
};

/* All of a block but its codes. The compiler drops what a caller leaves unused. */
struct header {
    floats d, dmin;
    words scales, minimums; /* signed bytes, of four groups */
};

INLINE struct block transpose_block(struct format format, const uint8_t *const *rows, size_t b,
                                    words room[BLOCK_WORD_LIMIT])
{
    size_t offset = b * format.block_bytes;
    unsigned body_bytes = (format.block_bytes - format.body) / PIECE_BYTES * PIECE_BYTES;
    UNROLL
    for (unsigned done = 0; done < body_bytes; done += PIECE_BYTES)
        transpose_piece(rows, offset + format.body + done, room + done / 4);
    if (format.body > 0)
        transpose_piece(rows, offset, room + body_bytes / 4);
    if (format.body + body_bytes < format.block_bytes)
        transpose_piece(rows, offset + format.block_bytes - PIECE_BYTES, room + body_bytes / 4 + PIECE_WORDS);
    return (struct block){room, format.body, body_bytes, format.block_bytes, NULL};
}

/* Among the bytes of `words`. */
INLINE unsigned place_of_byte(struct block block, unsigned offset)
{
    if (offset < block.body)
        return block.body_bytes + offset;
    if (offset < block.body + block.body_bytes)
        return offset - block.body;
    return block.body_bytes + 2 * PIECE_BYTES + offset - block.block_bytes;
}

/* The bytes from `offset` to the end of their word. */
INLINE words bytes_at(struct block block, unsigned offset)
{
    unsigned place = place_of_byte(block, offset);
    return block.words[place / 4] >> (place % 4 * 8);
}

/* Four bytes, even where they straddle two words. */
INLINE words word_at(struct block block, unsigned offset)
{
    unsigned first = 4 - place_of_byte(block, offset) % 4;
    return first == 4 ? bytes_at(block, offset)
                      : bytes_at(block, offset) | bytes_at(block, offset + first) << first * 8;
}

INLINE floats half_at(struct block block, unsigned offset)
{
    return widen_halves(bytes_at(block, offset));
}

/* Moves bit `from` to bit `to`. */
INLINE words moved(words bits, unsigned from, unsigned to)
{
    return from > to ? bits >> (from - to) : bits << (to - from);
}

/* Bit field `field`, of `width` bits, of each byte, moved to bit `to`. */
INLINE words fields(words packed, unsigned width, unsigned field, unsigned to)
{
    return moved(packed, width * field, to) & (((1u << width) - 1) << to) * EACH_BYTE;
}

INLINE words nibbles(struct block block, unsigned offset, unsigned field)
{
    return fields(bytes_at(block, offset), 4, field, 0);
}

/* The first four fields of `width` bits, one to each byte. */
INLINE words spread_fields(words bits, unsigned width)
{
    unsigned one = (1u << width) - 1, two = (1u << 2 * width) - 1;
    words pairs = (bits & two) | (moved(bits, 2 * width, 16) & two << 16);
    return (pairs & one * EACH_SHORT) | (moved(pairs, width, 8) & (one << 8) * EACH_SHORT);
}

/* Bits w to w + 3 of a string of bits, one to each byte, at bit `to`. */
INLINE words single_bits(struct block block, unsigned offset, unsigned w, unsigned to)
{
    return (bytes_at(block, offset + w / 8) >> w % 8 & 15) * (0x00204081u << to) & EACH_BYTE << to;
}

enum { NO_BYTE = 0x80 };

/* Those bytes of each lane, or 0 for NO_BYTE. */
INLINE words pick_bytes(words lanes, unsigned first, unsigned second, unsigned third, unsigned fourth)
{
    const words starts = {EACH_PIECE(0, 4, 8, 12)};
    return shuffle_bytes(lanes, starts * EACH_BYTE + (first | second << 8 | third << 16 | fourth << 24));
}

/* Exchanges the bits of `mask` with those `distance` above them. */
INLINE words swap_bits(words bits, uint32_t mask, unsigned distance)
{
    words difference = (bits ^ bits >> distance) & mask;
    return bits ^ difference ^ difference << distance;
}

#define LEVELS(...) ((chars){EACH_PIECE(__VA_ARGS__)})

/* The codes that the low or the high nibbles stand for, with the format's bias. */
INLINE words leveled(struct format format, chars levels, words octet, unsigned field)
{
    return shuffle_bytes((words)((uchars)levels + (uint8_t)format.bias), fields(octet, 4, field, 0));
}

INLINE words less_32(words scales)
{
    return (words)((uchars)scales - 32);
}

/* half_of_e8m0() of the lowest byte. Each formula is the larger where it holds. */
INLINE floats halves_of_e8m0(words exponents)
{
    exponents &= 255;
    return (floats)larger((ints)((exponents + 1) << 21), (ints)((exponents - 1) << 23));
}
