/* Attention. A thread block takes up to HEADS heads of one row that share a KV head. In each round its warps compute a
 * block of positions each, and then all threads join those blocks in order. */
#include "kernels/cuda/bytes.cuh"

/* Warps times heads, in a thread block: about as many results of the largest head as shared memory holds. */
constexpr unsigned ROUND_RESULTS = 16;
constexpr unsigned STORE_THREADS = 256;
constexpr unsigned STEPS = HEAD_SIZE_UNIT; /* whose loads are in flight together */
static_assert(KV_BLOCK_POSITIONS == 2 * WARP_LANES, "a thread scores two positions");

/* With what device code cannot ask kv_types.h for. */
struct attention_work : attention {
    uint32_t value_size, ring_blocks;
    size_t head_bytes;
};

/* A KV head's part of a block. A latent head has only `values`, which serve as its keys too. */
struct stored_head {
    uint16_t *keys, *values;
};

DEVICE stored_head head_of(const attention_work &work, row_place place, uint32_t block, uint32_t kv_head)
{
    uint8_t *layer = work.window ? work.ring + block % work.ring_blocks * work.kv_head_count * work.head_bytes
                                 : work.blocks[place.first_block + block] + work.layer_offset;
    uint16_t *start = (uint16_t *)(layer + kv_head * work.head_bytes);
    return work.latent_size ? stored_head{NULL, start}
                            : stored_head{start, start + KV_BLOCK_POSITIONS * work.head_size};
}

/* A thread block for each KV head of each row. */
static __global__ void store(const attention_work work)
{
    row_place place = work.places[blockIdx.x / work.kv_head_count];
    stored_head head = head_of(work, place, place.position / KV_BLOCK_POSITIONS, blockIdx.x % work.kv_head_count);
    const float *values = head.keys ? work.values : work.keys;
    uint32_t slot = place.position % KV_BLOCK_POSITIONS;
    size_t first = (size_t)blockIdx.x * work.head_size;
    for (uint32_t d = threadIdx.x; d < work.head_size; d += blockDim.x) {
        if (head.keys)
            head.keys[d * KV_BLOCK_POSITIONS + slot] = float_to_half(work.keys[first + d]);
        head.values[slot * work.head_size + d] = float_to_half(values[first + d]);
    }
}

/* The positions that a row sees, or their slots in one block: from `first` up to `end`. */
struct span {
    uint32_t first, end;

    __device__ __forceinline__ bool has(uint32_t position) const
    {
        return position >= first && position < end;
    }

    __device__ __forceinline__ span in_block(uint32_t block) const
    {
        uint32_t base = block * KV_BLOCK_POSITIONS;
        return {max(first, base) - base, min(end, base + KV_BLOCK_POSITIONS) - base};
    }
};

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

/* Turns a warp's scores into weights, which are 0 for what is not seen. */
DEVICE void weigh(block_result &result, float2 scores, float score_scale, span seen)
{
    unsigned lane = threadIdx.x % WARP_LANES, position = 2 * lane;
    float first = seen.has(position) ? scores.x * score_scale : -INFINITY;
    float second = seen.has(position + 1) ? scores.y * score_scale : -INFINITY;
    float peak = fmaxf(fmaxf(first, second), -INFINITY); /* NaN never wins */
    for (unsigned step = 1; step < WARP_LANES; step *= 2)
        peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, step));
    result.weights[position] = seen.has(position) ? exponential(first - peak) : 0.0f;
    result.weights[position + 1] = seen.has(position + 1) ? exponential(second - peak) : 0.0f;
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

/* STEPS dimensions, from `d`, of the keys at the thread's two positions. */
DEVICE void read_keys(uint32_t (&pairs)[STEPS], const uint16_t *keys, uint32_t d)
{
    const uint32_t *column = (const uint32_t *)keys + threadIdx.x % WARP_LANES;
    for (unsigned i = 0; i < STEPS; i++)
        pairs[i] = __ldg(column + d * WARP_LANES + i * WARP_LANES);
}

