/* What the products ask of the compiler. Their loops are written once, over a type's description and a tile's shape,
 * and become straight code when those are constants.
 *
 * An instruction set is a file that defines the constants below, includes this header, supplies the operations that it
 * declares and then includes products.h.
 *
 *   LANES                               of 32 bits, in a vector
 *   EACH_PIECE(...)                     its arguments, once for each 16 bytes of a vector
 *   SIGNED_BYTE_BIAS                    what add_quads() wants added to signed bytes
 *   PARTIALS_ARE_LANES                  whether a partial sum is simply a 32-bit sum
 *   FEW_TOKENS                          2 to 4: up to how many take codes faster as they are unpacked than from a slab
 *   FLOAT_TILE_TOKENS, STRETCH_COLUMNS  the shape of a tile of float weights */
#pragma once

#include "kernels/cpu/product_kernels.h"
#include "kernels/layouts.h"

/* Emulated vectors and sanitizers would take minutes to compile that way, so they get one slow copy of each loop. */
#if defined(EMULATED_INTRINSICS) || defined(__SANITIZE_ADDRESS__)
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 64")
#endif
#endif

typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
typedef int8_t chars __attribute__((vector_size(4 * LANES)));
typedef uint8_t uchars __attribute__((vector_size(4 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));

#define EACH_BYTE 0x01010101u
#define EACH_SHORT 0x00010001u

/* A quad is four codes in the bytes of one lane, and an octet is eight in its nibbles: the first four in the low ones.
 */
enum { QUAD_WEIGHTS = 4, OCTET_WEIGHTS = 8 };

/* Rows are turned into lanes a piece at a time. */
enum { PIECE_BYTES = 16, PIECE_WORDS = 4 };

enum { SIGNED_BYTES = 255 };

/* The constants of a quantized type. */
struct format {
    unsigned body;          /* the offset of the first byte from which codes lie in whole words */
    unsigned code_limit;    /* the largest code, all being unsigned and below 128; or SIGNED_BYTES */
    unsigned bias;          /* what those codes exceed the true ones by */
    unsigned group_weights; /* that share a scale, 16 or 32; 0 if the block has no scale but d */
    bool has_minimums;
    bool can_fold; /* a code times its scale is still below 128 */
    /* Filled in by completed(). */
    enum weight_type type;
    unsigned block_weights, block_bytes;
};

/* Both forms of a table of codebooks.h. */
struct codebook {
    const uint16_t *entries;
    const uint32_t *octets; /* NULL if an entry is for four weights */
    unsigned entry_count;
};

INLINE ints spread_int(int32_t value);
INLINE floats spread_float(float value);
INLINE floats fused(floats a, floats b, floats addend);
/* LANES values of a float type, at any address. */
INLINE floats load_floats(enum weight_type type, const void *values);
/* From the low half of each lane. */
INLINE floats widen_halves(words halves);
/* join_lanes() of formulas.h. */
INLINE float join_sums(const float lanes[SUM_LANES]);
INLINE ints larger(ints a, ints b);
INLINE int32_t largest_lane(ints values);
/* Rounds SUM_LANES values, times `factor`, to bytes, and returns their sum. */
INLINE int32_t round_to_bytes(const float *values, float factor, int8_t *codes);

/* Lane r of piece[i] becomes the word at rows[r] + offset + 4 i. */
INLINE void transpose_piece(const uint8_t *const *rows, size_t offset, words piece[PIECE_WORDS]);
/* Each byte of `places` picks one of the 16 in the same piece of `table`, or gives 0 if its top bit is set. */
INLINE words shuffle_bytes(words table, words places);
/* The entries that both shorts of each lane index. */
INLINE words look_up(struct codebook codebook, const words *indices);
/* Gives an octet for the lower short of each lane, and one for the upper. */
INLINE void look_up_octets(struct codebook codebook, const words *indices, words octets[2]);

/* A partial sum holds up to partial_quads() products of quads, in a form of the set's choosing. */
INLINE unsigned partial_quads(struct format format);
#ifndef PICKS_QUADS /* see blocks.h */
INLINE ints add_quads(struct format format, ints partial, words codes, ints inputs);
#endif
INLINE ints add_partial(struct format format, ints sum, ints partial);
/* sum + partial · scale, where scale_from() made the scale from one of each lane's two shorts. */
INLINE ints add_scaled_partial(struct format format, ints sum, ints partial, ints scale);
INLINE ints scale_from(struct format format, shorts pairs, unsigned which);
/* The partial sum that cancels the bias of a block of 32, from the sums of `struct input_32`. */
INLINE ints cancel_bias(struct format format, shorts sums);
/* sum + the dot product of each lane's two shorts. */
INLINE ints add_pairs(ints sum, shorts a, shorts b);

/* Four bytes in every lane. */
INLINE ints spread_word(const void *address)
{
    int32_t word;
    memcpy(&word, address, sizeof word);
    return spread_int(word);
}

INLINE size_t index_at(const words *indices, size_t place)
{
    uint16_t index;
    memcpy(&index, (const uint8_t *)indices + place * sizeof index, sizeof index);
    return index;
}
