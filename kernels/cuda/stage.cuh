/* 256 columns of a tile's rows and tokens in shared memory, in one form for all quantized types. Eight neighbouring
 * threads fill a row or a token. */
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/tile.cuh"

struct stage {
    static constexpr unsigned ROWS = 64, TOKENS = 64, SLICES = 8, GROUPS = SLICES * SLICE_GROUPS;
    static constexpr unsigned THREADS = 256, LINES_AT_ONCE = THREADS / SLICES;

    /* A line has an entry of codes for each group. Then come entries with a byte for each group, so that the sum over
     * the minimums is a product like the others. */
    enum { MINS = GROUPS };
    enum { LOW_SUMS = GROUPS, HIGH_SUMS };

    /* The lengths of lines spread a warp's accesses over the banks. */
    group_bytes rows[ROWS][GROUPS + 1], tokens[TOKENS][GROUPS + 3];
    int8_t scales[ROWS][GROUPS];
    float2 d_and_dmin[SLICES][ROWS + 2]; /* a block's are there for each of its slices */
    float input_scales[SLICES][TOKENS + 4];
};

/* These two take the columns from slice `first` on. */
template <typename Reader> DEVICE void stage_rows(stage &stage, const tile &tile, uint32_t first)
{
    constexpr unsigned ROUNDS = stage::ROWS / stage::LINES_AT_ONCE;
    uint32_t own = threadIdx.x % stage::SLICES, slice_count = tile.matrix.width / SLICE_WEIGHTS;
    if (first + own >= slice_count)
        return;
    slice slices[ROUNDS];
#pragma unroll
    for (unsigned round = 0; round < ROUNDS; round++) {
        stored_row row = weight_row(tile, round * stage::LINES_AT_ONCE + threadIdx.x / stage::SLICES);
        slices[round] = Reader::read_slice(tile.matrix, row, first + own);
        Reader::prefetch_slice(row, min(first + stage::SLICES + own, slice_count - 1));
    }
#pragma unroll
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned row = round * stage::LINES_AT_ONCE + threadIdx.x / stage::SLICES;
        const slice &slice = slices[round];
        stage.d_and_dmin[own][row] = make_float2(slice.d, slice.dmin);
#pragma unroll
        for (unsigned g = 0; g < SLICE_GROUPS; g++) {
            unsigned group = slice.groups[g] % stage::GROUPS;
            stage.rows[row][group] = slice.codes[g];
            if (Reader::FORM == FORM_Q256)
                stage.scales[row][group] = (int8_t)slice.scales[g];
            if (Reader::FORM == FORM_Q256 && Reader::HAS_MINIMUMS)
                ((int8_t *)&stage.rows[row][stage::MINS])[group] = (int8_t)slice.mins[g];
        }
    }
}

/* Starts the copies of one token, which __pipeline_wait_prior() completes. */
DEVICE void stage_token(stage &stage, unsigned token, const uint8_t *input, input_form form, uint32_t width,
                        uint32_t first)
{
    uint32_t own = threadIdx.x % stage::SLICES, block = form == FORM_Q256 ? first / stage::SLICES : first + own;
    const group_bytes *codes = (const group_bytes *)input + first * SLICE_GROUPS;
#pragma unroll
    for (unsigned group = own; group < own + stage::GROUPS; group += stage::SLICES)
        if (first * SLICE_GROUPS + group < width / GROUP_WEIGHTS)
            __pipeline_memcpy_async(&stage.tokens[token][group], codes + group, sizeof *codes);
    if (first + own < width / SLICE_WEIGHTS)
        __pipeline_memcpy_async(&stage.input_scales[own][token],
                                (const float *)(input + input_scales_offset(width)) + block, sizeof(float));
    if (form == FORM_Q256 && own < 2)
        __pipeline_memcpy_async(&stage.tokens[token][stage::LOW_SUMS + own],
                                (const group_bytes *)(input + input_split_sums_offset(width)) + 2 * block + own,
                                sizeof(group_bytes));
}