DEVICE void read_latent_keys(uint32_t (&pairs)[STEPS], const uint16_t *keys, uint32_t head_size, uint32_t d)
{
    constexpr unsigned LOAD_HALVES = sizeof(group_bytes) / sizeof *keys;
    keys += threadIdx.x % WARP_LANES * 2 * head_size + d;
#pragma unroll
    for (unsigned start = 0; start < STEPS; start += LOAD_HALVES) {
        group_bytes first = read_aligned(keys + start), second = read_aligned(keys + head_size + start);
#pragma unroll
        for (unsigned i = 0; i < LOAD_HALVES; i++)
            pairs[start + i] = __byte_perm(first.words[i / 2], second.words[i / 2], i % 2 ? 0x7632 : 0x5410);
    }
}

template <unsigned HEADS>
DEVICE void score_block(block_result *results, const attention &work, const float *queries, stored_head head, span seen)
{
    float2 scores[HEADS] = {};
    uint32_t pairs[STEPS];
    if (work.latent_size) {
#pragma unroll 1
        for (uint32_t d = 0; d < work.head_size; d += STEPS) {
            read_latent_keys(pairs, head.values, work.head_size, d);
            accumulate(scores, queries + d, work.head_size, pairs);
        }
    } else {
#pragma unroll 2
        for (uint32_t d = 0; d < work.head_size; d += STEPS) {
            read_keys(pairs, head.keys, d);
            accumulate(scores, queries + d, work.head_size, pairs);
        }
    }
#pragma unroll
    for (unsigned h = 0; h < HEADS; h++)
        weigh(results[h], scores[h], work.score_scale, seen);
}

/* A thread sums two dimensions at a time. An unseen position adds 0 · -0, which changes no sum, not even a zero. */
template <unsigned HEADS>
DEVICE void sum_values(float *sums, const block_result *results, const attention_work &work, const uint16_t *values,
                       span seen)
{
    constexpr uint32_t NEGATIVE_ZEROS = 0x80008000;
    for (uint32_t d = threadIdx.x % WARP_LANES * 2; d < work.value_size; d += 2 * WARP_LANES) {
        float2 own[HEADS] = {};
#pragma unroll 2
        for (uint32_t p = seen.first / STEPS * STEPS; p < seen.end; p += STEPS) {
            uint32_t pairs[STEPS];
            for (unsigned i = 0; i < STEPS; i++)
                pairs[i] =
                    seen.has(p + i) ? __ldg((const uint32_t *)(values + (p + i) * work.head_size + d)) : NEGATIVE_ZEROS;
            accumulate(own, results->weights + p, sizeof *results / sizeof(float), pairs);
        }
        for (unsigned h = 0; h < HEADS; h++)
            *(float2 *)(sums + h * work.value_size + d) = own[h];
    }
}

/* The running softmax of one head, in each of the THREADS threads that share out its dimensions. */
template <unsigned THREADS> struct running {
    static constexpr unsigned DIMENSIONS = (HEAD_SIZE_LIMIT + THREADS - 1) / THREADS;
    float peak = -INFINITY, total = 0, sums[DIMENSIONS] = {};

    template <typename Visit> __device__ __forceinline__ void each_dimension(uint32_t value_size, Visit visit)
    {
#pragma unroll
        for (unsigned i = 0; i < DIMENSIONS; i++)
            if (i * THREADS + threadIdx.x % THREADS < value_size)
                visit(i * THREADS + threadIdx.x % THREADS, sums[i]);
    }

    __device__ __forceinline__ void join(const block_result &result, const float *block_sums, uint32_t value_size)
    {
        if (threadIdx.x % THREADS >= value_size)
            return;
        struct softmax_join join = softmax_join(peak, result.peak);
        peak = join.peak;
        total = softmax_joined(join, total, result.total);
        each_dimension(value_size, [&](unsigned d, float &sum) { sum = softmax_joined(join, sum, block_sums[d]); });
    }
};

template <unsigned HEADS> constexpr unsigned WARPS = ROUND_RESULTS / HEADS;
template <unsigned HEADS> constexpr unsigned THREADS = WARPS<HEADS> *WARP_LANES;

