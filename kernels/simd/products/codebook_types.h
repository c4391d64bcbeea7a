/* The types that index a codebook. A block is first looked up whole, into octets of levels and signs, and is from then
 * on like any type of four bits. So in place of NAME_codes(), a type here has
 *
 *   NAME_LEVELS                    what the nibbles stand for
 *   NAME_octets(block, i, octets)  writes the four of weights 32 i to 32 i + 31 */
#pragma once

#include "kernels/codebooks.h"
#include "kernels/simd/products/plain_types.h"

#define OCTETS(name) INLINE void name##_octets(struct block block, unsigned i, words octets[4])
#define LOOK_UP(name, indices) look_up(name##_codebook, name##_ENTRIES, indices)

#define SIGN_BITS 0x88888888u

/* From the entry, for eight weights, in one of each lane's shorts. */
INLINE words octet_of_entry(words entries, unsigned which)
{
    unsigned low = 2 * which, high = low + 1;
    return pick_bytes(entries & 0x33333333, low, high, NO_BYTE, NO_BYTE) |
           pick_bytes(entries >> 2 & 0x33333333, NO_BYTE, NO_BYTE, low, high);
}

/* From each lane's two entries for four weights. */
INLINE words octet_of_entries(words entries)
{
    return swap_bits(entries, 0xf0f0, 12);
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

static const struct format IQ3_S_format = {.body = IQ_INDICES, .code_limit = 30, .bias = 15, .group_weights = 32};

OCTETS(IQ3_S)
{
    words high = bytes_at(block, IQ3_S_HIGH + i), signs = bytes_at(block, IQ3_S_SIGNS + 4 * i);
    UNROLL
    for (unsigned j = 0; j < 4; j++) {
        words indices = index_pair(block, IQ_INDICES + 8 * i + 2 * j) | high_pair(high, 2 * j, 1, 1);
        octets[j] = octet_of_entries(LOOK_UP(IQ3_S, indices)) | signs_of(signs, j);
    }
}

HEADER(IQ3_S)
{
    return (struct header){.d = half_at(block, IQ_D),
                           .scales = odd_scales(spread_fields(bytes_at(block, IQ3_S_SCALES + 2 * k), 4))};
}

static const struct format IQ3_XXS_format = {.body = IQ_INDICES, .code_limit = 124, .bias = 62, .group_weights = 32};

OCTETS(IQ3_XXS)
{
    words signs = even_signs(spread_fields(bytes_at(block, IQ3_XXS_TAILS + 4 * i), 7));
    UNROLL
    for (unsigned j = 0; j < 4; j++)
        octets[j] =
            octet_of_entries(LOOK_UP(IQ3_XXS, index_pair(block, IQ_INDICES + 8 * i + 2 * j))) | signs_of(signs, j);
}

HEADER(IQ3_XXS)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ3_XXS_UNIT,
                           .scales = odd_scales(scattered_fields(block, IQ3_XXS_TAILS + 16 * k, 4, 28, 4))};
}

#define IQ2_S_LEVELS IQ2_LEVELS
static const struct format IQ2_S_format = {.body = IQ_INDICES, .code_limit = 86, .bias = 43, .group_weights = 16};

OCTETS(IQ2_S)
{
    words high = bytes_at(block, IQ2_S_HIGH + i), signs = bytes_at(block, IQ2_S_SIGNS + 4 * i);
    UNROLL
    for (unsigned j = 0; j < 4; j += 2) {
        words entries = LOOK_UP(IQ2_S, index_pair(block, IQ_INDICES + 4 * i + j) | high_pair(high, 2 * j, 2, 2));
        octets[j] = octet_of_entry(entries, 0) | signs_of(signs, j);
        octets[j + 1] = octet_of_entry(entries, 1) | signs_of(signs, j + 1);
    }
}

HEADER(IQ2_S)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ2_UNIT,
                           .scales = odd_scales(spread_fields(bytes_at(block, IQ2_S_SCALES + 2 * k), 4))};
}

#define IQ2_XS_LEVELS IQ2_LEVELS
static const struct format IQ2_XS_format = {.body = IQ_INDICES, .code_limit = 86, .bias = 43, .group_weights = 16};

