/* The operations on vectors: norm, rotation, mixture and sum. */
#include "kernels/cuda/card.cuh"

constexpr unsigned THREADS = 256, NORM_THREAD_LIMIT = 512;

static grid thread_for_each(uint64_t count)
{
    return {divide_up(count, THREADS), THREADS, 0};
}

DEVICE size_t own_index()
{
    return (size_t)blockIdx.x * THREADS + threadIdx.x;
}

struct norming {
    float *output;
    const float *input, *weights;
    uint32_t width;
    float epsilon;
};

/* A thread block takes a row. The order of the sum leaves work for only 16 threads; all then scale. */
static __global__ __launch_bounds__(NORM_THREAD_LIMIT) void norm_rows(const norming work)
{
    __shared__ float factor;
    size_t first = (size_t)blockIdx.x * work.width;
    const float *input = work.input + first;
    if (threadIdx.x < WARP_LANES) {
        constexpr unsigned STEPS = 32; /* whose loads are in flight together */
        float sum = 0;
        for (uint32_t start = threadIdx.x % SUM_LANES; start < work.width; start += STEPS * SUM_LANES) {
#pragma unroll
            for (unsigned step = 0; step < STEPS; step++) {
                float value = start + step * SUM_LANES < work.width ? input[start + step * SUM_LANES] : 0.0f;
                sum = fmaf(value, value, sum);
            }
        }
        sum = join_threads(sum);
        if (threadIdx.x == 0)
            factor = norm_factor(sum, work.width, work.epsilon);
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < work.width; i += blockDim.x)
        work.output[first + i] = input[i] * factor * work.weights[i];
}

void cuda_norm(backend *backend, float *output, const float *input, const float *weights, uint32_t row_count,
               uint32_t width, float epsilon)
{
    unsigned thread_count = MIN(width / WARP_LANES * WARP_LANES + WARP_LANES, NORM_THREAD_LIMIT);
    launch(backend, norm_rows, {row_count, thread_count, 0}, norming{output, input, weights, width, epsilon});
}

static __global__ void rotate_pairs(const rotation work)
{
    size_t head = own_index() / work.pair_count, row = head / work.head_count;
    uint32_t pair = own_index() % work.pair_count;
    if (row >= work.row_count)
        return;
    const float *turns = work.turns + row * 2 * work.pair_count;
    float *first = work.heads + head * work.head_size + (work.pairing == PAIR_ADJACENT ? 2 * pair : pair);
    float *second = first + (work.pairing == PAIR_ADJACENT ? 1 : work.pair_count);
    float x = *first, y = *second, cosine = turns[pair], sine = turns[work.pair_count + pair];
    *first = x * cosine - y * sine;
    *second = y * cosine + x * sine;
}

void cuda_rotate(backend *backend, const rotation *rotation)
{
    uint64_t pair_count = (uint64_t)rotation->row_count * rotation->head_count * rotation->pair_count;
    launch(backend, rotate_pairs, thread_for_each(pair_count), *rotation);
}

static __global__ void mix_parts(const mixture work)
{
    size_t row = own_index() / work.width, column = own_index() % work.width;
    if (row >= work.row_count)
        return;
    const share *shares = work.shares + row * work.share_count;
    float sum = 0;
    for (uint32_t s = 0; s < work.share_count; s++)
        sum = fmaf(shares[s].weight, work.parts[(size_t)shares[s].part * work.width + column], sum);
    work.output[own_index()] = sum;
}

void cuda_mix(backend *backend, const mixture *mixture)
{
    launch(backend, mix_parts, thread_for_each((uint64_t)mixture->row_count * mixture->width), *mixture);
}

struct addition {
    float *sum;
    const float *addend;
    float scale;
    size_t count;
};

static __global__ void add_values(const addition work)
{
    size_t i = own_index();
    if (i < work.count)
        work.sum[i] = fmaf(work.scale, work.addend[i], work.sum[i]);
}

void cuda_add(backend *backend, float *sum, const float *addend, float scale, size_t count)
{
    launch(backend, add_values, thread_for_each(count), addition{sum, addend, scale, count});
}

void cuda_load_vectors(card *card)
{
    load_kernels(card, norm_rows, rotate_pairs, mix_parts, add_values);
}
