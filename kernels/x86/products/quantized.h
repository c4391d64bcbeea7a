/* The two ways through a quantized matrix. One token takes codes as they are unpacked, at the speed of memory. More
 * tokens share a slab of unpacked weights that stays in the first-level cache. */
#pragma once

#include "kernels/x86/products/blocks.h"

enum { SLAB_ROWS = TILE_VECTORS * LANES, SLAB_WEIGHTS = 256, BATCH_TOKENS = 128 };

struct slab {
    words codes[SLAB_WEIGHTS / QUAD_WEIGHTS * TILE_VECTORS];
    struct factors factors[SLAB_WEIGHTS / 32][TILE_VECTORS];
    floats totals[BATCH_TOKENS][TILE_VECTORS];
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

INLINE void multiply_packed(struct format format, const struct task *task)
{
    const struct matrix *weights = &task->weights;
    size_t block_count = weights->width / format.block_weights;
    for (uint32_t first = 0; first < weights->row_count; first += LANES) {
        const uint8_t *rows[LANES], *input = task->inputs[0];
        find_rows(weights, first, LANES, rows);
        struct lookahead ahead = look_ahead(weights, first + LANES, LANES, weights->width / RUN_WEIGHTS);
        floats totals[1][TILE_VECTORS] = {0};
        for (size_t b = 0; b < block_count; b++, input += input_block_bytes(format)) {
            words room[BLOCK_WORD_LIMIT];
            struct factors factors;
            struct block block = transpose_block(format, rows, b * format.block_bytes, room);
            unpack_factors(format, block, &factors);
            struct tile tile = {1, 1, .is_packed = true, .block = block, .factors = &factors};
            multiply_block(format, tile, &input, totals, &ahead);
        }
        floats total = totals[0][0];
        store_totals(task, 0, first, &total, LANES);
    }
}

/* The blocks of each row that a slab holds. */
struct extent {
    size_t first, count;
};

INLINE void fill_slab(struct format format, const uint8_t *const *rows, struct extent blocks, struct slab *slab,
                      struct lookahead *ahead)
{
    for (size_t b = 0; b < blocks.count; b++)
        for (size_t v = 0; v < TILE_VECTORS; v++) {
            words room[BLOCK_WORD_LIMIT];
            struct block block =
                transpose_block(format, rows + v * LANES, (blocks.first + b) * format.block_bytes, room);
            unpack_factors(format, block, &slab->factors[b][v]);
            words *codes = slab->codes + b * (format.block_weights / QUAD_WEIGHTS) * TILE_VECTORS + v;
            UNROLL
            for (unsigned w = 0; w < format.block_weights; w += QUAD_WEIGHTS) {
                if (w % RUN_WEIGHTS == 0)
                    fetch_step(ahead);
                codes[w / QUAD_WEIGHTS * TILE_VECTORS] = unpack_codes(format, block, w);
            }
        }
}

INLINE void multiply_tile(struct format format, struct slab *slab, struct extent blocks, const void *const *rows,
                          uint32_t first_token, unsigned token_count, struct lookahead *ahead)
{
    struct tile tile = {.vector_count = TILE_VECTORS, .token_count = token_count};
    floats totals[TILE_TOKENS][TILE_VECTORS];
    FOR_EACH_SUM(tile, t, v)
    totals[t][v] = slab->totals[first_token + t][v];
    size_t block_count = format.block_weights == SLAB_WEIGHTS ? 1 : blocks.count;
    for (size_t b = 0; b < block_count; b++) {
        const uint8_t *inputs[TILE_TOKENS];
        UNROLL
        for (unsigned t = 0; t < token_count; t++)
            inputs[t] = (const uint8_t *)rows[first_token + t] + (blocks.first + b) * input_block_bytes(format);
        tile.codes = slab->codes + b * (format.block_weights / QUAD_WEIGHTS) * TILE_VECTORS;
        tile.factors = slab->factors[b];
        multiply_block(format, tile, inputs, totals, ahead);
    }
    FOR_EACH_SUM(tile, t, v)
    slab->totals[first_token + t][v] = totals[t][v];
}

/* For up to BATCH_TOKENS tokens. */
INLINE void multiply_unpacked(struct format format, const struct task *task)
{
    const struct matrix *weights = &task->weights;
    struct slab *slab = task->scratch;
    uint32_t token_count = task->token_count;
    size_t block_count = weights->width / format.block_weights, slab_blocks = SLAB_WEIGHTS / format.block_weights;
    size_t step_count = weights->width / RUN_WEIGHTS * (TILE_VECTORS + divide_up(token_count, TILE_TOKENS));
    for (uint32_t first = 0; first < weights->row_count; first += SLAB_ROWS) {
        const uint8_t *rows[SLAB_ROWS];
        find_rows(weights, first, SLAB_ROWS, rows);
        struct lookahead ahead = look_ahead(weights, first + SLAB_ROWS, SLAB_ROWS, step_count);
        memset(slab->totals, 0, token_count * sizeof slab->totals[0]);
        for (size_t b = 0; b < block_count; b += slab_blocks) {
            struct extent blocks = {b, MIN(slab_blocks, block_count - b)};
            fill_slab(format, rows, blocks, slab, &ahead);
            uint32_t t = 0;
            for (; t + TILE_TOKENS <= token_count; t += TILE_TOKENS)
                multiply_tile(format, slab, blocks, task->inputs, t, TILE_TOKENS, &ahead);
            for (; t + 2 <= token_count; t += 2)
                multiply_tile(format, slab, blocks, task->inputs, t, 2, &ahead);
            if (t < token_count)
                multiply_tile(format, slab, blocks, task->inputs, t, 1, &ahead);
        }
        for (uint32_t t = 0; t < token_count; t++)
            store_totals(task, t, first, slab->totals[t], SLAB_ROWS);
    }
}
