/* Stands in for the file of this name in the tree. */
#pragma once

#include <cuda_runtime.h>

#include "kernels/formulas.h"

inline float widen_half(uint16_t half)
{
    return half_to_float(half);
}

inline void prefetch(const void *)
{
}

/* As PTX's manual lays the fragments out: of 16 columns, lane 4n + i has the i-th four of row n and of token n. It gets
 * the sums of that row for tokens 2i and 2i + 1. `row_word` and `token_word` say where those lie in the offers. */
inline void add_fragment(int (&sums)[2], const offer *offers, unsigned row_word, unsigned token_word)
{
    unsigned lane = threadIdx.x % EMULATED_LANES;
    for (unsigned t = 0; t < 2; t++)
        for (unsigned i = 0; i < 4; i++)
            sums[t] = __dp4a((int)offers[lane / 4 * 4 + i].words[row_word],
                             (int)offers[(lane % 4 * 2 + t) * 4 + i].words[token_word], sums[t]);
}

inline void mma_8x8x16(int (&sums)[2], uint32_t rows, uint32_t tokens)
{
    add_fragment(sums, offers_of(UINT32_MAX, offer{{rows, tokens}}, __LINE__), 0, 1);
}

inline void mma_16x8x16(int (&sums)[2][2], const uint32_t (&rows)[2], uint32_t tokens)
{
    const offer *offers = offers_of(UINT32_MAX, offer{{rows[0], rows[1], tokens}}, __LINE__);
    for (unsigned r = 0; r < 2; r++)
        add_fragment(sums[r], offers, r, 2);
}

inline void mma_16x8x32(int (&sums)[2][2], const uint32_t (&rows)[2], const uint32_t (&later_rows)[2],
                        const uint32_t *tokens)
{
    offer own = {{rows[0], rows[1], later_rows[0], later_rows[1], tokens[0], tokens[1]}};
    const offer *offers = offers_of(UINT32_MAX, own, __LINE__);
    for (unsigned word = 0; word < 4; word++)
        add_fragment(sums[word % 2], offers, word, 4 + word / 2);
}
