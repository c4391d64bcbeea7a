/* Products by transposed weights. A thread block takes the columns of one slice, for some tokens. In each round its
 * threads widen a row each into shared memory; then each chains one column of those rows for its warp's tokens. */
#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/inputs.cuh"
#include "kernels/cuda/weights.cuh"

constexpr unsigned THREADS = 128, WARP_TOKENS = 4, TOKENS = WARP_TOKENS * THREADS / WARP_LANES;
static_assert(SLICE_WEIGHTS == WARP_LANES, "a thread takes a column");

/* matrix_widen() of slice `index`. Returns which of the row's columns values[own] is; it may lie beyond the last. */
template <typename Reader>
DEVICE uint32_t widen_slice(const matrix &matrix, stored_row row, uint32_t index, float *values, unsigned own)
{
    if constexpr (Reader::FORM == FORM_F32) {
#pragma unroll 1
        for (unsigned i = 0; i < SLICE_WEIGHTS; i++)
            values[i] = Reader::read_float(matrix, row, min(index * SLICE_WEIGHTS + i, matrix.width - 1));
        return index * SLICE_WEIGHTS + own;
    } else {
        slice slice = Reader::read_slice(matrix, row, index);
#pragma unroll
        for (unsigned g = 0; g < SLICE_GROUPS; g++) {
            float step = slice.d * (float)slice.scales[g], floor = slice.dmin * (float)slice.mins[g];
#pragma unroll
            for (unsigned i = 0; i < GROUP_WEIGHTS; i++)
                *values++ = step * (float)(int8_t)(slice.codes[g].words[i / 4] >> i % 4 * 8) - floor;
        }
        return (own < GROUP_WEIGHTS ? slice.groups[0] : slice.groups[1]) * GROUP_WEIGHTS + own % GROUP_WEIGHTS;
    }
}

static __global__ __launch_bounds__(THREADS) void multiply_transposed(const batch<product> batch)
{
    __shared__ float stage[THREADS][SLICE_WEIGHTS + 1]; /* an odd stride spreads a warp's writes over the banks */
    uint32_t block;
    const product &product = own_job(batch, &block);
    const matrix &weights = product.weights;
    uint32_t token_tiles = (product.token_count - 1) / TOKENS + 1, lane = threadIdx.x % WARP_LANES, column = 0;
    uint32_t first_token = block % token_tiles * TOKENS + threadIdx.x / WARP_LANES * WARP_TOKENS;
    const float *inputs[WARP_TOKENS];
    for (unsigned t = 0; t < WARP_TOKENS; t++)
        inputs[t] = (const float *)picked_row(product, FORM_F32, first_token + t);

    float sums[WARP_TOKENS] = {};
    for (uint32_t first = 0; first < weights.row_count; first += THREADS) {
        stored_row row = row_of(weights, min(first + threadIdx.x, weights.row_count - 1));
        with_reader(weights.type, [&](auto reader) {
            column = widen_slice<decltype(reader)>(weights, row, block / token_tiles, stage[threadIdx.x], lane);
        });
        __syncthreads();
        for (uint32_t r = 0; r < min(weights.row_count - first, THREADS); r++)
            for (unsigned t = 0; t < WARP_TOKENS; t++)
                sums[t] = fmaf(__ldg(inputs[t] + first + r), stage[r][lane], sums[t]);
        __syncthreads();
    }
    for (unsigned t = 0; t < WARP_TOKENS; t++)
        if (first_token + t < product.token_count && column < weights.width)
            product.output[(first_token + t) * product.output_stride + column] = sums[t];
}

static uint32_t blocks_for(const product &product)
{
    return divide_up(product.weights.width, SLICE_WEIGHTS) * divide_up(product.token_count, TOKENS);
}

void cuda_multiply_transposed(backend *backend, const product *products, size_t count)
{
    launch_batches(backend, multiply_transposed, THREADS, products, count, blocks_for);
}

void cuda_load_transposed(card *card)
{
    load_kernels(card, multiply_transposed);
}
