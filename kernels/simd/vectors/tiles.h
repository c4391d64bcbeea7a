/* Multiplies a few rows of floats by a matrix of halves, in register tiles. Include a vector layer first.
 *
 * Both steps of attention have this form, because keys are stored transposed: queries times keys, and weights times
 * values. Each lane owns one sum from start to end, so it adds in the reference's order and nothing is reduced. */
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/simd/vectors/lanes.h"

enum { LINE_HALVES = 32, TILE_VECTOR_LIMIT = KV_BLOCK_POSITIONS / LANES };

/* A fixed length makes a tile's addresses constants. The extra cache line keeps rows out of each other's cache sets. */
typedef float tile_row[HEAD_SIZE_LIMIT + 16];

struct half_matrix {
    const uint16_t *halves;
    size_t stride;         /* in halves, from one row to the next */
    uint32_t depth, width; /* the rows and columns that count; `width` is a multiple of HEAD_SIZE_UNIT */
    const uint16_t *next;  /* as many halves that are needed next, to be fetched meanwhile */
};

SPECIALISED void multiply_tile(int row_count, int vector_count, tile_row *factors, const struct half_matrix *matrix,
                               size_t column, tile_row *results)
{
    floats sums[TILE_SUMS];
    UNROLLED
    for (int i = 0; i < TILE_SUMS; i++)
        sums[i] = splat(0);

    const uint16_t *halves = matrix->halves + column, *next = matrix->next + column * matrix->depth;
    for (size_t k = 0; k < matrix->depth; k++, halves += matrix->stride, next += vector_count * LANES) {
        UNROLLED
        for (int at = 0; at < vector_count * LANES; at += LINE_HALVES)
            __builtin_prefetch(next + at, 0, 2);
        UNROLLED
        for (int r = 0; r < row_count; r++) {
            floats factor = splat(factors[r][k]);
            UNROLLED
            for (int v = 0; v < vector_count; v++)
                sums[r * vector_count + v] = fused(factor, load_halves(halves + v * LANES), sums[r * vector_count + v]);
        }
    }
    UNROLLED
    for (int i = 0; i < row_count * vector_count; i++)
        save(results[i / vector_count] + column + i % vector_count * LANES, sums[i]);
}

/* Fewer rows take wider tiles, for it takes many sums at once to keep the multipliers busy. */
SPECIALISED void multiply_tiles(int row_count, tile_row *factors, const struct half_matrix *matrix, tile_row *results)
{
    int fitting = MIN(TILE_SUMS / row_count, TILE_VECTOR_LIMIT);
    int vector_count = fitting >= 8 ? 8 : fitting >= 4 ? 4 : 2;
    size_t column = 0;
    for (; column + vector_count * LANES <= matrix->width; column += vector_count * LANES)
        multiply_tile(row_count, vector_count, factors, matrix, column, results);
    for (; column < matrix->width; column += HEAD_SIZE_UNIT)
        multiply_tile(row_count, HEAD_SIZE_UNIT / LANES, factors, matrix, column, results);
}

/* results[r][c] = Σ factors[r][k] · matrix[k][c], for up to TILE_QUERIES rows. */
static void multiply_halves(uint32_t row_count, tile_row *factors, const struct half_matrix *matrix, tile_row *results)
{
#define CASE(count)                                          \
    case count:                                              \
        if ((count) <= TILE_QUERIES)                         \
            multiply_tiles(count, factors, matrix, results); \
        break;
    switch (row_count) {
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
    }
#undef CASE
}
