/* Multiplies a few rows of floats by a matrix, in register tiles. Include a vector layer first.
 *
 * Both steps of attention have this form, because keys are stored transposed: queries times keys, and weights times
 * values. Each lane owns one sum from start to end, so it adds in the reference's order and nothing is reduced. */
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/simd/vectors/lanes.h"

enum { TILE_VECTOR_LIMIT = KV_BLOCK_POSITIONS / LANES };

/* From one row of factors or results to the next: room for a head and a block's scores. A fixed length makes a tile's
 * addresses constants, and an odd number of cache lines keeps rows out of each other's cache sets. */
enum { TILE_ROW_FLOATS = HEAD_SIZE_LIMIT + KV_BLOCK_POSITIONS + 16 };

typedef float tile_row[TILE_ROW_FLOATS];

/* Floats are a panel of a larger matrix that was just widened: their sums go on from the results, and fetch nothing. */
enum entry_type { ENTRY_CODE = 1, ENTRY_HALF = 2, ENTRY_FLOAT = 4 }; /* each is its size */

struct tile_matrix {
    const uint8_t *entries;
    uint32_t depth, width; /* rows and columns; `width` is a multiple of HEAD_SIZE_UNIT */
    uint32_t stride;       /* in entries */
    const uint8_t *next;   /* as many entries that are needed next, to be fetched meanwhile */
    uint32_t next_bits;    /* of each of those */
};

SPECIALISED floats load_entries(enum entry_type type, const void *entries)
{
    return type == ENTRY_CODE ? load_codes(entries) : type == ENTRY_HALF ? load_halves(entries) : load(entries);
}

SPECIALISED void multiply_tile(enum entry_type type, int row_count, int vector_count, const float *factors,
                               const struct tile_matrix *matrix, size_t column, float *results)
{
    floats sums[TILE_SUMS];
    results += column;
    UNROLLED
    for (int i = 0; i < TILE_SUMS; i++) {
        bool goes_on = type == ENTRY_FLOAT && i < row_count * vector_count;
        sums[i] = goes_on ? load(results + i / vector_count * TILE_ROW_FLOATS + i % vector_count * LANES) : splat(0);
    }

    size_t stored_bits = type == ENTRY_CODE ? matrix->next_bits : 8 * type;
    size_t stride = (size_t)matrix->stride * type, next_stride = vector_count * LANES * stored_bits / 8;
    const uint8_t *entries = matrix->entries + column * type;
    const uint8_t *next = matrix->next + column * matrix->depth * stored_bits / 8;
    int fetched_bytes = type == ENTRY_FLOAT ? 0 : vector_count * LANES * (int)type;
    for (size_t k = 0; k < matrix->depth; k++, entries += stride, next += next_stride) {
        UNROLLED
        for (int at = 0; at < fetched_bytes; at += LINE_BYTES)
            fetch_line(next + at);
        UNROLLED
        for (int r = 0; r < row_count; r++) {
            floats factor = splat(factors[r * TILE_ROW_FLOATS + k]);
            UNROLLED
            for (int v = 0; v < vector_count; v++) {
                floats *sum = &sums[r * vector_count + v];
                *sum = fused(factor, load_entries(type, entries + v * LANES * type), *sum);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < row_count * vector_count; i++)
        save(results + i / vector_count * TILE_ROW_FLOATS + i % vector_count * LANES, sums[i]);
}

/* Fewer rows take wider tiles, for it takes many sums at once to keep the multipliers busy. */
SPECIALISED void multiply_tiles(enum entry_type type, int row_count, const float *factors,
                                const struct tile_matrix *matrix, float *results)
{
    int fitting = MIN(TILE_SUMS / row_count, TILE_VECTOR_LIMIT);
    int vector_count = fitting >= 8 ? 8 : fitting >= 4 ? 4 : 2;
    size_t column = 0;
    for (; column + vector_count * LANES <= matrix->width; column += vector_count * LANES)
        multiply_tile(type, row_count, vector_count, factors, matrix, column, results);
    for (; column < matrix->width; column += HEAD_SIZE_UNIT)
        multiply_tile(type, row_count, HEAD_SIZE_UNIT / LANES, factors, matrix, column, results);
}

/* results[r][c] = Σ factors[r][k] · matrix[k][c], for up to TILE_QUERIES rows. */
SPECIALISED void multiply_band(enum entry_type type, uint32_t row_count, const float *factors,
                               const struct tile_matrix *matrix, float *results)
{
#define CASE(count)                                                \
    case count:                                                    \
        if ((count) <= TILE_QUERIES)                               \
            multiply_tiles(type, count, factors, matrix, results); \
        break;
    switch (row_count) {
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
    }
#undef CASE
}

/* How many of `row_count` rows the first band takes, so that all bands are about as high. */
static inline uint32_t band_height(uint32_t row_count)
{
    return row_count / divide_up(row_count, TILE_QUERIES);
}
