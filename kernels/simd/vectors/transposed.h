/* Products by transposed weights. A panel of them at a time is widened into the first-level cache, where the tiles of
 * attention take it. Include a vector layer first. */
#pragma once

#include "kernels/simd/vectors/tiles.h"
#include "kernels/unpack.h"

/* A band of tokens takes whole rows, which are read in address order. More take a square, which they load and store
 * their sums for less often. */
enum { PANEL_SIDE = 64, PANEL_FLOATS = PANEL_SIDE * PANEL_SIDE };

/* Lies in the thread's scratch memory. */
struct transposed_state {
    alignas(64) float panel[PANEL_FLOATS];
    tile_row inputs[TRANSPOSED_TOKEN_LIMIT], outputs[TRANSPOSED_TOKEN_LIMIT];
};

_Static_assert(sizeof(struct transposed_state) <= KERNEL_SCRATCH_BYTES,
               "a panel and its tokens fit the scratch memory");

/* e4m3_to_float(), times a scale. Shifted with its sign, a code is a half but for the top bit of the exponent, which is
 * to be set just for NaN: that one carries into it. */
static inline void widen_e4m3(const uint8_t *codes, size_t count, float scale, float *values)
{
    for (size_t i = 0; i < count; i += LANES) {
        shorts halves = load_codes_as_shorts(codes + i) << 7 & 0xbfff;
        halves |= (halves + 0x80) & 0x4000;
        save(values + i, load_halves(&halves) * (E4M3_OVER_HALF * scale));
    }
}

static inline void widen_int8(const uint8_t *codes, size_t count, float scale, float *values)
{
    for (size_t i = 0; i < count; i += LANES)
        save(values + i, load_codes(codes + i) * scale);
}

static inline void widen_int4(const uint8_t *nibbles, size_t count, float scale, float *values)
{
    typedef uint8_t bytes __attribute__((vector_size(16)));
    for (size_t first = 0; first < count; first += 2 * sizeof(bytes), nibbles += sizeof(bytes)) {
        bytes pairs;
        memcpy(&pairs, nibbles, sizeof pairs);
        bytes even = (pairs & 15) - 8, odd = (pairs >> 4) - 8;
        bytes codes[] = {
            __builtin_shufflevector(even, odd, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
            __builtin_shufflevector(even, odd, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)};
        UNROLLED
        for (size_t i = 0; i < sizeof codes; i += LANES)
            save(values + first + i, load_codes((const uint8_t *)codes + i) * scale);
    }
}

/* For FP8 and the integers, a cell of the grid at a time. */
static void widen_cells(const struct matrix *weights, uint32_t row, struct interval columns, float *values)
{
    const struct scales *scales = &weights->scales;
    const uint8_t *codes = matrix_row(weights, row),
                  *stored = scale_row(scales, row) + scale_offset(scales, columns.first);
    size_t last_in_cell = ((size_t)1 << scales->column_shift) - 1;
    for (size_t first = columns.first, end; first < columns.end; first = end, stored += scale_bytes(scales->type)) {
        end = MIN((first | last_in_cell) + 1, columns.end);
        float scale = scales->type == SCALE_F32 ? float_weight(TYPE_F32, stored, 0) : scale_value(scales, stored);
        float *cell = values + (first - columns.first);
        if (weights->type == TYPE_FP8)
            widen_e4m3(codes + first, end - first, scale, cell);
        else if (weights->type == TYPE_INT8_PACKED)
            widen_int8(codes + first, end - first, scale, cell);
        else
            widen_int4(codes + first / 2, end - first, scale, cell);
    }
}

static void widen_q8_0(const uint8_t *block, size_t count, float *values)
{
    enum { WEIGHTS = 32 };
    for (size_t first = 0; first < count; first += WEIGHTS, block += sizeof(uint16_t) + WEIGHTS) {
        float d = float_weight(TYPE_F16, block, 0);
        UNROLLED
        for (size_t i = 0; i < WEIGHTS; i += LANES)
            save(values + first + i, load_codes(block + sizeof(uint16_t) + i) * d);
    }
}

/* matrix_widen(), for the types that such weights are published in. `stored` is where the columns start. */
static void widen_columns(const struct matrix *weights, uint32_t row, struct interval columns, const uint8_t *stored,
                          float *values)
{
    size_t count = columns.end - columns.first;
    switch (weights->type) {
    case TYPE_F32:
        memcpy(values, stored, count * sizeof(float));
        break;
    case TYPE_F16:
        for (size_t i = 0; i < count; i += LANES)
            save(values + i, load_halves(stored + i * sizeof(uint16_t)));
        break;
    case TYPE_BF16:
        for (size_t i = 0; i < count; i += LANES)
            save(values + i, load_bfloats(stored + i * sizeof(uint16_t)));
        break;
    case TYPE_FP8:
    case TYPE_INT4_PACKED:
    case TYPE_INT8_PACKED:
        widen_cells(weights, row, columns, values);
        break;
    case TYPE_Q8_0:
        widen_q8_0(stored, count, values);
        break;
    default:
        matrix_widen(weights, row, columns.first, count, values);
    }
}

/* Meanwhile fetches the panel below. */
static void fill_panel(const struct matrix *weights, struct interval rows, struct interval columns, float *panel)
{
    size_t row_count = rows.end - rows.first, width = columns.end - columns.first;
    size_t offset = type_bytes(weights->type, columns.first), bytes = type_bytes(weights->type, width);
    for (uint32_t row = rows.first; row < rows.end; row++, panel += width) {
        if (row + row_count < weights->row_count)
            fetch_lines(matrix_row(weights, row + row_count) + offset, bytes);
        widen_columns(weights, row, columns, matrix_row(weights, row) + offset, panel);
    }
}

static void multiply_panel(struct transposed_state *state, struct interval rows, struct interval columns,
                           uint32_t token_count)
{
    const uint8_t *entries = (const uint8_t *)state->panel;
    uint32_t width = columns.end - columns.first;
    struct tile_matrix panel = {entries, rows.end - rows.first, width, width, .next = entries};
    for (uint32_t t = 0, height; t < token_count; t += height) {
        height = band_height(token_count - t);
        multiply_band(ENTRY_FLOAT, height, state->inputs[t] + rows.first, &panel, state->outputs[t] + columns.first);
    }
}

static void multiply_transposed(const struct matrix *weights, const float *const *inputs, uint32_t token_count,
                                float *output, size_t output_stride, void *scratch)
{
    struct transposed_state *state = scratch;
    uint32_t width = weights->width, row_count = weights->row_count;
    uint32_t panel_width =
        token_count <= TILE_QUERIES ? width : MAX(PANEL_SIDE, type_infos[weights->type].block_weights);
    uint32_t panel_rows = PANEL_FLOATS / panel_width;
    for (uint32_t row = 0; row < MIN(panel_rows, row_count); row++)
        fetch_lines(matrix_row(weights, row), type_bytes(weights->type, width));
    for (size_t t = 0; t < token_count; t++) {
        memcpy(state->inputs[t], inputs[t], row_count * sizeof(float));
        memset(state->outputs[t], 0, width * sizeof(float));
    }
    for (uint32_t row = 0; row < row_count; row += panel_rows)
        for (uint32_t column = 0; column < width; column += panel_width) {
            struct interval rows = {row, MIN(row + panel_rows, row_count)};
            struct interval columns = {column, MIN(column + panel_width, width)};
            fill_panel(weights, rows, columns, state->panel);
            multiply_panel(state, rows, columns, token_count);
        }
    for (size_t t = 0; t < token_count; t++)
        memcpy(output + t * output_stride, state->outputs[t], width * sizeof(float));
}
