/* The first half of choose_entries(): stores an indexer's keys, and scores the entries. Arithmetic bounds that.
 *
 * A thread block takes a run of entries for one row. In each round every warp takes all of them for some heads, with a
 * few neighbours in each thread. Then a thread for each entry chains the products of those heads in order. */
#include "kernels/cuda/choice.cuh"

constexpr unsigned THREAD_ENTRIES = 4, THREADS = THREAD_ENTRIES * WARP_LANES; /* as many as the run has entries */
constexpr unsigned WARP_HEADS = 8, ROUND_HEADS = WARP_HEADS * THREADS / WARP_LANES;
constexpr unsigned STEPS = 4; /* dimensions, which a query is read in */
static_assert(KV_BLOCK_POSITIONS / INDEX_RATIO_LIMIT % THREAD_ENTRIES == 0, "a thread's entries lie in one block");

/* The first dimension of an entry's key. */
DEVICE uint16_t *key_of(const choosing &work, row_place place, uint32_t number)
{
    entry entry = entry_numbered(&work.entries, place.first_block, number);
    return (uint16_t *)entry.part + entry.slot;
}

static __global__ void store_keys(const choosing work)
{
    size_t row = own_index() / work.entries.size, d = own_index() % work.entries.size;
    if (row >= work.row_count)
        return;
    row_place place = work.places[row];
    uint32_t ratio = work.entries.ratio;
    if (completes_entry(place.position, ratio))
        key_of(work, place, place.position / ratio)[d * entry_slot_count(ratio)] =
            float_to_half(work.keys[own_index()]);
}

/* Heads beyond the last repeat it. */
DEVICE void multiply_keys(float4 (&sums)[WARP_HEADS], const choosing &work, size_t row, uint32_t first_head,
                          const uint16_t *keys)
{
    uint32_t size = work.entries.size, slot_count = entry_slot_count(work.entries.ratio);
    const float *queries = work.queries + row * work.head_count * size;
#pragma unroll 2
    for (uint32_t d = 0; d < size; d += STEPS) {
        float4 wide[STEPS];
#pragma unroll
        for (unsigned i = 0; i < STEPS; i++, keys += slot_count) {
            uint2 halves = __ldg((const uint2 *)keys);
            wide[i] = {widen_half((uint16_t)halves.x), widen_half((uint16_t)(halves.x >> 16)),
                       widen_half((uint16_t)halves.y), widen_half((uint16_t)(halves.y >> 16))};
        }
#pragma unroll
        for (unsigned h = 0; h < WARP_HEADS; h++) {
            float4 four = __ldg((const float4 *)(queries + min(first_head + h, work.head_count - 1) * size + d));
            float query[] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (unsigned i = 0; i < STEPS; i++)
                sums[h] = {fmaf(query[i], wide[i].x, sums[h].x), fmaf(query[i], wide[i].y, sums[h].y),
                           fmaf(query[i], wide[i].z, sums[h].z), fmaf(query[i], wide[i].w, sums[h].w)};
        }
    }
}

/* Neighbouring thread blocks take the same entries for other rows, and so find them in the cache. */
static __global__ __launch_bounds__(THREADS, 4) void score(const choosing work)
{
    __shared__ float4 products[ROUND_HEADS][WARP_LANES];
    size_t row = blockIdx.x % work.row_count;
    uint32_t first = blockIdx.x / work.row_count * THREADS, count = candidate_count(work, row);
    if (first >= count)
        return;
    uint32_t own_first = min(first + own_lane() * THREAD_ENTRIES, (count - 1) / THREAD_ENTRIES * THREAD_ENTRIES);
    const uint16_t *keys = key_of(work, work.places[row], own_first);
    const float *weights = work.weights + row * work.head_count;
    uint32_t warp_head = threadIdx.x / WARP_LANES * WARP_HEADS;

    float total = 0;
    for (uint32_t head = 0; head < work.head_count; head += ROUND_HEADS) {
        float4 sums[WARP_HEADS] = {};
        if (head + warp_head < work.head_count)
            multiply_keys(sums, work, row, head + warp_head, keys);
        __syncthreads();
#pragma unroll
        for (unsigned h = 0; h < WARP_HEADS; h++)
            products[warp_head + h][own_lane()] = sums[h];
        __syncthreads();
#pragma unroll 4
        for (uint32_t h = 0; h < min(work.head_count - head, ROUND_HEADS); h++) {
            float product = ((const float *)products[h])[threadIdx.x];
            total = fmaf(weights[head + h], product < 0 ? 0 : product, total);
        }
    }
    if (first + threadIdx.x < count)
        work.scores[row * work.score_stride + first + threadIdx.x] = total;
}

void cuda_score_entries(backend *backend, const choosing &work)
{
    launch(backend, store_keys, thread_for_each((uint64_t)work.row_count * work.entries.size), work);
    if (may_choose(work))
        launch(backend, score, {work.row_count * divide_up(work.score_stride, THREADS), THREADS}, work);
}

void cuda_load_scores(card *card)
{
    load_kernels(card, store_keys, score);
}
