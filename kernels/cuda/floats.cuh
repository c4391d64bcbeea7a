/* Products by float weights. Their order of summation leaves nothing to tensor cores. */
#pragma once

#include "kernels/cuda/tile.cuh"

/* 16 neighbouring threads, one for each partial sum, compute ROWS rows from `row` for TOKENS tokens from
 * `token`. They have the loads of STEPS steps in flight. */
template <typename Reader, unsigned ROWS, unsigned TOKENS, unsigned STEPS>
DEVICE void multiply_floats(const tile &tile, uint32_t row, uint32_t token)
{
    static_assert(ROWS <= SUM_LANES, "a thread puts one row");
    unsigned lane = threadIdx.x % SUM_LANES;
    stored_row rows[ROWS];
    const float *inputs[TOKENS];
    for (unsigned r = 0; r < ROWS; r++)
        rows[r] = weight_row(tile, row + r);
    for (unsigned t = 0; t < TOKENS; t++)
        inputs[t] = (const float *)token_row(tile, FORM_F32, token + t);

    float sums[ROWS][TOKENS] = {};
#pragma unroll STEPS
    for (int column = lane; column < (int)tile.matrix.width; column += SUM_LANES)
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++) {
            float weight = Reader::read_float(tile.matrix, rows[r], column);
            for (unsigned t = 0; t < TOKENS; t++)
                sums[r][t] = fmaf(weight, __ldg(inputs[t] + column), sums[r][t]);
        }

#pragma unroll
    for (unsigned t = 0; t < TOKENS; t++) {
        float own = 0;
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++) {
            float sum = join_threads(sums[r][t]);
            own = lane == r ? sum : own;
        }
        if (lane < ROWS)
            put_result(tile, row + lane, token + t, own);
    }
}

/* The method for many tokens. Each warp takes four. Floats need no unpacking, so the first-level cache is their stage.
 */
struct wide_floats {
    static constexpr unsigned THREADS = 256, WARP_TOKENS = 4, RESIDENT_BLOCKS = 2;
    static constexpr unsigned ROWS = 64, TOKENS = WARP_TOKENS * THREADS / WARP_LANES;

    struct shared {
        float results[TOKENS * ROWS];
    };

    DEVICE void multiply(const tile &tile, shared &)
    {
        unsigned token = threadIdx.x / WARP_LANES * WARP_TOKENS;
        unsigned row_count = has_token(tile, token) ? min(tile.matrix.row_count - tile.first_row, ROWS) : 0;
        with_float_reader(tile.matrix.type, [&](auto reader) {
            using Reader = decltype(reader);
            constexpr unsigned TEAM_ROWS = Reader::HAS_SCALES ? 2 : 8, WARP_ROWS = TEAM_ROWS * WARP_LANES / SUM_LANES;
            unsigned team_row = threadIdx.x % WARP_LANES / SUM_LANES * TEAM_ROWS;
#pragma unroll 1
            for (unsigned row = 0; row < row_count; row += WARP_ROWS)
                multiply_floats<Reader, TEAM_ROWS, WARP_TOKENS, Reader::HAS_SCALES ? 1 : 4>(tile, row + team_row,
                                                                                            token);
        });
    }
};
