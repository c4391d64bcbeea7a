/* Attention. A thread block takes up to HEADS heads of one row that share a KV head. In each round its warps compute a
 * block of positions each, and then all threads join those blocks in order. */
#include "kernels/cuda/card.cuh"

/* Warps times heads, in a thread block: as many results of the largest head as shared memory holds. */
constexpr unsigned ROUND_RESULTS = 16;
constexpr unsigned STORE_THREADS = 256;
constexpr unsigned STEPS = HEAD_SIZE_UNIT; /* whose loads are in flight together */
static_assert(KV_BLOCK_POSITIONS == 2 * WARP_LANES, "a thread scores two positions");

DEVICE uint16_t *keys_of(const attention &work, row_place place, uint32_t block, uint32_t kv_head)
{
    uint16_t *layer = (uint16_t *)(work.blocks[place.first_block + block] + work.layer_offset);
    return layer + kv_head * 2 * KV_BLOCK_POSITIONS * work.head_size;
}

/* A thread block for each KV head of each row. */
static __global__ void store(const attention work)
{
    row_place place = work.places[blockIdx.x / work.kv_head_count];
    uint16_t *keys = keys_of(work, place, place.position / KV_BLOCK_POSITIONS, blockIdx.x % work.kv_head_count);
    uint16_t *values = keys + KV_BLOCK_POSITIONS * work.head_size;
    uint32_t slot = place.position % KV_BLOCK_POSITIONS;
    size_t first = (size_t)blockIdx.x * work.head_size;
    for (uint32_t d = threadIdx.x; d < work.head_size; d += blockDim.x) {
        keys[d * KV_BLOCK_POSITIONS + slot] = float_to_half(work.keys[first + d]);
        values[slot * work.head_size + d] = float_to_half(work.values[first + d]);
    }
}

/* What one block of positions gives one head, apart from its weighted sum of values. */
struct alignas(16) block_result {
    float weights[KV_BLOCK_POSITIONS];
    float peak, total;
};

/* sums[h] = fma(factors[h][i], pairs[i], sums[h]) for STEPS values of i, where factors[h] is `stride` floats on. */
template <unsigned HEADS>
DEVICE void accumulate(float2 (&sums)[HEADS], const float *factors, uint32_t stride, const uint32_t (&pairs)[STEPS])
{
#pragma unroll
    for (unsigned i = 0; i < STEPS; i++) {
        float first = widen_half((uint16_t)pairs[i]), second = widen_half((uint16_t)(pairs[i] >> 16));
#pragma unroll
        for (unsigned h = 0; h < HEADS; h++) {
            float factor = ((const float *)__builtin_assume_aligned(factors + h * stride, 16))[i];
            sums[h].x = fmaf(factor, first, sums[h].x);
            sums[h].y = fmaf(factor, second, sums[h].y);
        }
    }
}

/* Turns a warp's scores into weights, which are 0 from position `seen` on. */
DEVICE void weigh(block_result &result, float2 scores, float score_scale, uint32_t seen)
{
    unsigned lane = threadIdx.x % WARP_LANES, position = 2 * lane;
    float first = position < seen ? scores.x * score_scale : -INFINITY;
    float second = position + 1 < seen ? scores.y * score_scale : -INFINITY;
    float peak = fmaxf(fmaxf(first, second), -INFINITY); /* NaN never wins */
    for (unsigned step = 1; step < WARP_LANES; step *= 2)
        peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, step));
    result.weights[position] = position < seen ? exponential(first - peak) : 0.0f;
    result.weights[position + 1] = position + 1 < seen ? exponential(second - peak) : 0.0f;
    __syncwarp();

    float total = 0;
    for (unsigned p = 0; p < KV_BLOCK_POSITIONS; p += SUM_LANES)
        total += result.weights[p + lane % SUM_LANES];
    total = join_threads(total);
    if (lane == 0) {
        result.peak = peak;
        result.total = total;
    }
}

template <unsigned HEADS>
DEVICE void score_block(block_result *results, const attention &work, const float *queries, const uint16_t *keys,
                        uint32_t seen)
{
    const uint32_t *column = (const uint32_t *)keys + threadIdx.x % WARP_LANES;
    float2 scores[HEADS] = {};
#pragma unroll 2
    for (uint32_t d = 0; d < work.head_size; d += STEPS) {
        uint32_t pairs[STEPS];
        for (unsigned i = 0; i < STEPS; i++)
            pairs[i] = __ldg(column + d * WARP_LANES + i * WARP_LANES);
        accumulate(scores, queries + d, work.head_size, pairs);
    }
#pragma unroll
    for (unsigned h = 0; h < HEADS; h++)
        weigh(results[h], scores[h], work.score_scale, seen);
}

/* A thread sums two dimensions at a time. An unseen position adds 0 · -0, which changes no sum, not even a zero. */
template <unsigned HEADS>
DEVICE void sum_values(float *sums, const block_result *results, const uint16_t *values, uint32_t head_size,
                       uint32_t seen)
{
    constexpr uint32_t NEGATIVE_ZEROS = 0x80008000;
    for (uint32_t d = threadIdx.x % WARP_LANES * 2; d < head_size; d += 2 * WARP_LANES) {
        float2 own[HEADS] = {};
#pragma unroll 2
        for (uint32_t p = 0; p < seen; p += STEPS) {
            uint32_t pairs[STEPS];
            for (unsigned i = 0; i < STEPS; i++)
                pairs[i] = p + i < seen ? __ldg((const uint32_t *)(values + (p + i) * head_size + d)) : NEGATIVE_ZEROS;
            accumulate(own, results->weights + p, sizeof *results / sizeof(float), pairs);
        }
        for (unsigned h = 0; h < HEADS; h++)
            *(float2 *)(sums + h * head_size + d) = own[h];
    }
}

