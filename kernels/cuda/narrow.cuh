/* Products for one token at a time, which memory bandwidth bounds. A team of eight threads streams a row, a slice to a
 * thread, straight from memory. */
#pragma once

#include "kernels/cuda/tile.cuh"

struct narrow {
    static constexpr unsigned THREADS = 128, TEAM = 8, ROWS = THREADS / TEAM, TOKENS = 1, RESIDENT_BLOCKS = 6;

    struct slice_sums {
        int sum, min_sum;
        float d, dmin, input_scale;
    };

    template <typename Reader>
    DEVICE slice_sums sum_slice(const tile &tile, stored_row row, const uint8_t *input, uint32_t index)
    {
        uint32_t width = tile.matrix.width;
        const int16_t *input_sums = (const int16_t *)(input + input_sums_offset(width));
        const float *input_scales = (const float *)(input + input_scales_offset(width));
        slice slice = Reader::read_slice(tile.matrix, row, index);
        uint32_t block = index / Reader::BLOCK_SLICES;
        slice_sums sums = {0, 0, slice.d, slice.dmin, __ldg(input_scales + block)};
        for (unsigned g = 0; g < SLICE_GROUPS; g++) {
            group_bytes codes = read_aligned(input + slice.groups[g] * GROUP_WEIGHTS);
            sums.sum += slice.scales[g] * dot_codes(slice.codes[g], codes);
            if (Reader::HAS_MINIMUMS)
                sums.min_sum += slice.mins[g] * __ldg(input_sums + slice.groups[g]);
        }
        return sums;
    }

    /* Adds the blocks in the team's first `slice_count` slices to the total, which all its threads keep. */
    template <typename Reader> DEVICE float chain_slices(float total, slice_sums sums, int slice_count)
    {
        constexpr int BLOCK_SLICES = Reader::BLOCK_SLICES;
        for (int step = 1; step < BLOCK_SLICES; step *= 2) {
            sums.sum += __shfl_xor_sync(WHOLE_WARP, sums.sum, step);
            if (Reader::HAS_MINIMUMS)
                sums.min_sum += __shfl_xor_sync(WHOLE_WARP, sums.min_sum, step);
        }
        float term = block_term<Reader>(sums.d, sums.sum, sums.dmin, sums.min_sum);
        auto of_thread = [](float value, int thread) {
            return BLOCK_SLICES == TEAM ? value : __shfl_sync(WHOLE_WARP, value, thread, TEAM);
        };
#pragma unroll
        for (int s = 0; s < (int)TEAM; s += BLOCK_SLICES) {
            float next = fmaf(of_thread(sums.input_scale, s), of_thread(term, s), total);
            total = s < slice_count ? next : total;
        }
        return total;
    }

    template <typename Reader> DEVICE void quantized(const tile &tile)
    {
        constexpr unsigned STEPS = Reader::UNROLLS ? 4 : 1; /* whose loads are in flight together */
        unsigned team = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
        stored_row row = weight_row(tile, team);
        const uint8_t *input = token_row(tile, Reader::FORM, 0);
        uint32_t slice_count = tile.matrix.width / SLICE_WEIGHTS;
        float total = 0;
#pragma unroll 1
        for (uint32_t first = 0; first < slice_count; first += STEPS * TEAM) {
            slice_sums sums[STEPS];
#pragma unroll
            for (unsigned step = 0; step < STEPS; step++)
                sums[step] = sum_slice<Reader>(tile, row, input, min(first + step * TEAM + member, slice_count - 1));
#pragma unroll
            for (unsigned step = 0; step < STEPS; step++)
                total = chain_slices<Reader>(total, sums[step], (int)(slice_count - first - step * TEAM));
        }
        if (member == 0)
            put_result(tile, team, 0, total);
    }

    template <typename Reader> DEVICE void floats(const tile &tile)
    {
        constexpr unsigned TEAM_ROWS = ROWS / (THREADS / SUM_LANES);
        multiply_floats<Reader, TEAM_ROWS, TOKENS, Reader::UNROLLS ? 16 : 1>(tile, threadIdx.x / SUM_LANES * TEAM_ROWS,
                                                                             0);
    }
};
