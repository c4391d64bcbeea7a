/* Rows of weights in memory, as they lie in the file. */
#pragma once

#include "kernels/types.h"

/* MXFP4_PACKED has E8M0 and NVFP4_PACKED has E4M3. The integers take any of the first three, and FP8 those or E8M0. */
enum scale_type { SCALE_F32, SCALE_F16, SCALE_BF16, SCALE_E8M0, SCALE_E4M3 };

enum { SHIFT_WHOLE = 31 };

/* The scales of a type that keeps them apart: a grid, with one for each 2^row_shift rows and 2^column_shift columns.
 * Those columns are at least a block. Cells at the edges may be partial, so SHIFT_WHOLE spans any matrix. */
struct scales {
    const void *data; /* at any address */
    const void
        *factor; /* of NVFP4_PACKED: an F32, at any address, by which each scale is first multiplied or divided */
    uint32_t row_bytes;
    uint32_t rows_before; /* between the grid's top and the matrix's first row */
    uint8_t type;         /* enum scale_type */
    uint8_t row_shift, column_shift;
    bool factor_divides;
};

/* Kernels widen whole rows of FP8 and NVFP4_PACKED in their scratch memory. */
enum { SCALED_FLOAT_WIDTH_LIMIT = 120 * 1024 };

/* On the CPU the rows may start at any address; elsewhere each starts a whole number of blocks after a multiple of 16
 * bytes. Kernels read nothing outside them. */
struct matrix {
    const void *data;
    enum weight_type type;
    uint32_t row_count, width;
    size_t row_bytes; /* from one row to the next */
    struct scales scales;
};

static inline const uint8_t *matrix_row(const struct matrix *matrix, uint32_t row)
{
    return (const uint8_t *)matrix->data + row * matrix->row_bytes;
}

static inline struct matrix matrix_rows(struct matrix matrix, uint32_t first, uint32_t count)
{
    matrix.data = matrix_row(&matrix, first);
    matrix.row_count = count;
    matrix.scales.rows_before += first;
    return matrix;
}

static inline unsigned scale_bytes(unsigned type)
{
    return type == SCALE_F32 ? 4 : type == SCALE_F16 || type == SCALE_BF16 ? 2 : 1;
}

static inline const uint8_t *scale_row(const struct scales *scales, uint32_t row)
{
    return (const uint8_t *)scales->data +
           (size_t)((scales->rows_before + row) >> scales->row_shift) * scales->row_bytes;
}

/* Where in its row of the grid a column's scale lies. */
static inline size_t scale_offset(const struct scales *scales, size_t column)
{
    return (column >> scales->column_shift) * scale_bytes(scales->type);
}
