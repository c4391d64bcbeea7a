/* The scales that lie apart from a packed type's codes, a row to a lane. */
#pragma once

#include "kernels/simd/products/fields.h"
#include "kernels/simd/products/rows.h"

/* One piece of the rows of the grid that go with LANES rows of weights. */
struct scale_window {
    words piece[PIECE_WORDS];
    size_t offset; /* SIZE_MAX at first */
};

static void slide_window(const struct matrix *weights, uint32_t first_row, size_t offset, struct scale_window *window)
{
    const struct scales *scales = &weights->scales;
    size_t left = scale_offset(scales, weights->width - 1) + scale_bytes(scales->type) - offset;
    uint8_t padded[LANES][PIECE_BYTES];
    const uint8_t *rows[LANES];
    for (uint32_t r = 0; r < LANES; r++) {
        rows[r] = scale_row(scales, MIN(first_row + r, weights->row_count - 1)) + offset;
        fetch_line(rows[r] + (size_t)2 * LANES * scales->row_bytes);
        if (left < PIECE_BYTES)
            rows[r] = memcpy(memset(padded[r], 0, PIECE_BYTES), rows[r], left);
    }
    transpose_piece(rows, 0, window->piece);
    window->offset = offset;
}

/* The d of the block at that column. */
INLINE floats scales_apart(struct format format, const struct matrix *weights, uint32_t first_row, size_t column,
                           struct scale_window *window)
{
    size_t offset = scale_offset(&weights->scales, column);
    if (align_down(offset, PIECE_BYTES) != window->offset)
        slide_window(weights, first_row, align_down(offset, PIECE_BYTES), window);
    words stored = window->piece[offset / 4 % PIECE_WORDS] >> (offset % 4 * 8);
    if (format.type == TYPE_MXFP4_PACKED)
        return halves_of_e8m0(stored);
    if (weights->scales.type == SCALE_F16)
        return widen_halves(stored);
    return (floats)(weights->scales.type == SCALE_BF16 ? stored << 16 : stored);
}
