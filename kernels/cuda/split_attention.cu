/* Attention for few rows, at any depth. A warp computes one block for one tile of queries, and leaves the result in
 * scratch memory; then a warp joins some dimensions of one query's results in order. What does not fit goes in further
 * waves. Only the card knows how deep the rows are, so one launch does all this, in phases. */
#include "kernels/cuda/phases.cuh"
#include "kernels/cuda/query_tile.cuh"

struct split_work : attention_work {
    phase_counts *counts;
    float *sums;      /* [query][block of the wave][value_size] */
    softmax *results; /* [query][block of the wave] */
    softmax *running; /* [query][part], between waves; the sums so far are in the output */
    uint32_t wave_room, part_count;
};

static_assert((1 + (HEAD_SIZE_LIMIT - 1) / WARP_PAIRS + 1) * sizeof(softmax) <= SPLIT_SPARE_FLOATS * sizeof(float));

template <kv_type TYPE> DEVICE void compute_block(const split_work &work, span wave, uint32_t task)
{
    uint32_t tiles = tile_count(work), place = task / tiles / work.kv_head_count, number = wave.first + place;
    query_tile tile = open_tile(work, task / tiles % work.kv_head_count, task % tiles);
    each_sequence(tile, [&](uint32_t first_block, span seen) {
        if (!__ballot_sync(WHOLE_WARP, holds(blocks_of(seen), number)))
            return;
        weighed_block block = weigh_block<TYPE>(work, tile, first_block, number, seen);
        if (own_lane() % QUERY_LANES == 0 && block.is_seen_by(own_lane() / QUERY_LANES))
            work.results[tile.own_query * work.wave_room + place] = block.own;
        for (uint32_t d = 2 * own_lane(); d < work.value_size; d += WARP_PAIRS) {
            float2 sums[TILE_QUERIES] = {};
            sum_values<TYPE>(sums, work, tile.stage, block, d);
#pragma unroll
            for (unsigned q = 0; q < TILE_QUERIES; q++)
                if (q < tile.query_count && block.is_seen_by(q))
                    *(float2 *)(work.sums + (tile.stage.queries[q] * work.wave_room + place) * work.value_size + d) =
                        sums[q];
        }
    });
}

DEVICE softmax read_softmax(const softmax *written)
{
    float2 pair = __ldcg((const float2 *)written);
    return {pair.x, pair.y};
}

/* Joins up to WARP_LANES results. The peak before each is found by a scan, so a thread works out one's factors, and
 * only the multiply-adds are left to go in turn. */
DEVICE void join_results(const split_work &work, uint32_t first, uint32_t count, uint32_t d, softmax &running,
                         float2 &sums)
{
    softmax own = read_softmax(work.results + first + min(own_lane(), count - 1));
    float2 next[WARP_LANES];
#pragma unroll
    for (unsigned i = 0; i < WARP_LANES; i++)
        next[i] = __ldcg((const float2 *)(work.sums + (first + min(i, count - 1)) * work.value_size + d));

    float highest = own.peak;
    for (unsigned step = 1; step < WARP_LANES; step *= 2)
        highest = fmaxf(highest, __shfl_up_sync(WHOLE_WARP, highest, step));
    float before = __shfl_up_sync(WHOLE_WARP, highest, 1);
    struct softmax_join own_join =
        softmax_join(own_lane() > 0 && before > running.peak ? before : running.peak, own.peak);
    running.peak = __shfl_sync(WHOLE_WARP, own_join.peak, WARP_LANES - 1);
#pragma unroll
    for (unsigned i = 0; i < WARP_LANES; i++) {
        struct softmax_join join = {0, __shfl_sync(WHOLE_WARP, own_join.old_factor, i),
                                    __shfl_sync(WHOLE_WARP, own_join.new_factor, i)};
        float total = __shfl_sync(WHOLE_WARP, own.total, i);
        if (i < count) {
            running.total = softmax_joined(join, running.total, total);
            sums = joined_pair(join, sums, next[i]);
        }
    }
}

/* A part is WARP_PAIRS dimensions. */
DEVICE void join_part(const split_work &work, span wave, uint32_t task)
{
    uint32_t query = task / work.part_count, own_d = task % work.part_count * WARP_PAIRS + 2 * own_lane();
    uint32_t d = min(own_d, work.value_size - 2);
    span all = blocks_of(seen_by(work, query / work.head_count));
    uint32_t first = max(all.first, wave.first), end = min(all.end, wave.end);
    if (first >= end)
        return;
    softmax running = first == all.first ? softmax_start(work, query) : read_softmax(work.running + task);
    float2 sums = first == all.first ? float2{0, 0} : __ldcg(&output_pair(work, query, d));
    for (uint32_t block = first; block < end; block += WARP_LANES)
        join_results(work, query * work.wave_room + block - wave.first, min(end - block, WARP_LANES), d, running, sums);

    __syncwarp();
    if (own_d == d)
        output_pair(work, query, d) = end == all.end ? float2{sums.x / running.total, sums.y / running.total} : sums;
    if (own_lane() == 0)
        work.running[task] = running;
}

DEVICE span blocks_of_all_rows(const attention &work)
{
    span own;
    for (uint32_t row = own_lane(); row < work.row_count; row += WARP_LANES) {
        span seen = seen_by(work, row);
        own = {min(own.first, seen.first), max(own.end, seen.end)};
    }
    return blocks_of(warp_hull(own));
}

template <kv_type TYPE>
static __global__ __launch_bounds__(ATTENTION_THREADS, RESIDENT_BLOCKS) void attend_split(const split_work work)
{
    phases<ATTENTION_WARPS> phases(work.counts);
    span all = blocks_of_all_rows(work);
    for (uint32_t first = all.first; first < all.end; first += work.wave_room) {
        span wave = {first, min(first + work.wave_room, all.end)};
        phases.run((wave.end - wave.first) * work.kv_head_count * tile_count(work),
                   [&](uint32_t task) { compute_block<TYPE>(work, wave, task); });
        phases.run(work.row_count * work.head_count * work.part_count,
                   [&](uint32_t task) { join_part(work, wave, task); });
    }
    phases.finish();
}

static void (*const kernels[KV_TYPE_COUNT])(split_work) = {attend_split<KV_F16>, attend_split<KV_Q8>,
                                                           attend_split<KV_Q4>};

void cuda_attend_split(backend *backend, const attention_work &attention, uint8_t *scratch, size_t scratch_bytes)
{
    card *card = card_of(backend);
    size_t query_count = (size_t)attention.row_count * attention.head_count;
    split_work work = {};
    static_cast<attention_work &>(work) = attention;
    work.counts = card->phase_counts;
    work.part_count = divide_up(work.value_size, WARP_PAIRS);
    work.wave_room = (scratch_bytes / query_count - work.part_count * sizeof(softmax)) /
                     (work.value_size * sizeof(float) + sizeof(softmax));
    work.sums = (float *)scratch;
    work.results = (softmax *)(work.sums + query_count * work.wave_room * work.value_size);
    work.running = work.results + query_count * work.wave_room;
    launch(backend, kernels[work.kv_type], {card->multiprocessor_count * RESIDENT_BLOCKS, ATTENTION_THREADS}, work);
}

void cuda_load_split_attention(card *card)
{
    keep(card, cudaMalloc((void **)&card->phase_counts, sizeof *card->phase_counts));
    if (card->phase_counts)
        keep(card, cudaMemsetAsync(card->phase_counts, 0, sizeof *card->phase_counts, queue_of(card)));
    for (auto kernel : kernels)
        load_kernels(card, kernel);
}
