/* Exact products of int8, by a whole warp: 16 rows by 8 tokens, over a group or two. Tensor cores compute them from
 * compute capability 7.5 on, and dp4a before. Either way a thread gets the same four sums. */
#pragma once

#include "kernels/cuda/bytes.cuh"

constexpr unsigned FRAGMENT_ROWS = 16, FRAGMENT_TOKENS = 8;

/* at[r][t] belongs to fragment_row(r) and fragment_token(t). */
struct fragment_sums {
    int at[2][2];
};

DEVICE unsigned fragment_row(unsigned r)
{
    return r * 8 + threadIdx.x % WARP_LANES / 4;
}

DEVICE unsigned fragment_token(unsigned t)
{
    return threadIdx.x % 4 * 2 + t;
}

/* A row_piece or token_piece is what a thread holds of one group of all the rows or tokens. It is read from entry
 * `entry` of as many lines in shared memory, or has the same `word` throughout. */

#if __CUDA_ARCH__ >= 750

struct row_piece {
    uint32_t rows[2];
};
typedef uint32_t token_piece;

DEVICE row_piece uniform_rows(uint32_t word)
{
    return {{word, word}};
}

template <typename Line> DEVICE row_piece read_rows(const Line *lines, unsigned entry)
{
    return {
        {lines[fragment_row(0)][entry].words[threadIdx.x % 4], lines[fragment_row(1)][entry].words[threadIdx.x % 4]}};
}

template <typename Line> DEVICE token_piece read_tokens(const Line *lines, unsigned entry)
{
    return lines[threadIdx.x % WARP_LANES / 4][entry].words[threadIdx.x % 4];
}

DEVICE void add_products(fragment_sums &sums, row_piece rows, token_piece tokens)
{
#if __CUDA_ARCH__ >= 800
    mma_16x8x16(sums.at, rows.rows, tokens);
#else
#pragma unroll
    for (unsigned r = 0; r < 2; r++)
        mma_8x8x16(sums.at[r], rows.rows[r], tokens);
#endif
}

#else

struct row_piece {
    group_bytes rows[2];
};

struct token_piece {
    group_bytes tokens[2];
};

DEVICE row_piece uniform_rows(uint32_t word)
{
    group_bytes row = {{word, word, word, word}};
    return {{row, row}};
}

template <typename Line> DEVICE row_piece read_rows(const Line *lines, unsigned entry)
{
    return {{lines[fragment_row(0)][entry], lines[fragment_row(1)][entry]}};
}

template <typename Line> DEVICE token_piece read_tokens(const Line *lines, unsigned entry)
{
    return {{lines[fragment_token(0)][entry], lines[fragment_token(1)][entry]}};
}

DEVICE void add_products(fragment_sums &sums, const row_piece &rows, const token_piece &tokens)
{
    for (unsigned r = 0; r < 2; r++)
        for (unsigned t = 0; t < 2; t++)
            sums.at[r][t] += dot_codes(rows.rows[r], tokens.tokens[t]);
}

#endif

template <unsigned GROUPS>
DEVICE void add_products(fragment_sums &sums, const row_piece (&rows)[GROUPS], const token_piece (&tokens)[GROUPS])
{
#if __CUDA_ARCH__ >= 800
    if constexpr (GROUPS == 2)
        mma_16x8x32(sums.at, rows[0].rows, rows[1].rows, tokens);
    else
#endif
        for (unsigned g = 0; g < GROUPS; g++)
            add_products(sums, rows[g], tokens[g]);
}
