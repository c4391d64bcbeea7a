/* weigh_streams(), by the rule of kernels/streams.h. Its rounds are a long chain of divisions, which every block of a
 * model waits for. So a thread block takes a row, with a thread for each share between two streams. */
#include "kernels/cuda/card.cuh"

/* Some weights, such as a row or a column of the square. */
struct line {
    const float *first;
    uint32_t stride, count;
};

DEVICE float peak_of(line line)
{
    float peak = -INFINITY;
    for (uint32_t i = 0; i < line.count; i++)
        peak = line.first[i * line.stride] > peak ? line.first[i * line.stride] : peak;
    return peak;
}

DEVICE float total_of(line line)
{
    float total = 0;
#pragma unroll 4
    for (uint32_t i = 0; i < line.count; i++)
        total += line.first[i * line.stride];
    return total;
}

DEVICE float inward_weight(const stream_weighing &work, const float *logits, uint32_t stream)
{
    if (work.biases)
        return times_sigmoid(1, fmaf(logits[stream], work.scales[0], work.biases[stream])) + work.epsilon;
    float peak = peak_of({logits, 1, work.live_count}), total = 0;
#pragma unroll 1
    for (uint32_t i = 0; i < work.live_count; i++)
        total += exponential(logits[i] - peak);
    return exponential(logits[stream] - peak) / total;
}

/* All threads of the block call it. */
DEVICE float balanced_weight(const stream_weighing &work, const float *logits, uint32_t to, uint32_t from)
{
    __shared__ float square[STREAM_COUNT_LIMIT * STREAM_COUNT_LIMIT];
    uint32_t count = work.stream_count, at = (2 + from) * count + to;
    line given = {square + from, count, count}, taken = {square + to * count, 1, count};
    auto put = [&](float weight) {
        __syncthreads();
        square[threadIdx.x] = weight;
        __syncthreads();
        return weight;
    };
    float weight = put(fmaf(logits[at], work.scales[2], work.biases[at]));
    weight = put(exponential(weight - peak_of(given)));
    weight = put(weight / total_of(given) + work.epsilon);
    for (uint32_t step = 1; step < 2 * work.round_count; step++)
        weight = put(weight / (total_of(step % 2 ? taken : given) + work.epsilon));
    return weight;
}

static __global__ __launch_bounds__(STREAM_COUNT_LIMIT *STREAM_COUNT_LIMIT) void weigh_rows(const stream_weighing work)
{
    uint32_t count = work.stream_count, row = blockIdx.x, to = threadIdx.x / count, from = threadIdx.x % count;
    const float *logits = work.logits + (size_t)row * count * (work.outward ? count + 2 : 1);
    if (threadIdx.x < work.live_count)
        work.inward[(size_t)row * work.live_count + from] = {row * count + from, inward_weight(work, logits, from)};
    if (!work.outward || !work.biases)
        return;
    share *shares = work.outward + ((size_t)row * count + to) * (count + 1);
    shares[from] = {row * count + from, balanced_weight(work, logits, to, from)};
    if (from == 0)
        shares[count] = {work.row_count * count + row,
                         times_sigmoid(2, fmaf(logits[count + to], work.scales[1], work.biases[count + to]))};
}

void cuda_weigh_streams(backend *backend, const stream_weighing *weighing)
{
    uint32_t count = weighing->stream_count;
    launch(backend, weigh_rows, {weighing->row_count, weighing->outward ? count * count : count}, *weighing);
}

void cuda_load_streams(card *card)
{
    load_kernels(card, weigh_rows);
}
