/* What the products ask of the compiler. Their loops are written once, over a type's description and a tile's shape,
 * and become straight code when those are constants.
 *
 * An instruction set is a file that defines LANES, SIGNED_BYTE_BIAS and the shape of a float tile, includes this
 * header, supplies the operations declared below and then includes products.h. */
#pragma once

#include "kernels/cpu/kernels.h"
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
typedef float floats __attribute__((vector_size(4 * LANES)));

/* A quad is four codes in the bytes of one lane. Codes are unsigned and `code_bits` wide, or else signed bytes. */
enum { QUAD_WEIGHTS = 4, SIGNED_BYTES = 8 };

/* Rows are turned into lanes a piece at a time. */
enum { PIECE_BYTES = 16, PIECE_WORDS = 4 };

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

/* A partial sum starts at zero and holds up to partial_quads() products of quads, in a form of the set's choosing. */
INLINE unsigned partial_quads(unsigned code_bits);
INLINE ints add_quads(ints partial, words codes, ints inputs, unsigned code_bits);
INLINE ints add_partial(ints sum, ints partial, unsigned code_bits);
/* sum + partial · scale, where scale_from() made the scale from one of each lane's two shorts. */
INLINE ints add_scaled_partial(ints sum, ints partial, ints scale, unsigned code_bits);
INLINE ints scale_from(shorts pairs, unsigned which, unsigned code_bits);
/* sum + the dot product of each lane's two shorts. */
INLINE ints add_pairs(ints sum, shorts a, shorts b);
