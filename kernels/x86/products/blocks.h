/* The product of one block of quantized weights with a few tokens. Each lane is a row of weights and meets the same
 * input codes, so no sum crosses lanes, and blocks are chained exactly as chain_block() does it. */
#pragma once

#include "kernels/x86/products/formats.h"
#include "kernels/x86/products/inputs.h"
#include "kernels/x86/products/rows.h"

enum { BLOCK_WORD_LIMIT = 64, GROUP_LIMIT = 16, TILE_TOKENS = 4, TILE_VECTORS = 2 };

/* Blocks are worked through in runs, with a step of lookahead for each. */
enum { RUN_WEIGHTS = 32, RUN_QUADS = RUN_WEIGHTS / QUAD_WEIGHTS };

/* All of a block but its codes. */
struct factors {
    floats d, negative_dmin;
    ints scales[GROUP_LIMIT];
    shorts sum_factors[GROUP_LIMIT / 2]; /* for the input's sums: minimums, or else -bias · scale */
};

/* Some vectors of rows and some tokens. The weights are in `codes`, which has TILE_VECTORS places for each quad, or
 * still packed in `block`. */
struct tile {
    unsigned vector_count, token_count;
    bool is_packed;
    struct block block;
    const words *codes;
    const struct factors *factors;
};

INLINE size_t input_block_bytes(struct format format)
{
    return format.block_weights == 32 ? sizeof(struct input_32) : sizeof(struct input_256);
}

INLINE struct block transpose_block(struct format format, const uint8_t *const *rows, size_t b, words *room)
{
    size_t offset = b * format.block_bytes;
    unsigned body_bytes = (format.block_bytes - format.body) / PIECE_BYTES * PIECE_BYTES;
    struct block block = {room, format.body, body_bytes, format.body ? 0 : format.block_bytes - PIECE_BYTES};
    UNROLL
    for (unsigned done = 0; done < body_bytes; done += PIECE_BYTES)
        transpose_piece(rows, offset + format.body + done, room + done / 4);
    if (body_bytes < format.block_bytes)
        transpose_piece(rows, offset + block.spare_offset, room + body_bytes / 4);
    return block;
}

INLINE words unpack_codes(struct format format, struct block block, unsigned quad)
{
    words codes = quad_at(format, block, quad * QUAD_WEIGHTS).codes;
    return format.code_bits == SIGNED_BYTES ? codes ^ SIGNED_BYTE_BIAS * 0x01010101u : codes;
}

/* Bytes `which` and `which` + 2 of each lane, with their signs. */
INLINE shorts byte_pairs(words bytes, unsigned which)
{
    return (shorts)(which ? bytes : bytes << 8) >> 8;
}

INLINE void unpack_factors(struct format format, struct block block, struct factors *factors)
{
    struct quad first = quad_at(format, block, 0);
    factors->d = widen_halves(first.d);
    if (format.has_minimums)
        factors->negative_dmin = -widen_halves(first.dmin);
    unsigned group_count = format.group_weights ? format.block_weights / format.group_weights : 0;
    UNROLL
    for (unsigned g = 0; g < group_count; g++) {
        struct quad quad = quad_at(format, block, g * format.group_weights);
        shorts scales = byte_pairs(quad.scales, g % 2);
        factors->scales[g] = scale_from(scales, g / 2 % 2, format.code_bits);
        if (g % 4 < 2)
            factors->sum_factors[paired_place(g) / 2] =
                format.has_minimums ? byte_pairs(quad.minimums, g % 2) : scales * (int16_t)-format.bias;
    }
}

/* A tile has a sum for each token and vector of rows. */
typedef ints tile_sums[TILE_TOKENS * TILE_VECTORS];

struct place {
    unsigned token, vector;
};

INLINE unsigned sum_count(struct tile tile)
{
    return tile.token_count * tile.vector_count;
}

INLINE struct place place_of(struct tile tile, unsigned sum)
{
    return (struct place){sum / tile.vector_count, sum % tile.vector_count};
}

