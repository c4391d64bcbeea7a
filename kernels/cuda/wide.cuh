/* Products for many tokens, which arithmetic bounds. A thread block unpacks 256 columns of its rows into shared memory,
 * once for all its tokens. Then each warp takes four tokens, and each of its threads two rows. */
#pragma once

#include "kernels/cuda/tile.cuh"

struct wide {
    static constexpr unsigned THREADS = 256, THREAD_ROWS = 2, WARP_TOKENS = 4, RESIDENT_BLOCKS = 2;
    static constexpr unsigned ROWS = THREAD_ROWS * WARP_LANES, TOKENS = WARP_TOKENS * THREADS / WARP_LANES;
    static constexpr unsigned SLICES = 8, GROUPS = SLICES * SLICE_GROUPS; /* of a row, in one stage */
    static constexpr unsigned STAGERS = THREADS / SLICES;                 /* rows or tokens staged at once */
    static_assert(STAGERS == TOKENS, "a thread stages a slice of one token");

    /* Rows are an odd number of entries apart, so that a warp's threads read from different banks. A block's scales are
     * there for each of its slices. */
    struct stage {
        group_bytes codes[ROWS][GROUPS + 1];
        short2 scales_and_mins[ROWS][GROUPS + 1];
        float2 d_and_dmin[ROWS][SLICES + 1];
        group_bytes input_codes[TOKENS][GROUPS];
        int input_sums[TOKENS][GROUPS];
        float input_scales[TOKENS][SLICES];
    };

    /* One for all types. */
    DEVICE stage &shared_stage()
    {
        __shared__ stage stage;
        return stage;
    }

    template <typename Reader> DEVICE void stage_weights(stage &stage, const tile &tile, uint32_t index)
    {
#pragma unroll(Reader::UNROLLS ? ROWS / STAGERS : 1)
        for (unsigned round = 0; round < ROWS / STAGERS; round++) {
            unsigned row = round * STAGERS + threadIdx.x / SLICES;
            slice slice = Reader::read_slice(tile.matrix, weight_row(tile, row), index);
            stage.d_and_dmin[row][index % SLICES] = make_float2(slice.d, slice.dmin);
            for (unsigned g = 0; g < SLICE_GROUPS; g++) {
                stage.codes[row][slice.groups[g] % GROUPS] = slice.codes[g];
                stage.scales_and_mins[row][slice.groups[g] % GROUPS] = make_short2(slice.scales[g], slice.mins[g]);
            }
        }
    }

    template <typename Reader>
    DEVICE void stage_input(stage &stage, const uint8_t *input, uint32_t width, uint32_t index)
    {
        const int16_t *sums = (const int16_t *)(input + input_sums_offset(width));
        const float *scales = (const float *)(input + input_scales_offset(width));
        unsigned token = threadIdx.x / SLICES;
        stage.input_scales[token][index % SLICES] = __ldg(scales + index / Reader::BLOCK_SLICES);
        for (unsigned g = 0; g < SLICE_GROUPS; g++) {
            uint32_t group = index * SLICE_GROUPS + g;
            stage.input_codes[token][group % GROUPS] = read_aligned(input + group * GROUP_WEIGHTS);
            if (Reader::HAS_MINIMUMS)
                stage.input_sums[token][group % GROUPS] = __ldg(sums + group);
        }
    }

    DEVICE unsigned own_row(unsigned r)
    {
        return r * WARP_LANES + threadIdx.x % WARP_LANES;
    }

    DEVICE unsigned own_token(unsigned t)
    {
        return threadIdx.x / WARP_LANES * WARP_TOKENS + t;
    }

    /* Adds the staged block that starts at slice `first` to the totals. */
    template <typename Reader>
    DEVICE void chain_staged(const stage &stage, unsigned first, float (&totals)[THREAD_ROWS][WARP_TOKENS])
    {
        constexpr unsigned BLOCK_GROUPS = Reader::BLOCK_SLICES * SLICE_GROUPS;
        int sums[THREAD_ROWS][WARP_TOKENS] = {}, min_sums[THREAD_ROWS][WARP_TOKENS] = {};
#pragma unroll 4
        for (unsigned g = 0; g < BLOCK_GROUPS; g++) {
            unsigned group = first * SLICE_GROUPS + g;
            for (unsigned r = 0; r < THREAD_ROWS; r++) {
                group_bytes codes = stage.codes[own_row(r)][group];
                short2 scale_and_min = BLOCK_GROUPS > SLICE_GROUPS || Reader::HAS_MINIMUMS
                                           ? stage.scales_and_mins[own_row(r)][group]
                                           : make_short2(1, 0);
                for (unsigned t = 0; t < WARP_TOKENS; t++) {
                    sums[r][t] += scale_and_min.x * dot_codes(codes, stage.input_codes[own_token(t)][group]);
                    if (Reader::HAS_MINIMUMS)
                        min_sums[r][t] += scale_and_min.y * stage.input_sums[own_token(t)][group];
                }
            }
        }
        for (unsigned r = 0; r < THREAD_ROWS; r++) {
            float2 scales = stage.d_and_dmin[own_row(r)][first];
            for (unsigned t = 0; t < WARP_TOKENS; t++)
                totals[r][t] = fmaf(stage.input_scales[own_token(t)][first],
                                    block_term<Reader>(scales.x, sums[r][t], scales.y, min_sums[r][t]), totals[r][t]);
        }
    }

    template <typename Reader> DEVICE void quantized(const tile &tile)
    {
        stage &stage = shared_stage();
        const uint8_t *input = token_row(tile, Reader::FORM, threadIdx.x / SLICES);
        uint32_t slice_count = tile.matrix.width / SLICE_WEIGHTS;
        float totals[THREAD_ROWS][WARP_TOKENS] = {};
#pragma unroll 1
        for (uint32_t first = 0; first < slice_count; first += SLICES) {
            uint32_t index = first + threadIdx.x % SLICES;
            if (index < slice_count) {
                stage_weights<Reader>(stage, tile, index);
                stage_input<Reader>(stage, input, tile.matrix.width, index);
            }
            __syncthreads();
            unsigned staged = has_token(tile, own_token(0)) ? min(slice_count - first, SLICES) : 0;
#pragma unroll 1
            for (unsigned s = 0; s < staged; s += Reader::BLOCK_SLICES)
                chain_staged<Reader>(stage, s, totals);
            __syncthreads();
        }
#pragma unroll
        for (unsigned r = 0; r < THREAD_ROWS; r++)
#pragma unroll
            for (unsigned t = 0; t < WARP_TOKENS; t++)
                put_result(tile, own_row(r), own_token(t), totals[r][t]);
    }

    /* Floats need no unpacking, so the first-level cache serves as their stage. */
    template <typename Reader> DEVICE void floats(const tile &tile)
    {
        constexpr unsigned TEAM_ROWS = Reader::UNROLLS ? 8 : 2, WARP_ROWS = TEAM_ROWS * WARP_LANES / SUM_LANES;
        unsigned team_row = threadIdx.x % WARP_LANES / SUM_LANES * TEAM_ROWS;
        unsigned row_count = has_token(tile, own_token(0)) ? min(tile.matrix.row_count - tile.first_row, ROWS) : 0;
#pragma unroll 1
        for (unsigned row = 0; row < row_count; row += WARP_ROWS)
            multiply_floats<Reader, TEAM_ROWS, WARP_TOKENS, Reader::UNROLLS ? 4 : 1>(tile, row + team_row,
                                                                                     own_token(0));
    }
};
