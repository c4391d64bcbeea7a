/* Turns a block of a latent head from [position][dimension] to [dimension][position]. Include a vector layer first. */
#pragma once

#include "kernels/simd/vectors/tiles.h"

/* Every instruction set interleaves this many bytes in one step. */
enum { PIECE_BYTES = 16 };

typedef uint8_t piece __attribute__((vector_size(PIECE_BYTES)));

SPECIALISED void interleave(enum entry_type type, piece a, piece b, piece both[2])
{
    if (type == ENTRY_CODE) {
        both[0] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        both[1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else {
        typedef uint16_t halves __attribute__((vector_size(PIECE_BYTES)));
        both[0] = (piece)__builtin_shufflevector((halves)a, (halves)b, 0, 8, 1, 9, 2, 10, 3, 11);
        both[1] = (piece)__builtin_shufflevector((halves)a, (halves)b, 4, 12, 5, 13, 6, 14, 7, 15);
    }
}

/* Interleaving the upper rows with the lower rotates the bits of an entry's place by one. */
SPECIALISED void transpose_square(enum entry_type type, uint8_t *to, const uint8_t *from, size_t from_row_bytes)
{
    int side = PIECE_BYTES / (int)type, round_count = type == ENTRY_CODE ? 4 : 3;
    piece rows[2][PIECE_BYTES];
    UNROLLED
    for (int i = 0; i < side; i++)
        memcpy(&rows[0][i], from + i * from_row_bytes, PIECE_BYTES);
    UNROLLED
    for (int round = 0; round < round_count; round++) {
        UNROLLED
        for (int i = 0; i < side / 2; i++)
            interleave(type, rows[round % 2][i], rows[round % 2][side / 2 + i], &rows[1 - round % 2][2 * i]);
    }
    UNROLLED
    for (int i = 0; i < side; i++)
        memcpy(to + i * KV_BLOCK_POSITIONS * type, &rows[round_count % 2][i], PIECE_BYTES);
}

SPECIALISED void transpose_squares(enum entry_type type, uint8_t *to, const uint8_t *from, size_t head_size)
{
    for (size_t d = 0; d < head_size; d += PIECE_BYTES / type)
        for (size_t p = 0; p < KV_BLOCK_POSITIONS; p += PIECE_BYTES / type)
            transpose_square(type, to + (d * KV_BLOCK_POSITIONS + p) * type, from + (p * head_size + d) * type,
                             head_size * type);
}

static void transpose_block(enum entry_type type, uint8_t *to, const uint8_t *from, uint32_t head_size)
{
    if (type == ENTRY_CODE)
        transpose_squares(ENTRY_CODE, to, from, head_size);
    else
        transpose_squares(ENTRY_HALF, to, from, head_size);
}
