/* FP8 and NVFP4_PACKED, whose values fit no integer code. A few rows at a time are widened into the scratch memory, and
 * multiplied there as F32. */
#pragma once

#include "kernels/simd/products/floats.h"
#include "kernels/unpack.h"

enum { WIDENED_FLOATS = SCALED_FLOAT_WIDTH_LIMIT, WIDENING_AHEAD_BYTES = 2048 };

struct widening {
    row_sums sums[PANEL_ROWS]; /* multiply_floats() has these */
    float values[WIDENED_FLOATS];
    float e4m3_scales[256];
};

_Static_assert(sizeof(struct widening) <= KERNEL_SCRATCH_BYTES, "widened rows must fit the scratch");

typedef uint8_t group_bytes __attribute__((vector_size(GROUP_WEIGHTS)));
typedef uint64_t group_longs __attribute__((vector_size(GROUP_WEIGHTS)));
typedef uint16_t group_halves __attribute__((vector_size(2 * GROUP_WEIGHTS)));

/* An E2M1 becomes the half of this much less, by moving its bits. */
#define E2M1_OVER_HALF 0x1p14f

/* A group's weights as halves that are too small by a constant factor. */
INLINE void make_halves(enum weight_type type, const uint8_t *codes, group_halves *halves)
{
    if (type == TYPE_FP8) {
        group_bytes stored;
        memcpy(&stored, codes, sizeof stored);
        group_halves wide = __builtin_convertvector(stored, group_halves), magnitudes = wide & 0x7f;
        group_halves is_nan = (magnitudes + 1) & 0x80;
        *halves = (wide + (wide & 0x80) + is_nan) << 7;
    } else {
        uint64_t stored;
        memcpy(&stored, codes, sizeof stored);
        group_bytes both =
            __builtin_shufflevector((group_bytes)(group_longs){stored}, (group_bytes)(group_longs){stored >> 4}, 0, 16,
                                    1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        group_halves wide = __builtin_convertvector(both, group_halves);
        *halves = (wide & 7) << 9 | (wide & 8) << 12;
    }
}

INLINE void widen_row(enum weight_type type, const struct matrix *weights, uint32_t row, const float *e4m3_scales,
                      float *values)
{
    const struct scales *scales = &weights->scales;
    const uint8_t *codes = matrix_row(weights, row), *stored = scale_row(scales, row);
    size_t cell_columns = (size_t)1 << scales->column_shift, width = weights->width;
    for (size_t column = 0; column < width; stored += scale_bytes(scales->type)) {
        float scale = type == TYPE_FP8 ? E4M3_OVER_HALF * scale_value(scales, stored) : e4m3_scales[*stored];
        for (size_t end = MIN(column + cell_columns, width); column < end; column += GROUP_WEIGHTS) {
            group_halves halves;
            fetch_line(codes + WIDENING_AHEAD_BYTES);
            make_halves(type, codes, &halves);
            codes += type == TYPE_FP8 ? GROUP_WEIGHTS : GROUP_WEIGHTS / 2;
            UNROLL
            for (size_t i = 0; i < GROUP_WEIGHTS; i += LANES) {
                floats wide = load_floats(TYPE_F16, (const uint16_t *)&halves + i) * scale;
                memcpy(values + column + i, &wide, sizeof wide);
            }
        }
    }
}

INLINE void multiply_scaled_floats(enum weight_type type, const struct task *task, kernel *multiply_widened)
{
    const struct matrix *weights = &task->weights;
    struct widening *widening = task->scratch;
    for (unsigned byte = 0; type == TYPE_NVFP4_PACKED && byte < 256; byte++)
        widening->e4m3_scales[byte] = E2M1_OVER_HALF * scale_value(&weights->scales, &(uint8_t){byte});
    uint32_t step = MIN(panel_rows_for(task->token_count), WIDENED_FLOATS / weights->width);
    for (uint32_t first = 0; first < weights->row_count; first += step) {
        struct task part = *task;
        part.weights = (struct matrix){.data = widening->values,
                                       .type = TYPE_F32,
                                       .row_count = MIN(step, weights->row_count - first),
                                       .width = weights->width,
                                       .row_bytes = weights->width * sizeof(float)};
        part.output += first;
        part.is_cached = true;
        for (size_t r = 0; r < part.weights.row_count; r++)
            widen_row(type, weights, first + r, widening->e4m3_scales, widening->values + r * weights->width);
        multiply_widened(&part);
    }
}