template <unsigned HEADS> static __global__ __launch_bounds__(THREADS<HEADS>) void attend(const attention_work work)
{
    __shared__ block_result results[ROUND_RESULTS]; /* [warp][head] */
    extern __shared__ float4 sized_by_head[];
    uint32_t head_size = work.head_size, value_size = work.value_size;
    float *queries = (float *)sized_by_head, *sums = queries + HEADS * head_size; /* sums: [warp][head][value_size] */

    /* Late rows see the most positions, so they start first. */
    uint32_t group_size = work.head_count / work.kv_head_count, group_parts = (group_size - 1) / HEADS + 1;
    uint32_t index = gridDim.x - 1 - blockIdx.x, first_head = index % group_parts * HEADS, group = index / group_parts;
    uint32_t head_count = min(group_size - first_head, HEADS), kv_head = group % work.kv_head_count;
    size_t first_query = (size_t)group * group_size + first_head;
    row_place place = work.places[group / work.kv_head_count];
    for (uint32_t i = threadIdx.x; i < HEADS * head_size; i += THREADS<HEADS>)
        queries[i] = i < head_count * head_size ? work.queries[first_query * head_size + i] : 0.0f;

    running<THREADS<HEADS> / HEADS> running;
    unsigned warp = threadIdx.x / WARP_LANES, head = threadIdx.x / (THREADS<HEADS> / HEADS);
    if (work.sinks && head < head_count) {
        running.peak = work.sinks[kv_head * group_size + first_head + head];
        running.total = 1;
    }
    uint32_t end = place.position + 1, end_block = place.position / KV_BLOCK_POSITIONS + 1;
    span seen = {work.window ? end - min(work.window, end) : 0, end};
    for (uint32_t round = seen.first / KV_BLOCK_POSITIONS; round < end_block; round += WARPS<HEADS>) {
        __syncthreads();
        if (uint32_t block = round + warp; block < end_block) {
            stored_head stored = head_of(work, place, block, kv_head);
            score_block<HEADS>(results + warp * HEADS, work, queries, stored, seen.in_block(block));
            sum_values<HEADS>(sums + warp * HEADS * value_size, results + warp * HEADS, work, stored.values,
                              seen.in_block(block));
        }
        __syncthreads();
        for (unsigned w = 0; w < min(end_block - round, WARPS<HEADS>); w++)
            running.join(results[w * HEADS + head], sums + (w * HEADS + head) * value_size, value_size);
    }
    float *output = work.output + (first_query + head) * value_size;
    if (head < head_count)
        running.each_dimension(value_size, [&](unsigned d, float sum) { output[d] = sum / running.total; });
}

constexpr size_t SHARED_ROOM = SHARED_BYTES - ROUND_RESULTS * sizeof(block_result);

static constexpr size_t shared_bytes_for(unsigned heads, uint32_t head_size, uint32_t value_size)
{
    return (heads * head_size + ROUND_RESULTS * value_size) * sizeof(float);
}
static_assert(shared_bytes_for(2, HEAD_SIZE_LIMIT, HEAD_SIZE_LIMIT) <= SHARED_ROOM, "two heads always fit");

template <unsigned HEADS> static void launch_attend(backend *backend, const attention_work &work)
{
    uint64_t group_parts = divide_up(work.head_count / work.kv_head_count, HEADS);
    size_t shared_bytes = shared_bytes_for(HEADS, work.head_size, work.value_size);
    launch(backend, attend<HEADS>, {group_parts * work.kv_head_count * work.row_count, THREADS<HEADS>, shared_bytes},
           work);
}

void cuda_attend(backend *backend, const attention *attention)
{
    uint32_t head_size = attention->head_size, latent_size = attention->latent_size;
    attention_work work = {*attention, latent_size ? latent_size : head_size, kv_ring_blocks(attention->window),
                           (latent_size ? kv_latent_bytes : kv_head_bytes)(KV_F16, head_size)};
    launch(backend, store, {(uint64_t)work.row_count * work.kv_head_count, MIN(head_size, STORE_THREADS), 0}, work);

    /* Heads that go together read their keys and values once, but leave fewer thread blocks to fill the card. */
    uint32_t group_size = work.head_count / work.kv_head_count;
    bool plenty = (uint64_t)work.row_count * work.head_count >= 8 * card_of(backend)->multiprocessor_count;
    if (plenty && group_size > 2 && shared_bytes_for(4, head_size, work.value_size) <= SHARED_ROOM)
        launch_attend<4>(backend, work);
    else if (plenty && group_size > 1)
        launch_attend<2>(backend, work);
    else
        launch_attend<1>(backend, work);
}

void cuda_load_attention(card *card)
{
    load_kernels(card, store, attend<1>, attend<2>, attend<4>);
}
