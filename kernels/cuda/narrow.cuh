/* Products for one token at a time, which memory bandwidth bounds. A thread block has few rows, so that a small matrix
 * fills a large card. Its threads stream them side by side, each taking the same slice of four rows, and leave a term
 * for each block of weights in shared memory. Then a thread for each row chains those in order. */
#pragma once

#include "kernels/cuda/floats.cuh"

struct narrow {
    static constexpr unsigned THREADS = 128, ROWS = 8, TOKENS = 1, RESIDENT_BLOCKS = 6;
    static constexpr unsigned THREAD_ROWS = 4, ABREAST = THREADS * THREAD_ROWS / ROWS;
    static constexpr unsigned ROUND_BLOCKS = 128; /* of a row, between two chainings */

    struct shared {
        float terms[ROWS][ROUND_BLOCKS + 1], input_scales[ROUND_BLOCKS];
        float results[ROWS];
    };

    /* The sum over the threads that share a block, for each of them. */
    template <typename Reader> DEVICE int block_sum(int sum)
    {
        for (unsigned step = 1; step < Reader::BLOCK_SLICES; step *= 2)
            sum += __shfl_xor_sync(WHOLE_WARP, sum, step);
        return sum;
    }

    /* The terms of the block that has slice `index`, in the rows from `row` on. The whole warp calls it. */
    template <typename Reader>
    DEVICE void find_terms(float (&terms)[THREAD_ROWS], const tile &tile, unsigned row, const uint8_t *input,
                           uint32_t index)
    {
        slice slices[THREAD_ROWS];
#pragma unroll
        for (unsigned r = 0; r < THREAD_ROWS; r++)
            slices[r] = Reader::read_slice(tile.matrix, weight_row(tile, row + r), index);

        const int16_t *input_sums = (const int16_t *)(input + input_sums_offset(tile.matrix.width));
        int sums[THREAD_ROWS] = {}, min_sums[THREAD_ROWS] = {};
#pragma unroll
        for (unsigned g = 0; g < SLICE_GROUPS; g++) {
            group_bytes codes = read_aligned(input + slices[0].groups[g] * GROUP_WEIGHTS);
            int input_sum = Reader::HAS_MINIMUMS ? __ldg(input_sums + slices[0].groups[g]) : 0;
#pragma unroll
            for (unsigned r = 0; r < THREAD_ROWS; r++) {
                sums[r] += slices[r].scales[g] * dot_codes(slices[r].codes[g], codes);
                min_sums[r] += slices[r].mins[g] * input_sum;
            }
        }
#pragma unroll
        for (unsigned r = 0; r < THREAD_ROWS; r++)
            terms[r] = block_term(Reader::HAS_MINIMUMS, slices[r].d, (float)block_sum<Reader>(sums[r]), slices[r].dmin,
                                  Reader::HAS_MINIMUMS ? block_sum<Reader>(min_sums[r]) : 0);
    }

    template <typename Reader>
    DEVICE void put_terms(const tile &tile, shared &shared, const uint8_t *input, uint32_t first_block,
                          uint32_t block_count)
    {
        constexpr unsigned BLOCK_SLICES = Reader::BLOCK_SLICES;
        const float *input_scales = (const float *)(input + input_scales_offset(tile.matrix.width)) + first_block;
        unsigned row = threadIdx.x / ABREAST * THREAD_ROWS, lane = threadIdx.x % WARP_LANES;
#pragma unroll 1
        for (uint32_t start = threadIdx.x % ABREAST - lane; start < block_count * BLOCK_SLICES; start += ABREAST) {
            uint32_t block = min((start + lane) / BLOCK_SLICES, block_count - 1);
            float terms[THREAD_ROWS], input_scale = __ldg(input_scales + block);
            find_terms<Reader>(terms, tile, row, input, (first_block + block) * BLOCK_SLICES + lane % BLOCK_SLICES);
            if (start + lane != block * BLOCK_SLICES)
                continue;
            for (unsigned r = 0; r < THREAD_ROWS; r++)
                shared.terms[row + r][block] = terms[r];
            if (row == 0)
                shared.input_scales[block] = input_scale;
        }
    }

    DEVICE void multiply_quantized(const tile &tile, shared &shared, input_form form)
    {
        const uint8_t *input = token_row(tile, form, 0);
        uint32_t block_count = tile.matrix.width / (form == FORM_Q256 ? 256 : 32);
        float total = 0;
#pragma unroll 1
        for (uint32_t first = 0; first < block_count; first += ROUND_BLOCKS) {
            uint32_t count = min(block_count - first, ROUND_BLOCKS);
            if (first > 0)
                __syncthreads();
            with_quantized_reader(tile.matrix.type,
                                  [&](auto reader) { put_terms<decltype(reader)>(tile, shared, input, first, count); });
            __syncthreads();
            if (threadIdx.x < ROWS)
#pragma unroll 8
                for (uint32_t b = 0; b < count; b++)
                    total = fmaf(shared.input_scales[b], shared.terms[threadIdx.x][b], total);
        }
        if (threadIdx.x < ROWS)
            put_result(tile, threadIdx.x, 0, total);
    }

    DEVICE void multiply(const tile &tile, shared &shared)
    {
        static_assert(THREADS == ROWS * SUM_LANES, "a thread takes one partial sum of float weights");
        input_form form = form_of(tile.matrix.type);
        if (form != FORM_F32)
            return multiply_quantized(tile, shared, form);
        with_float_reader(tile.matrix.type, [&](auto reader) {
            using Reader = decltype(reader);
            multiply_floats<Reader, 1, TOKENS, Reader::HAS_SCALES ? 4 : 32>(tile, threadIdx.x / SUM_LANES, 0);
        });
    }
};
