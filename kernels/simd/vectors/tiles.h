/* Multiplies a few rows of floats by a matrix of halves or codes, in register tiles. Include a vector layer first.
 *
 * Both steps of attention have this form, because keys are stored transposed: queries times keys, and weights times
 * values. Each lane owns one sum from start to end, so it adds in the reference's order and nothing is reduced. */
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/simd/vectors/lanes.h"

enum { LINE_BYTES = 64, TILE_VECTOR_LIMIT = KV_BLOCK_POSITIONS / LANES };

/* A fixed length makes a tile's addresses constants. The extra cache line keeps rows out of each other's cache sets. */
typedef float tile_row[HEAD_SIZE_LIMIT + 16];

struct kv_matrix {
    const uint8_t *entries; /* halves, or for a coded type a byte each; with no gaps */
    enum kv_type type;
    uint32_t depth, width; /* rows and columns; `width` is a multiple of HEAD_SIZE_UNIT */
    const uint8_t *next;   /* as many entries that are needed next, as they are stored, to be fetched meanwhile */
};

SPECIALISED void multiply_tile(bool coded, int row_count, int vector_count, tile_row *factors,
                               const struct kv_matrix *matrix, size_t column, tile_row *results)
{
    floats sums[TILE_SUMS];
    UNROLLED
    for (int i = 0; i < TILE_SUMS; i++)
        sums[i] = splat(0);

    int entry_bytes = coded ? 1 : 2;
    size_t stored_bits = coded ? kv_type_infos[matrix->type].bits : 16;
    size_t stride = (size_t)matrix->width * entry_bytes, next_stride = vector_count * LANES * stored_bits / 8;
    const uint8_t *entries = matrix->entries + column * entry_bytes;
    const uint8_t *next = matrix->next + column * matrix->depth * stored_bits / 8;
    for (size_t k = 0; k < matrix->depth; k++, entries += stride, next += next_stride) {
        UNROLLED
        for (int at = 0; at < vector_count * LANES * entry_bytes; at += LINE_BYTES)
            __builtin_prefetch(next + at, 0, 2);
        UNROLLED
        for (int r = 0; r < row_count; r++) {
            floats factor = splat(factors[r][k]);
            UNROLLED
            for (int v = 0; v < vector_count; v++) {
                const void *at = entries + v * LANES * entry_bytes;
                floats *sum = &sums[r * vector_count + v];
                *sum = fused(factor, coded ? load_codes(at) : load_halves(at), *sum);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < row_count * vector_count; i++)
        save(results[i / vector_count] + column + i % vector_count * LANES, sums[i]);
}

/* Fewer rows take wider tiles, for it takes many sums at once to keep the multipliers busy. */
SPECIALISED void multiply_tiles(bool coded, int row_count, tile_row *factors, const struct kv_matrix *matrix,
                                tile_row *results)
{
    int fitting = MIN(TILE_SUMS / row_count, TILE_VECTOR_LIMIT);
    int vector_count = fitting >= 8 ? 8 : fitting >= 4 ? 4 : 2;
    size_t column = 0;
    for (; column + vector_count * LANES <= matrix->width; column += vector_count * LANES)
        multiply_tile(coded, row_count, vector_count, factors, matrix, column, results);
    for (; column < matrix->width; column += HEAD_SIZE_UNIT)
        multiply_tile(coded, row_count, HEAD_SIZE_UNIT / LANES, factors, matrix, column, results);
}

SPECIALISED void multiply_band(bool coded, uint32_t row_count, tile_row *factors, const struct kv_matrix *matrix,
                               tile_row *results)
{
#define CASE(count)                                                 \
    case count:                                                     \
        if ((count) <= TILE_QUERIES)                                \
            multiply_tiles(coded, count, factors, matrix, results); \
        break;
    switch (row_count) {
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
    }
#undef CASE
}

/* results[r][c] = Σ factors[r][k] · matrix[k][c], for up to TILE_QUERIES rows. */
static void multiply_kv(uint32_t row_count, tile_row *factors, const struct kv_matrix *matrix, tile_row *results)
{
    if (kv_is_coded(matrix->type))
        multiply_band(true, row_count, factors, matrix, results);
    else
        multiply_band(false, row_count, factors, matrix, results);
}
