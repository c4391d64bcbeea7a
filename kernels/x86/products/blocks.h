/* The product of one block of quantized weights with a few tokens. Each lane is a row of weights and meets the same
 * input codes, so no sum crosses lanes, and blocks are chained exactly as chain_block() does it. */
#pragma once

#include "kernels/x86/products/formats.h"
#include "kernels/x86/products/inputs.h"
#include "kernels/x86/products/rows.h"

enum { BLOCK_WORD_LIMIT = 64, GROUP_LIMIT = 16, RUN_WEIGHTS = 32, TILE_VECTORS = 2 };

/* All of a block but its codes. */
struct factors {
    floats d, negative_dmin;
    ints scales[GROUP_LIMIT];
    shorts sum_factors[GROUP_LIMIT / 2]; /* for the input's sums: minimums, or else -bias · scale */
};

/* Where a tile's weights are: still packed in `block`, or in `codes`, which has each quad's vectors together. */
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

INLINE struct block transpose_block(struct format format, const uint8_t *const *rows, size_t offset, words *room)
{
    unsigned body_bytes = (format.block_bytes - format.body) / PIECE_BYTES * PIECE_BYTES;
    struct block block = {room, format.body, body_bytes, format.body ? 0 : format.block_bytes - PIECE_BYTES};
    UNROLL
    for (unsigned done = 0; done < body_bytes; done += PIECE_BYTES)
        transpose_piece(rows, offset + format.body + done, room + done / 4);
    if (body_bytes < format.block_bytes)
        transpose_piece(rows, offset + block.spare_offset, room + body_bytes / 4);
    return block;
}

INLINE words unpack_codes(struct format format, struct block block, unsigned w)
{
    words codes = quad_at(format, block, w).codes;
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

#define FOR_EACH_SUM(tile, t, v) \
    UNROLL for (unsigned t = 0; t < (tile).token_count; t++) UNROLL for (unsigned v = 0; v < (tile).vector_count; v++)

typedef ints tile_sums[TILE_TOKENS][TILE_VECTORS];

/* Adds the products of `count` weights from w: they share a scale, and fit one partial sum. */
INLINE void add_span(struct format format, struct tile tile, const uint8_t *const *inputs, size_t w, unsigned count,
                     tile_sums sums)
{
    tile_sums partials;
    FOR_EACH_SUM(tile, t, v)
    partials[t][v] = (ints){0};
    UNROLL
    for (unsigned i = 0; i < count; i += QUAD_WEIGHTS)
        FOR_EACH_SUM(tile, t, v)
        {
            words codes = tile.is_packed ? unpack_codes(format, tile.block, w + i)
                                         : tile.codes[(w / QUAD_WEIGHTS + i / QUAD_WEIGHTS) * tile.vector_count + v];
            partials[t][v] = add_quads(partials[t][v], codes, spread_word(inputs[t] + w + i), format.code_bits);
        }
    FOR_EACH_SUM(tile, t, v)
    sums[t][v] = format.group_weights
                     ? add_scaled_partial(sums[t][v], partials[t][v], tile.factors[v].scales[w / format.group_weights],
                                          format.code_bits)
                     : add_partial(sums[t][v], partials[t][v], format.code_bits);
}

INLINE void add_run(struct format format, struct tile tile, const uint8_t *const *inputs, size_t w, tile_sums sums)
{
    unsigned group_weights = format.group_weights ? format.group_weights : RUN_WEIGHTS;
    unsigned span = MIN(group_weights / QUAD_WEIGHTS, partial_quads(format.code_bits)) * QUAD_WEIGHTS;
    UNROLL
    for (unsigned i = 0; i < RUN_WEIGHTS; i += span)
        add_span(format, tile, inputs, w + i, span, sums);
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

/* Chains one block onto `totals`, given each token's block of input. Takes a step of lookahead for each run. */
INLINE void multiply_block(struct format format, struct tile tile, const uint8_t *const *inputs,
                           floats (*totals)[TILE_VECTORS], struct lookahead *ahead)
{
    tile_sums sums;
    FOR_EACH_SUM(tile, t, v)
    sums[t][v] = (ints){0};
    if (tile.is_packed) {
        UNROLL
        for (size_t w = 0; w < format.block_weights; w += RUN_WEIGHTS) {
            fetch_step(ahead);
            add_run(format, tile, inputs, w, sums);
        }
    } else {
        for (size_t w = 0; w < format.block_weights; w += RUN_WEIGHTS) {
            fetch_step(ahead);
            add_run(format, tile, inputs, w, sums);
        }
    }
    FOR_EACH_SUM(tile, t, v)
    totals[t][v] = chain(format, &tile.factors[v], inputs[t], sums[t][v], totals[t][v]);
}
