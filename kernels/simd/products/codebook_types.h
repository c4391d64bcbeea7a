/* The types that index a codebook. A block is first looked up whole, into octets of levels and signs, and is from then
 * on like any type of four bits. So in place of NAME_codes(), a type here has
 *
 *   NAME_LEVELS             what the nibbles stand for
 *   NAME_CODEBOOK
 *   NAME_indices(block, n)  indices 2 n and 2 n + 1, in each lane's shorts
 *   NAME_signs(block, n)    the SIGN_BITS of octet n */
#pragma once

#include "kernels/codebooks.h"
#include "kernels/simd/products/plain_types.h"

#define INDICES(name) INLINE words name##_indices(struct block block, unsigned n)
#define SIGNS(name) INLINE words name##_signs(struct block block, unsigned n)
#define OF_QUADS(name) ((struct codebook){name##_codebook, NULL, name##_ENTRIES})
#define OF_OCTETS(name) ((struct codebook){name##_codebook, name##_codebook_octets, name##_ENTRIES})

#define SIGN_BITS 0x88888888u

INLINE unsigned index_pair_count(struct codebook codebook)
{
    return codebook.octets ? BLOCK_OCTET_LIMIT / 2 : BLOCK_OCTET_LIMIT;
}

/* The levels of octet `n`. Where one pair of indices gives two, `found` keeps the second for the next call. */
INLINE words octet_levels(struct codebook codebook, const words *indices, unsigned n, words found[2])
{
    if (!codebook.octets)
        return swap_bits(look_up(codebook, &indices[n]), 0xf0f0, 12);
    if (n % 2 == 0)
        look_up_octets(codebook, &indices[n / 2], found);
    return found[n % 2];
}

/* The bits of byte `which`, each as the top bit of its weight's nibble. Adding 7 carries any bit of a nibble there. */
INLINE words signs_of(words signs, unsigned which)
{
    return ((pick_bytes(signs, which, which, which, which) & 0x88442211) + 0x77777777) & SIGN_BITS;
}

/* Completes bytes of seven signs, so that an even number are negative. */
INLINE words even_signs(words sevens)
{
    const uchars parities = {EACH_PIECE(0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0)};
    return sevens | shuffle_bytes((words)parities, fields(sevens ^ sevens >> 4, 4, 0, 0));
}

/* Of octet `n`, where a byte holds each octet's signs. */
INLINE words stored_signs(struct block block, unsigned offset, unsigned n)
{
    return signs_of(bytes_at(block, offset + n / 4 * 4), n % 4);
}

/* The same where tails lie `stride` bytes apart. */
INLINE words tail_signs(struct block block, unsigned offset, unsigned stride, unsigned n)
{
    return signs_of(even_signs(spread_fields(bytes_at(block, offset + n / 4 * stride), 7)), n % 4);
}

INLINE words odd_scales(words numbers)
{
    return numbers + numbers + EACH_BYTE;
}

/* The field at bit `from` of each of four places that lie `stride` bytes apart. */
INLINE words scattered_fields(struct block block, unsigned offset, unsigned stride, unsigned from, unsigned width)
{
    words found = {0};
    UNROLL
    for (unsigned j = 0; j < 4; j++)
        found |= moved(bytes_at(block, offset + j * stride), from, 8 * j) & ((1u << width) - 1) << 8 * j;
    return found;
}

/* Two neighbouring bytes, as indices. */
INLINE words index_pair(struct block block, unsigned offset)
{
    unsigned first = place_of_byte(block, offset) % 4;
    return pick_bytes(bytes_at(block, offset - first), first, NO_BYTE, first + 1, NO_BYTE);
}

/* Two fields of `width` bits, at `from` and `stride` bits further on, as the high bytes of a pair of indices. */
INLINE words high_pair(words bits, unsigned from, unsigned stride, unsigned width)
{
    unsigned mask = (1u << width) - 1;
    return (moved(bits, from, 8) & mask << 8) | (moved(bits, from + stride, 24) & mask << 24);
}

#define IQ3_S_CODEBOOK OF_QUADS(IQ3_S)
static const struct format IQ3_S_format = {.body = IQ_INDICES, .code_limit = 30, .bias = 15, .group_weights = 32};

INDICES(IQ3_S)
{
    return index_pair(block, IQ_INDICES + 2 * n) | high_pair(bytes_at(block, IQ3_S_HIGH + n / 4), n % 4 * 2, 1, 1);
}

SIGNS(IQ3_S)
{
    return stored_signs(block, IQ3_S_SIGNS, n);
}

HEADER(IQ3_S)
{
    return (struct header){.d = half_at(block, IQ_D),
                           .scales = odd_scales(spread_fields(bytes_at(block, IQ3_S_SCALES + 2 * k), 4))};
}

#define IQ3_XXS_CODEBOOK OF_QUADS(IQ3_XXS)
static const struct format IQ3_XXS_format = {.body = IQ_INDICES, .code_limit = 124, .bias = 62, .group_weights = 32};