/* The running softmax of one head, in each of the THREADS threads that share out its dimensions. */
template <unsigned THREADS> struct running {
    static constexpr unsigned DIMENSIONS = HEAD_SIZE_LIMIT / THREADS;
    float peak = -INFINITY, total = 0, sums[DIMENSIONS] = {};

    template <typename Visit> __device__ __forceinline__ void each_dimension(uint32_t head_size, Visit visit)
    {
#pragma unroll
        for (unsigned i = 0; i < DIMENSIONS; i++)
            if (i * THREADS + threadIdx.x % THREADS < head_size)
                visit(i * THREADS + threadIdx.x % THREADS, sums[i]);
    }

    __device__ __forceinline__ void join(const block_result &result, const float *block_sums, uint32_t head_size)
    {
        if (threadIdx.x % THREADS >= head_size)
            return;
        struct softmax_join join = softmax_join(peak, result.peak);
        peak = join.peak;
        total = softmax_joined(join, total, result.total);
        each_dimension(head_size, [&](unsigned d, float &sum) { sum = softmax_joined(join, sum, block_sums[d]); });
    }
};

template <unsigned HEADS> constexpr unsigned WARPS = ROUND_RESULTS / HEADS;
template <unsigned HEADS> constexpr unsigned THREADS = WARPS<HEADS> *WARP_LANES;

template <unsigned HEADS> static __global__ __launch_bounds__(THREADS<HEADS>) void attend(const attention work)
{
    __shared__ block_result results[ROUND_RESULTS]; /* [warp][head] */
    extern __shared__ float4 sized_by_head[];
    uint32_t head_size = work.head_size;
    float *queries = (float *)sized_by_head, *sums = queries + HEADS * head_size; /* sums: [warp][head][head_size] */

    /* Late rows see the most positions, so they start first. */
    uint32_t group_size = work.head_count / work.kv_head_count, group_parts = (group_size - 1) / HEADS + 1;
    uint32_t index = gridDim.x - 1 - blockIdx.x, first_head = index % group_parts * HEADS, group = index / group_parts;
    uint32_t head_count = min(group_size - first_head, HEADS);
    size_t first = ((size_t)group * group_size + first_head) * head_size;
    row_place place = work.places[group / work.kv_head_count];
    for (uint32_t i = threadIdx.x; i < HEADS * head_size; i += THREADS<HEADS>)
        queries[i] = i < head_count * head_size ? work.queries[first + i] : 0.0f;

    running<THREADS<HEADS> / HEADS> running;
    unsigned warp = threadIdx.x / WARP_LANES, head = threadIdx.x / (THREADS<HEADS> / HEADS);
    uint32_t block_count = place.position / KV_BLOCK_POSITIONS + 1;
    for (uint32_t round = 0; round < block_count; round += WARPS<HEADS>) {
        __syncthreads();
        if (uint32_t block = round + warp; block < block_count) {
            const uint16_t *keys = keys_of(work, place, block, group % work.kv_head_count);
            uint32_t seen = MIN(place.position + 1 - block * KV_BLOCK_POSITIONS, (uint32_t)KV_BLOCK_POSITIONS);
            score_block<HEADS>(results + warp * HEADS, work, queries, keys, seen);
            sum_values<HEADS>(sums + warp * HEADS * head_size, results + warp * HEADS,
                              keys + KV_BLOCK_POSITIONS * head_size, head_size, seen);
        }
        __syncthreads();
        for (unsigned w = 0; w < min(block_count - round, WARPS<HEADS>); w++)
            running.join(results[w * HEADS + head], sums + (w * HEADS + head) * head_size, head_size);
    }
    float *output = work.output + first + head * head_size;
    if (head < head_count)
        running.each_dimension(head_size, [&](unsigned d, float sum) { output[d] = sum / running.total; });
}

template <unsigned HEADS> static grid grid_for(const attention &work)
{
    uint64_t group_parts = divide_up(work.head_count / work.kv_head_count, HEADS);
    return {group_parts * work.kv_head_count * work.row_count, THREADS<HEADS>,
            (HEADS + ROUND_RESULTS) * work.head_size * sizeof(float)};
}

void cuda_attend(backend *backend, const attention *attention)
{
    const struct attention &work = *attention;
    launch(backend, store, {(uint64_t)work.row_count * work.kv_head_count, MIN(work.head_size, STORE_THREADS), 0},
           work);

    /* Heads that go together read their keys and values once, but leave fewer thread blocks to fill the card. */
    uint32_t group_size = work.head_count / work.kv_head_count;
    bool plenty = (uint64_t)work.row_count * work.head_count >= 8 * card_of(backend)->multiprocessor_count;
    if (plenty && group_size > 2)
        launch(backend, attend<4>, grid_for<4>(work), work);
    else if (plenty && group_size == 2)
        launch(backend, attend<2>, grid_for<2>(work), work);
    else
        launch(backend, attend<1>, grid_for<1>(work), work);
}

void cuda_load_attention(card *card)
{
    load_kernels(card, store, attend<1>, attend<2>, attend<4>);
}
