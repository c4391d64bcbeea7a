/* The two ways through a quantized matrix. A few tokens take the codes as they are unpacked, in registers. More tokens
 * share a slab of unpacked weights that stays in the first-level cache, and go by it a tile at a time. */
#pragma once

#include "kernels/simd/products/blocks.h"

enum { SLAB_ROWS = TILE_VECTORS * LANES, SLAB_WEIGHTS = 256, BATCH_TOKENS = 128 };

struct slab {
    words codes[SLAB_WEIGHTS / QUAD_WEIGHTS * TILE_VECTORS];
    struct factors factors[SLAB_WEIGHTS / 32][TILE_VECTORS];
    floats totals[BATCH_TOKENS * TILE_VECTORS];
};

_Static_assert(sizeof(struct slab) <= KERNEL_SCRATCH_BYTES, "a slab must fit the scratch");

INLINE void store_totals(const struct task *task, uint32_t token, uint32_t first_row, const floats *totals,
                         unsigned row_count)
{
    float *output = task->output + token * task->output_stride + first_row;
    if (task->weights.row_count - first_row >= row_count)
        memcpy(output, totals, row_count * sizeof(float));
    else
        memcpy(output, totals, (task->weights.row_count - first_row) * sizeof(float));
}

/* What one run of each lane's row takes up. */
INLINE unsigned run_bytes(struct format format)
{
    return LANES * format.block_bytes * RUN_WEIGHTS / format.block_weights;
}

/* For up to FEW_TOKENS. */
INLINE void multiply_few(struct format format, const struct task *task, unsigned token_count)
{
    const struct matrix *weights = &task->weights;
    for (uint32_t first = 0; first < weights->row_count; first += LANES) {
        struct lanes lanes;
        find_lanes(weights, first, &lanes);
        struct lookahead ahead = look_ahead(task, first, LANES, run_bytes(format));
        floats totals[TILE_TOKENS * TILE_VECTORS] = {0};
        for (size_t b = 0; b < weights->width / format.block_weights; b++) {
            words room[BLOCK_WORD_LIMIT];
            struct factors factors;
            struct block block = read_block(format, &lanes, b, room, &factors);
            struct tile tile = {1, token_count, .is_packed = true, .block = block, .factors = &factors};
            multiply_block(format, tile, task->inputs, b, totals, &ahead);
        }
        UNROLL
        for (unsigned t = 0; t < token_count; t++)
            store_totals(task, t, first, (floats[]){totals[t * TILE_VECTORS]}, LANES);
    }
}

/* The blocks of each row that a slab holds. */
struct extent {
    size_t first, count;
};

INLINE words *slab_codes(struct format format, struct slab *slab, size_t b)
{
    return slab->codes + b * (format.block_weights / QUAD_WEIGHTS) * TILE_VECTORS;
}

INLINE void fill_slab(struct format format, struct lanes *lanes, struct extent blocks, struct slab *slab,
                      struct lookahead *ahead)
{
    for (size_t b = 0; b < blocks.count; b++)
        for (size_t v = 0; v < TILE_VECTORS; v++) {
            words room[BLOCK_WORD_LIMIT], *codes = slab_codes(format, slab, b) + v;
            struct factors *factors = &slab->factors[b][v];
            struct block block = read_block(format, &lanes[v], blocks.first + b, room, factors);
            UNROLL
            for (unsigned quad = 0; quad < format.block_weights / QUAD_WEIGHTS; quad++) {
                if (quad % RUN_QUADS == 0)
                    fetch_step(ahead);
                words unpacked = codes_at(format, block, quad);
                if (is_folded(format))
                    unpacked *= (words)factors->scales[quad * QUAD_WEIGHTS / format.group_weights];
                codes[quad * TILE_VECTORS] = unpacked;
            }
        }
}

INLINE void multiply_tile(struct format format, const struct task *task, struct extent blocks, uint32_t first_token,
                          unsigned token_count, struct lookahead *ahead)
{
    struct slab *slab = task->scratch;
    floats totals[TILE_TOKENS * TILE_VECTORS], *kept = slab->totals + first_token * TILE_VECTORS;
    UNROLL
    for (unsigned i = 0; i < token_count * TILE_VECTORS; i++)
        totals[i] = kept[i];
    for (size_t b = 0; b < blocks.count; b++) {
        struct tile tile = {TILE_VECTORS, token_count, .codes = slab_codes(format, slab, b),
                            .factors = slab->factors[b]};
        multiply_block(format, tile, task->inputs + first_token, blocks.first + b, totals, ahead);
    }
    UNROLL
    for (unsigned i = 0; i < token_count * TILE_VECTORS; i++)
        kept[i] = totals[i];
}

INLINE void multiply_slab(struct format format, const struct task *task, struct lanes *lanes, struct extent blocks,
                          struct lookahead *ahead)
{
    fill_slab(format, lanes, blocks, task->scratch, ahead);
    uint32_t t = 0;
    for (; t + TILE_TOKENS <= task->token_count; t += TILE_TOKENS)
        multiply_tile(format, task, blocks, t, TILE_TOKENS, ahead);
    if (t + 3 == task->token_count)
        multiply_tile(format, task, blocks, t, 3, ahead);
    else if (t + 2 == task->token_count)
        multiply_tile(format, task, blocks, t, 2, ahead);
    else if (t + 1 == task->token_count)
        multiply_tile(format, task, blocks, t, 1, ahead);
}

/* For up to BATCH_TOKENS tokens. */
INLINE void multiply_many(struct format format, const struct task *task)
{
    const struct matrix *weights = &task->weights;
    struct slab *slab = task->scratch;
    size_t block_count = weights->width / format.block_weights, slab_blocks = SLAB_WEIGHTS / format.block_weights;
    for (uint32_t first = 0; first < weights->row_count; first += SLAB_ROWS) {
        struct lanes lanes[TILE_VECTORS];
        for (uint32_t v = 0; v < TILE_VECTORS; v++)
            find_lanes(weights, first + v * LANES, &lanes[v]);
        struct lookahead ahead = look_ahead(task, first, SLAB_ROWS, align_up(run_bytes(format) / 2, LINE_BYTES));
        memset(slab->totals, 0, task->token_count * TILE_VECTORS * sizeof(floats));
        for (size_t b = 0; b < block_count; b += slab_blocks)
            multiply_slab(format, task, lanes,
                          (struct extent){b, slab_blocks == 1 ? 1 : MIN(slab_blocks, block_count - b)}, &ahead);
        for (uint32_t t = 0; t < task->token_count; t++)
            store_totals(task, t, first, slab->totals + t * TILE_VECTORS, SLAB_ROWS);
    }
}

INLINE void multiply_quantized(struct format format, const struct task *task)
{
    _Static_assert(TILE_TOKENS == 4, "each count of a few tokens needs a case");
    if (task->token_count == 1)
        multiply_few(format, task, 1);
    else if (task->token_count == 2)
        multiply_few(format, task, 2);
    else if (task->token_count == 3 && FEW_TOKENS >= 3)
        multiply_few(format, task, 3);
    else if (task->token_count == 4 && FEW_TOKENS >= 4)
        multiply_few(format, task, 4);
    else
        multiply_many(format, task);
}
