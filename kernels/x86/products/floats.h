/* Products with float weights. Lanes are columns here, as SUM_LANES prescribes; a set with fewer lanes than that goes
 * along the rows once for each part. */
#pragma once

#include "kernels/x86/products/rows.h"

enum { FLOAT_TILE_ROWS = 4, FLOAT_PANEL_ROWS = 32 };

typedef float float_sums[FLOAT_TILE_TOKENS][FLOAT_TILE_ROWS][SUM_LANES];

/* Computes the partial sums from lane `part`, over the first `width` columns. */
INLINE void sum_part(enum weight_type type, const uint8_t *const *rows, const void *const *inputs, unsigned token_count,
                     size_t width, size_t part, float_sums lanes, struct lookahead *ahead)
{
    floats sums[FLOAT_TILE_TOKENS][FLOAT_TILE_ROWS] = {0};
    for (size_t column = part; column < width; column += SUM_LANES) {
        fetch_step(ahead);
        UNROLL
        for (unsigned r = 0; r < FLOAT_TILE_ROWS; r++) {
            floats weights = load_floats(type, rows[r] + column * (type == TYPE_F32 ? 4 : 2));
            UNROLL
            for (unsigned t = 0; t < token_count; t++)
                sums[t][r] = fused(weights, load_floats(TYPE_F32, (const float *)inputs[t] + column), sums[t][r]);
        }
    }
    UNROLL
    for (unsigned i = 0; i < token_count * FLOAT_TILE_ROWS; i++)
        memcpy(lanes[i / FLOAT_TILE_ROWS][i % FLOAT_TILE_ROWS] + part, &sums[i / FLOAT_TILE_ROWS][i % FLOAT_TILE_ROWS],
               sizeof(floats));
}

/* Adds the columns beyond the last whole SUM_LANES, and joins the partial sums. */
static void finish_tile(const struct task *task, const uint8_t *const *rows, uint32_t first_row, uint32_t first_token,
                        unsigned token_count, float_sums lanes)
{
    const struct matrix *weights = &task->weights;
    unsigned row_count = MIN(FLOAT_TILE_ROWS, weights->row_count - first_row);
    for (unsigned t = 0; t < token_count; t++) {
        const float *input = task->inputs[first_token + t];
        float *output = task->output + (first_token + t) * task->output_stride + first_row;
        for (unsigned r = 0; r < row_count; r++) {
            for (size_t i = align_down(weights->width, SUM_LANES), lane = 0; i < weights->width; i++, lane++)
                lanes[t][r][lane] = fmaf(float_weight(weights->type, rows[r], i), input[i], lanes[t][r][lane]);
            output[r] = join_sums(lanes[t][r]);
        }
    }
}

/* A few tokens, which stay in the first-level cache, meet the rows from `first_row` to `end_row`. */
INLINE void multiply_panel(enum weight_type type, const struct task *task, uint32_t first_row, uint32_t end_row,
                           uint32_t first_token, unsigned token_count, struct lookahead *ahead)
{
    for (uint32_t row = first_row; row < end_row; row += FLOAT_TILE_ROWS) {
        const uint8_t *rows[FLOAT_TILE_ROWS];
        _Alignas(LINE_BYTES) float_sums lanes;
        find_rows(&task->weights, row, FLOAT_TILE_ROWS, rows);
        for (size_t part = 0; part < SUM_LANES; part += LANES)
            sum_part(type, rows, task->inputs + first_token, token_count, align_down(task->weights.width, SUM_LANES),
                     part, lanes, ahead);
        finish_tile(task, rows, row, first_token, token_count, lanes);
    }
}

INLINE void multiply_floats(enum weight_type type, const struct task *task)
{
    const struct matrix *weights = &task->weights;
    uint32_t token_count = task->token_count;
    uint32_t panel_rows = token_count > FLOAT_TILE_TOKENS ? FLOAT_PANEL_ROWS : FLOAT_TILE_ROWS;
    size_t step_count =
        panel_rows / FLOAT_TILE_ROWS * divide_up(token_count, FLOAT_TILE_TOKENS) * (weights->width / LANES);
    for (uint32_t first = 0; first < weights->row_count; first += panel_rows) {
        uint32_t end = MIN(first + panel_rows, weights->row_count), t = 0;
        struct lookahead ahead = look_ahead(weights, end, panel_rows, step_count);
        for (; t + FLOAT_TILE_TOKENS <= token_count; t += FLOAT_TILE_TOKENS)
            multiply_panel(type, task, first, end, t, FLOAT_TILE_TOKENS, &ahead);
        for (; t + 2 <= token_count; t += 2)
            multiply_panel(type, task, first, end, t, 2, &ahead);
        if (t < token_count)
            multiply_panel(type, task, first, end, t, 1, &ahead);
    }
}
