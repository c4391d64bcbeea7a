/* The operations on vectors: norms, rotation, mixture, and those that take each value alone. */
#include "kernels/cuda/card.cuh"

#include "kernels/channels.h"

constexpr unsigned NORM_THREAD_LIMIT = 512;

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
        float sum = square_sum<32>(input, work.width);
        if (threadIdx.x == 0)
            factor = norm_factor(sum, work.width, work.epsilon);
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < work.width; i += blockDim.x)
        work.output[first + i] = work.weights ? input[i] * factor * work.weights[i] : input[i] * factor;
}

void cuda_norm(backend *backend, float *output, const float *input, const float *weights, uint32_t row_count,
               uint32_t width, float epsilon)
{
    unsigned thread_count = MIN(width / WARP_LANES * WARP_LANES + WARP_LANES, NORM_THREAD_LIMIT);
    launch(backend, norm_rows, {row_count, thread_count}, norming{output, input, weights, width, epsilon});
}

/* A warp takes a row. Each thread finds the same two sums. */
static __global__ void standardize_rows(const standardizing work)
{
    float *values = work.rows + (size_t)blockIdx.x * work.width;
    standard standard = standard_of(&work, values);
    __syncwarp();
    for (uint32_t i = threadIdx.x; i < work.width; i += WARP_LANES)
        values[i] = standardized(&work, standard, values, i);
}

void cuda_standardize(backend *backend, const standardizing *standardizing)
{
    launch(backend, standardize_rows, {standardizing->row_count, WARP_LANES}, *standardizing);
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

static __global__ void copy_values(const row_copy work)
{
    size_t row = own_index() / work.width, column = own_index() % work.width;
    if (row < work.row_count)
        work.to[row * work.to_stride + column] = work.from[row * work.from_stride + column];
}

void cuda_copy_rows(backend *backend, const row_copy *copy)
{
    launch(backend, copy_values, thread_for_each((uint64_t)copy->row_count * copy->width), *copy);
}

/* values[i] = rule(values[i], i) */
template <typename Rule> struct change {
    float *values;
    size_t count;
    Rule rule;
};

template <typename Rule> static __global__ void change_values(const change<Rule> work)
{
    size_t i = own_index();
    if (i < work.count)
        work.values[i] = work.rule(work.values[i], i);
}

template <typename Rule> static void launch_change(backend *backend, float *values, size_t count, Rule rule)
{
    launch(backend, change_values<Rule>, thread_for_each(count), change<Rule>{values, count, rule});
}

struct adding {
    const float *addend;
    float scale;

    __device__ float operator()(float sum, size_t i) const
    {
        return fmaf(scale, addend[i], sum);
    }
};

void cuda_add(backend *backend, float *sum, const float *addend, float scale, size_t count)
{
    launch_change(backend, sum, count, adding{addend, scale});
}

struct activating {
    enum activation activation;
    const float *gates;

    __device__ float operator()(float value, size_t i) const
    {
        return activated(activation, gates[i], value);
    }
};

void cuda_activate(backend *backend, activation activation, float *values, const float *gates, size_t count)
{
    launch_change(backend, values, count, activating{activation, gates});
}

struct scaling {
    float factor;

    __device__ float operator()(float value, size_t) const
    {
        return value * factor;
    }
};

void cuda_scale(backend *backend, float *values, float factor, size_t count)
{
    launch_change(backend, values, count, scaling{factor});
}

struct capping {
    float limit;

    __device__ float operator()(float value, size_t) const
    {
        return capped(value, limit);
    }
};

void cuda_cap(backend *backend, float *values, float limit, size_t count)
{
    launch_change(backend, values, count, capping{limit});
}

void cuda_load_vectors(card *card)
{
    load_kernels(card, norm_rows, standardize_rows, rotate_pairs, mix_parts, copy_values, change_values<adding>,
                 change_values<activating>, change_values<scaling>, change_values<capping>);
}
