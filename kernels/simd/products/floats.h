/* Products with float weights. Lanes are columns here, as SUM_LANES prescribes; a set with fewer lanes than that goes
 * along each stretch of the rows once for each part, the second time from the first-level cache. */
#pragma once

#include "kernels/simd/products/rows.h"

/* A panel's rows come from the second-level cache, to meet STRETCH_COLUMNS of a few tokens at a time. */
enum { FLOAT_TILE_ROWS = 4, PANEL_ROWS = 32 };

/* The partial sums of one row, for each token of a tile. */
typedef floats row_sums[FLOAT_TILE_TOKENS][SUM_LANES / LANES];

_Static_assert(PANEL_ROWS * sizeof(row_sums) <= KERNEL_SCRATCH_BYTES, "a panel's sums must fit the scratch");

/* Some rows and some tokens. */
struct panel {
    const uint8_t *rows[PANEL_ROWS];
    uint32_t first_row, row_count, first_token;
};

INLINE unsigned float_bytes(enum weight_type type)
{
    return type == TYPE_F32 ? 4 : 2;
}

/* Adds the columns from `first` to `end` to one part of the sums of FLOAT_TILE_ROWS rows. */
INLINE void add_columns(enum weight_type type, const uint8_t *const *rows, const void *const *inputs,
                        unsigned token_count, size_t first, size_t end, size_t part, row_sums *kept,
                        struct lookahead *ahead)
{
    floats sums[FLOAT_TILE_ROWS * FLOAT_TILE_TOKENS];
    UNROLL
    for (unsigned i = 0; i < FLOAT_TILE_ROWS * token_count; i++)
        sums[i] = first ? kept[i / token_count][i % token_count][part] : (floats){0};
    for (size_t column = first + part * LANES; column < end; column += SUM_LANES) {
        fetch_step(ahead);
        UNROLL
        for (unsigned i = 0; i < FLOAT_TILE_ROWS * token_count; i++)
            sums[i] = fused(load_floats(type, rows[i / token_count] + column * float_bytes(type)),
                            load_floats(TYPE_F32, (const float *)inputs[i % token_count] + column), sums[i]);
    }
    UNROLL
    for (unsigned i = 0; i < FLOAT_TILE_ROWS * token_count; i++)
        kept[i / token_count][i % token_count][part] = sums[i];
}

/* Adds the columns beyond the last whole SUM_LANES, and joins the partial sums. */
static void finish_panel(const struct task *task, const struct panel *panel, unsigned token_count, row_sums *sums)
{
    const struct matrix *weights = &task->weights;
    for (unsigned t = 0; t < token_count; t++) {
        const float *input = task->inputs[panel->first_token + t];
        float *output = task->output + (panel->first_token + t) * task->output_stride + panel->first_row;
        for (unsigned r = 0; r < panel->row_count; r++) {
            float *lanes = (float *)sums[r][t];
            for (size_t i = align_down(weights->width, SUM_LANES), lane = 0; i < weights->width; i++, lane++)
                lanes[lane] = fmaf(float_weight(weights->type, panel->rows[r], i), input[i], lanes[lane]);
            output[r] = join_sums(lanes);
        }
    }
}

INLINE void multiply_panel(enum weight_type type, const struct task *task, struct panel *panel, unsigned token_count,
                           struct lookahead *ahead)
{
    row_sums *sums = task->scratch;
    size_t width = align_down(task->weights.width, SUM_LANES), first = 0;
    do {
        size_t end = MIN(first + STRETCH_COLUMNS, width);
        for (size_t r = 0; r < panel->row_count; r += FLOAT_TILE_ROWS)
            for (size_t part = 0; part < SUM_LANES / LANES; part++)
                add_columns(type, panel->rows + r, task->inputs + panel->first_token, token_count, first, end, part,
                            sums + r, ahead);
        first = end;
    } while (first < width);
    finish_panel(task, panel, token_count, sums);
    panel->first_token += token_count;
}

INLINE uint32_t panel_rows_for(uint32_t token_count)
{
    return token_count > FLOAT_TILE_TOKENS ? PANEL_ROWS : FLOAT_TILE_ROWS;
}

INLINE void multiply_floats(enum weight_type type, const struct task *task)
{
    const struct matrix *weights = &task->weights;
    uint32_t token_count = task->token_count;
    uint32_t panel_rows = panel_rows_for(token_count);
    for (uint32_t first = 0; first < weights->row_count; first += panel_rows) {
        struct panel panel;
        find_rows(weights, first, panel_rows, panel.rows);
        panel.first_row = first;
        panel.row_count = MIN(panel_rows, weights->row_count - first);
        panel.first_token = 0;
        struct lookahead ahead = look_ahead(task, first, panel_rows, FLOAT_TILE_ROWS * LANES * float_bytes(type));
        while (panel.first_token + FLOAT_TILE_TOKENS <= token_count)
            multiply_panel(type, task, &panel, FLOAT_TILE_TOKENS, &ahead);
        while (panel.first_token + 2 <= token_count)
            multiply_panel(type, task, &panel, 2, &ahead);
        if (panel.first_token < token_count)
            multiply_panel(type, task, &panel, 1, &ahead);
    }
}
