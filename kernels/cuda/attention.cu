/* Attention. Where rows are many, a warp takes a tile of queries through all their blocks, and joins each to the sums
 * so far, which it keeps in the output. Fewer rows would leave the card idle, and go to split_attention.cu. */
#include "kernels/cuda/query_tile.cuh"

/* Both are for each multiprocessor. With fewer tiles, the blocks are split. */
constexpr unsigned PLENTY_TILES = 8;
constexpr size_t SCRATCH_BYTES = 384 * KIB;
static_assert(PLENTY_TILES * TILE_QUERIES * (2 * HEAD_SIZE_LIMIT + SPLIT_SPARE_FLOATS) * sizeof(float) <= SCRATCH_BYTES,
              "so many turned queries fit, with what one block gives each");

constexpr size_t LEAST_SCRATCH_BYTES = 2 * MIB;

template <kv_type TYPE>
DEVICE void join_block(const attention_work &work, const query_tile &tile, const weighed_block &block, softmax &running)
{
    __shared__ struct softmax_join all_joins[ATTENTION_WARPS][TILE_QUERIES];
    struct softmax_join *joins = all_joins[threadIdx.x / WARP_LANES], own = softmax_join(running.peak, block.own.peak);
    if (block.is_seen_by(own_lane() / QUERY_LANES))
        running = {own.peak, softmax_joined(own, running.total, block.own.total)};
    if (own_lane() % QUERY_LANES == 0)
        joins[own_lane() / QUERY_LANES] = own;
    __syncwarp();

    for (uint32_t d = 2 * own_lane(); d < work.value_size; d += WARP_PAIRS) {
        float2 so_far[TILE_QUERIES], sums[TILE_QUERIES] = {};
#pragma unroll
        for (unsigned q = 0; q < TILE_QUERIES; q++)
            so_far[q] = __ldcg(&output_pair(work, tile.stage.queries[q], d));
        sum_values<TYPE>(sums, work, tile.stage, block, d);
#pragma unroll
        for (unsigned q = 0; q < TILE_QUERIES; q++)
            if (block.is_seen_by(q))
                output_pair(work, tile.stage.queries[q], d) = joined_pair(joins[q], so_far[q], sums[q]);
    }
}

template <kv_type TYPE>
static __global__ __launch_bounds__(ATTENTION_THREADS, RESIDENT_BLOCKS) void attend(const attention_work work)
{
    /* Late rows see the most positions, so they start first. */
    uint32_t from_last = blockIdx.x / work.kv_head_count * ATTENTION_WARPS + threadIdx.x / WARP_LANES;
    if (from_last >= tile_count(work))
        return;
    query_tile tile = open_tile(work, blockIdx.x % work.kv_head_count, tile_count(work) - 1 - from_last);
    for (unsigned q = 0; q < tile.query_count; q++)
        for (uint32_t d = 2 * own_lane(); d < work.value_size; d += WARP_PAIRS)
            output_pair(work, tile.stage.queries[q], d) = {0, 0};

    softmax running = softmax_start(work, tile.own_query);
    each_sequence(tile, [&](uint32_t first_block, span seen) {
        span blocks = blocks_of(warp_hull(seen));
        for (uint32_t block = blocks.first; block < blocks.end; block++)
            join_block<TYPE>(work, tile, weigh_block<TYPE>(work, tile, first_block, block, seen), running);
    });

    for (unsigned q = 0; q < tile.query_count; q++) {
        float total = __shfl_sync(WHOLE_WARP, running.total, q * QUERY_LANES);
        for (uint32_t d = 2 * own_lane(); d < work.value_size; d += WARP_PAIRS) {
            float2 &sums = output_pair(work, tile.stage.queries[q], d);
            sums = {sums.x / total, sums.y / total};
        }
    }
}

static void (*const kernels[KV_TYPE_COUNT])(attention_work) = {attend<KV_F16>, attend<KV_Q8>, attend<KV_Q4>};

/* The first `taken_bytes` of the scratch memory are in use. */
static void attend_stored(card *card, const attention_work &work, size_t taken_bytes)
{
    if ((uint64_t)tile_count(work) * work.kv_head_count < PLENTY_TILES * card->multiprocessor_count) {
        cuda_attend_split(&card->backend, work, card->scratch + taken_bytes, card->scratch_bytes - taken_bytes);
        return;
    }
    grid grid = warp_for_each(tile_count(work));
    grid.block_count *= work.kv_head_count;
    launch(&card->backend, kernels[work.kv_type], grid, work);
}

/* Queries are turned into the scratch memory, in equal turns of as many rows as it holds. */
static void attend_coded(card *card, const attention_work &all)
{
    size_t row_floats = (size_t)all.head_count * all.head_size, row_bytes = row_floats * sizeof(float);
    if (row_bytes > card->scratch_bytes) {
        keep(card, cudaErrorInvalidConfiguration);
        return;
    }
    uint32_t turn_rows = divide_up(all.row_count, divide_up(all.row_count, card->scratch_bytes / row_bytes));
    for (uint32_t first = 0; first < all.row_count; first += turn_rows) {
        attention_work work = all;
        work.row_count = MIN(all.row_count - first, turn_rows);
        work.places += first;
        work.output += (size_t)first * all.head_count * all.value_size;
        if (work.relation.vectors)
            work.relation.vectors += (size_t)first * all.head_count * RELATION_SIZE;
        work.queries = (float *)card->scratch;
        uint64_t query_count = (uint64_t)work.row_count * work.head_count;
        cuda_turn(&card->backend, (float *)card->scratch, all.queries + first * row_floats, query_count, all.head_size);
        attend_stored(card, work, work.row_count * row_bytes);
        cuda_turn(&card->backend, work.output, work.output, query_count, all.value_size);
    }
}

static attention_work work_for(const attention &attention)
{
    kv_type type = attention.kv_type;
    uint32_t size = attention.head_size, keys_bytes = kv_values_offset(type, size);
    bool is_latent = attention.latent_size > 0;
    attention_work work = {};
    static_cast<struct attention &>(work) = attention;
    work.value_size = is_latent ? attention.latent_size : size;
    work.ring_blocks = kv_ring_blocks(attention.window);
    work.head_bytes = (is_latent ? kv_latent_bytes : kv_head_bytes)(type, size);
    work.vector_bytes = keys_bytes / KV_BLOCK_POSITIONS;
    work.values_offset = is_latent ? 0 : keys_bytes;
    work.scales_offset = work.values_offset + keys_bytes;
    work.nudge = kv_type_infos[type].nudge;
    return work;
}

void cuda_attend(backend *backend, const attention *attention)
{
    if (attention->row_count == 0)
        return;
    attention_work work = work_for(*attention);
    if (work.keys)
        cuda_store_kv(backend, work);
    if (kv_is_coded(work.kv_type))
        attend_coded(card_of(backend), work);
    else
        attend_stored(card_of(backend), work, 0);
}

void cuda_load_attention(card *card)
{
    card->backend.kv_type_count = KV_TYPE_COUNT;
    card->scratch_bytes = MAX(card->multiprocessor_count * SCRATCH_BYTES, LEAST_SCRATCH_BYTES);
    keep(card, cudaMalloc((void **)&card->scratch, card->scratch_bytes));
    for (auto kernel : kernels)
        load_kernels(card, kernel);
    cuda_load_split_attention(card);
}