OCTETS(IQ2_XS)
{
    UNROLL
    for (unsigned j = 0; j < 4; j += 2) {
        words both = bytes_at(block, IQ_INDICES + 8 * i + 2 * j);
        words entries = LOOK_UP(IQ2_XS, both & 511 * EACH_SHORT), signs = even_signs(both >> 9 & 127 * EACH_SHORT);
        octets[j] = octet_of_entry(entries, 0) | signs_of(signs, 0);
        octets[j + 1] = octet_of_entry(entries, 1) | signs_of(signs, 2);
    }
}

HEADER(IQ2_XS)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ2_UNIT,
                           .scales = odd_scales(spread_fields(bytes_at(block, IQ2_XS_SCALES + 2 * k), 4))};
}

#define IQ2_XXS_LEVELS IQ2_LEVELS
static const struct format IQ2_XXS_format = {.body = IQ_INDICES, .code_limit = 86, .bias = 43, .group_weights = 32};

OCTETS(IQ2_XXS)
{
    words signs = even_signs(spread_fields(bytes_at(block, IQ2_XXS_TAILS + 8 * i), 7));
    UNROLL
    for (unsigned j = 0; j < 4; j += 2) {
        words entries = LOOK_UP(IQ2_XXS, index_pair(block, IQ_INDICES + 8 * i + j));
        octets[j] = octet_of_entry(entries, 0) | signs_of(signs, j);
        octets[j + 1] = octet_of_entry(entries, 1) | signs_of(signs, j + 1);
    }
}

HEADER(IQ2_XXS)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ2_UNIT,
                           .scales = odd_scales(scattered_fields(block, IQ2_XXS_TAILS + 32 * k, 8, 28, 4))};
}

/* SIGN_BITS where that bit is set. */
INLINE words all_signs(words bits, unsigned bit)
{
    return (words)((ints)(bits << (31 - bit)) >> 31) & SIGN_BITS;
}

#define IQ1_M_LEVELS IQ1_LEVELS
static const struct format IQ1_M_format = {.code_limit = 18, .bias = 9, .group_weights = 16};

OCTETS(IQ1_M)
{
    UNROLL
    for (unsigned j = 0; j < 4; j += 2) {
        words high = bytes_at(block, IQ1_M_HIGH + 2 * i + j / 2);
        words entries = LOOK_UP(IQ1_S, index_pair(block, IQ1_M_INDICES + 4 * i + j) | high_pair(high, 0, 4, 3));
        octets[j] = octet_of_entry(entries, 0) | all_signs(high, 3);
        octets[j + 1] = octet_of_entry(entries, 1) | all_signs(high, 7);
    }
}

HEADER(IQ1_M)
{
    words tops = scattered_fields(block, IQ1_M_SCALES, 2, 12, 4), pairs = tops | tops >> 4;
    return (struct header){.d = widen_halves(pick_bytes(pairs, 0, 2, NO_BYTE, NO_BYTE)) * IQ1_UNIT,
                           .scales = odd_scales(spread_fields(bytes_at(block, IQ1_M_SCALES + 2 * k), 3))};
}

#define IQ1_S_LEVELS IQ1_LEVELS
static const struct format IQ1_S_format = {.body = IQ_INDICES, .code_limit = 18, .bias = 9, .group_weights = 32};

OCTETS(IQ1_S)
{
    words high = bytes_at(block, IQ1_S_HIGH + 2 * i), signs = all_signs(high, 15);
    UNROLL
    for (unsigned j = 0; j < 4; j += 2) {
        words entries = LOOK_UP(IQ1_S, index_pair(block, IQ_INDICES + 4 * i + j) | high_pair(high, 3 * j, 3, 3));
        octets[j] = octet_of_entry(entries, 0) | signs;
        octets[j + 1] = octet_of_entry(entries, 1) | signs;
    }
}

HEADER(IQ1_S)
{
    return (struct header){.d = half_at(block, IQ_D) * IQ1_UNIT,
                           .scales = odd_scales(scattered_fields(block, IQ1_S_HIGH + 8 * k, 2, 12, 3))};
}
