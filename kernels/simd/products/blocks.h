/* The product of one block of quantized weights with a few tokens. Each lane is a row of weights and meets the same
 * input codes, so no sum crosses lanes, and blocks are chained exactly as chain_block() does it. */
#pragma once

#include "kernels/simd/products/formats.h"

enum { TILE_TOKENS = 4, TILE_VECTORS = 2 };

/* Blocks are worked through in runs, with a step of lookahead for each. */
enum { RUN_WEIGHTS = 32, RUN_QUADS = RUN_WEIGHTS / QUAD_WEIGHTS };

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

/* Whether a slab holds codes times their scales, which leaves its many tokens one plain sum for the whole block. */
INLINE bool is_folded(struct format format)
{
    return PARTIALS_ARE_LANES && format.can_fold;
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

/* The sums of a block of 32. */
INLINE shorts input_sums(const void *input)
{
    return (shorts)spread_word(((const struct input_32 *)input)->sums);
}

/* A set whose dot product can pick a quad out of a vector says so, and supplies this itself. */
#ifndef PICKS_QUADS
INLINE ints add_input_quad(struct format format, ints partial, words codes, const uint8_t *inputs, size_t quad)
{
    return add_quads(format, partial, codes, spread_word(inputs + quad * QUAD_WEIGHTS));
}
#endif

/* Adds the products of `count` quads from `first`: they share a scale, and fit one partial sum. */
INLINE void add_span(struct format format, struct tile tile, const uint8_t *const *inputs, size_t first, unsigned count,
                     tile_sums sums)
{
    bool is_scaled = format.group_weights && (tile.is_packed || !is_folded(format));
    bool goes_on = PARTIALS_ARE_LANES && format.group_weights && !is_scaled;
    tile_sums partials = {0};
    UNROLL
    for (unsigned i = 0; i < sum_count(tile); i++) {
        if (goes_on)
            partials[i] = sums[i];
        else if (format.bias && !format.group_weights)
            partials[i] = cancel_bias(format, input_sums(inputs[place_of(tile, i).token]));
    }
    UNROLL
    for (unsigned q = 0; q < count; q++) {
        words codes[TILE_VECTORS];
        UNROLL
        for (unsigned v = 0; v < tile.vector_count; v++)
            codes[v] =
                tile.is_packed ? codes_at(format, tile.block, first + q) : tile.codes[(first + q) * TILE_VECTORS + v];
        UNROLL
        for (unsigned i = 0; i < sum_count(tile); i++) {
            struct place at = place_of(tile, i);
            const uint8_t *quads = inputs[at.token] + first * QUAD_WEIGHTS;
            partials[i] = add_input_quad(format, partials[i], codes[at.vector], quads, q);
        }
    }
    UNROLL
    for (unsigned i = 0; i < sum_count(tile); i++) {
        const ints *scales = tile.factors[place_of(tile, i).vector].scales;
        if (is_scaled)
            sums[i] =
                add_scaled_partial(format, sums[i], partials[i], scales[first * QUAD_WEIGHTS / format.group_weights]);
        else
            sums[i] = goes_on ? partials[i] : add_partial(format, sums[i], partials[i]);
    }
}

INLINE void add_run(struct format format, struct tile tile, const uint8_t *const *inputs, size_t run, tile_sums sums,
                    struct lookahead *ahead)
{
    unsigned group_quads = (format.group_weights ? format.group_weights : RUN_WEIGHTS) / QUAD_WEIGHTS;
    unsigned span = MIN(group_quads, partial_quads(format));
    fetch_step(ahead);
    UNROLL
    for (unsigned q = 0; q < RUN_QUADS; q += span)
        add_span(format, tile, inputs, run * RUN_QUADS + q, span, sums);
}

/* sum + Σ over the groups of sum factor · Σ input codes */
INLINE ints add_input_sums(struct format format, const struct factors *factors, const void *input, ints sum)
{
    if (!format.group_weights)
        return add_pairs(sum, input_sums(input), (shorts)spread_int(EACH_SHORT));
    const struct input_256 *block = input;
    const int16_t *sums = format.group_weights == 16 ? block->sums_16 : block->sums_32;
    UNROLL
    for (unsigned g = 0; g < format.block_weights / format.group_weights; g += 2)
        sum = add_pairs(sum, factors->sum_factors[g / 2], (shorts)spread_word(sums + g));
    return sum;
}

INLINE floats chain(struct format format, const struct factors *factors, const void *input, ints sum, floats total)
{
    if (format.bias && format.group_weights)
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