INDICES(IQ3_XXS)
{
    return index_pair(block, IQ_INDICES + 2 * n);
}

SIGNS(IQ3_XXS)
{
    return tail_signs(block, IQ3_XXS_TAILS, 4, n);
}

HEADER(IQ3_XXS)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ3_XXS_UNIT,
                           .scales = odd_scales(scattered_fields(block, IQ3_XXS_TAILS + 16 * k, 4, 28, 4))};
}

#define IQ2_S_LEVELS IQ2_LEVELS
#define IQ2_S_CODEBOOK OF_OCTETS(IQ2_S)
static const struct format IQ2_S_format = {.body = IQ_INDICES, .code_limit = 86, .bias = 43, .group_weights = 16};

INDICES(IQ2_S)
{
    return index_pair(block, IQ_INDICES + 2 * n) | high_pair(bytes_at(block, IQ2_S_HIGH + n / 2), n % 2 * 4, 2, 2);
}

SIGNS(IQ2_S)
{
    return stored_signs(block, IQ2_S_SIGNS, n);
}

HEADER(IQ2_S)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ1_IQ2_UNIT,
                           .scales = odd_scales(spread_fields(bytes_at(block, IQ2_S_SCALES + 2 * k), 4))};
}

#define IQ2_XS_LEVELS IQ2_LEVELS
#define IQ2_XS_CODEBOOK OF_OCTETS(IQ2_XS)
static const struct format IQ2_XS_format = {.body = IQ_INDICES, .code_limit = 86, .bias = 43, .group_weights = 16};

INDICES(IQ2_XS)
{
    return bytes_at(block, IQ_INDICES + 4 * n) & 511 * EACH_SHORT;
}

SIGNS(IQ2_XS)
{
    return signs_of(even_signs(bytes_at(block, IQ_INDICES + n / 2 * 4) >> 9 & 127 * EACH_SHORT), n % 2 * 2);
}

HEADER(IQ2_XS)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ1_IQ2_UNIT,
                           .scales = odd_scales(spread_fields(bytes_at(block, IQ2_XS_SCALES + 2 * k), 4))};
}

#define IQ2_XXS_LEVELS IQ2_LEVELS
#define IQ2_XXS_CODEBOOK OF_OCTETS(IQ2_XXS)
static const struct format IQ2_XXS_format = {.body = IQ_INDICES, .code_limit = 86, .bias = 43, .group_weights = 32};

INDICES(IQ2_XXS)
{
    return index_pair(block, IQ_INDICES + n / 2 * 8 + n % 2 * 2);
}

SIGNS(IQ2_XXS)
{
    return tail_signs(block, IQ2_XXS_TAILS, 8, n);
}

HEADER(IQ2_XXS)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ1_IQ2_UNIT,
                           .scales = odd_scales(scattered_fields(block, IQ2_XXS_TAILS + 32 * k, 8, 28, 4))};
}

/* SIGN_BITS where that bit is set. */
INLINE words all_signs(words bits, unsigned bit)
{
    return (words)((ints)(bits << (31 - bit)) >> 31) & SIGN_BITS;
}

#define IQ1_M_LEVELS IQ1_LEVELS
#define IQ1_M_CODEBOOK OF_OCTETS(IQ1_S)
static const struct format IQ1_M_format = {.code_limit = 18, .bias = 9, .group_weights = 16};

INDICES(IQ1_M)
{
    return index_pair(block, IQ1_M_INDICES + 2 * n) | high_pair(bytes_at(block, IQ1_M_HIGH + n), 0, 4, 3);
}

SIGNS(IQ1_M)
{
    return all_signs(bytes_at(block, IQ1_M_HIGH + n / 2), n % 2 * 4 + 3);
}

HEADER(IQ1_M)
{
    words tops = scattered_fields(block, IQ1_M_SCALES, 2, 12, 4), pairs = tops | tops >> 4;
    return (struct header){.d = widen_halves(pick_bytes(pairs, 0, 2, NO_BYTE, NO_BYTE)) * IQ1_IQ2_UNIT,
                           .scales = odd_scales(spread_fields(bytes_at(block, IQ1_M_SCALES + 2 * k), 3))};
}

#define IQ1_S_LEVELS IQ1_LEVELS
#define IQ1_S_CODEBOOK OF_OCTETS(IQ1_S)
static const struct format IQ1_S_format = {.body = IQ_INDICES, .code_limit = 18, .bias = 9, .group_weights = 32};

INDICES(IQ1_S)
{
    return index_pair(block, IQ_INDICES + 2 * n) | high_pair(bytes_at(block, IQ1_S_HIGH + n / 2 * 2), n % 2 * 6, 3, 3);
}

SIGNS(IQ1_S)
{
    return all_signs(bytes_at(block, IQ1_S_HIGH + n / 4 * 2), 15);
}

HEADER(IQ1_S)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ1_IQ2_UNIT,
                           .scales = odd_scales(scattered_fields(block, IQ1_S_HIGH + 8 * k, 2, 12, 3))};
}