/* Adds the products of `count` quads from `first`: they share a scale, and fit one partial sum. */
INLINE void add_span(struct format format, struct tile tile, const uint8_t *const *inputs, size_t first, unsigned count,
                     tile_sums sums)
{
    tile_sums partials = {0};
    UNROLL
    for (unsigned q = 0; q < count; q++) {
        words codes[TILE_VECTORS];
        UNROLL
        for (unsigned v = 0; v < tile.vector_count; v++)
            codes[v] = tile.is_packed ? unpack_codes(format, tile.block, first + q)
                                      : tile.codes[(first + q) * TILE_VECTORS + v];
        UNROLL
        for (unsigned i = 0; i < sum_count(tile); i++) {
            struct place at = place_of(tile, i);
            ints quad = spread_word(inputs[at.token] + (first + q) * QUAD_WEIGHTS);
            partials[i] = add_quads(partials[i], codes[at.vector], quad, format.code_bits);
        }
    }
    UNROLL
    for (unsigned i = 0; i < sum_count(tile); i++) {
        const ints *scales = tile.factors[place_of(tile, i).vector].scales;
        sums[i] = format.group_weights
                      ? add_scaled_partial(sums[i], partials[i], scales[first / (format.group_weights / QUAD_WEIGHTS)],
                                           format.code_bits)
                      : add_partial(sums[i], partials[i], format.code_bits);
    }
}

INLINE void add_run(struct format format, struct tile tile, const uint8_t *const *inputs, size_t run, tile_sums sums,
                    struct lookahead *ahead)
{
    unsigned group_quads = (format.group_weights ? format.group_weights : RUN_WEIGHTS) / QUAD_WEIGHTS;
    unsigned span = MIN(group_quads, partial_quads(format.code_bits));
    fetch_step(ahead);
    UNROLL
    for (unsigned q = 0; q < RUN_QUADS; q += span)
        add_span(format, tile, inputs, run * RUN_QUADS + q, span, sums);
}

/* sum + Σ over the groups of sum factor · Σ input codes */
INLINE ints add_input_sums(struct format format, const struct factors *factors, const void *input, ints sum)
{
    if (!format.group_weights)
        return sum - spread_int(((const struct input_32 *)input)->sum) * (int32_t)format.bias;
    const struct input_256 *block = input;
    const int16_t *sums = format.group_weights == 16 ? block->sums_16 : block->sums_32;
    UNROLL
    for (unsigned g = 0; g < format.block_weights / format.group_weights; g += 2)
        sum = add_pairs(sum, factors->sum_factors[g / 2], (shorts)spread_word(sums + g));
    return sum;
}

INLINE floats chain(struct format format, const struct factors *factors, const void *input, ints sum, floats total)
{
    if (format.bias)
        sum = add_input_sums(format, factors, input, sum);
    floats term = factors->d * __builtin_convertvector(sum, floats);
    if (format.has_minimums) {
        ints min_sum = add_input_sums(format, factors, input, (ints){0});
        term = fused(factors->negative_dmin, __builtin_convertvector(min_sum, floats), term);
    }
    float scale =
        format.block_weights == 32 ? ((const struct input_32 *)input)->scale : ((const struct input_256 *)input)->scale;
    return fused(spread_float(scale), term, total);
}

/* Chains block `b` onto `totals`, which has TILE_VECTORS places for each token. */
INLINE void multiply_block(struct format format, struct tile tile, const void *const *input_rows, size_t b,
                           floats *totals, struct lookahead *ahead)
{
    const uint8_t *inputs[TILE_TOKENS];
    UNROLL
    for (unsigned t = 0; t < tile.token_count; t++)
        inputs[t] = (const uint8_t *)input_rows[t] + b * input_block_bytes(format);
    tile_sums sums = {0};
    if (tile.is_packed) { // NOLINT(bugprone-branch-clone): unpacking needs each run's place as a constant
        UNROLL
        for (size_t run = 0; run < format.block_weights / RUN_WEIGHTS; run++)
            add_run(format, tile, inputs, run, sums, ahead);
    } else {
        for (size_t run = 0; run < format.block_weights / RUN_WEIGHTS; run++)
            add_run(format, tile, inputs, run, sums, ahead);
        /* Or the compiler loads the factors before the loop, and spills the sums to make room. */
        if (format.group_weights)
            __asm__ volatile("" ::: "memory");
    }
    UNROLL
    for (unsigned i = 0; i < sum_count(tile); i++) {
        struct place at = place_of(tile, i);
        floats *total = &totals[at.token * TILE_VECTORS + at.vector];
        *total = chain(format, &tile.factors[at.vector], inputs[at.token], sums[i], *total);
    }
}
