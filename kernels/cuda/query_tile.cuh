/* One warp's attention to one block of positions, for a tile of queries that share a KV head: the heads of a group, and
 * then those of the next rows. Each key and value is fetched and widened once for all of them.
 *
 * In products a thread has two neighbouring positions, or dimensions, for every query. In the softmax between them each
 * query has QUERY_LANES threads, for which it is their `own`. The whole warp calls each function that takes a tile. */
#pragma once

#include "kernels/cuda/kv.cuh"

constexpr unsigned TILE_QUERIES = 8, QUERY_LANES = WARP_LANES / TILE_QUERIES;
constexpr unsigned WARP_PAIRS = 2 * WARP_LANES; /* positions or dimensions that a warp takes at once */
constexpr unsigned STEPS = HEAD_SIZE_UNIT;      /* of a chain, whose loads are in flight together */
constexpr unsigned RESIDENT_BLOCKS = 4;         /* on a multiprocessor */
static_assert(KV_BLOCK_POSITIONS == WARP_PAIRS);

/* Positions or blocks, from `first` up to `end`. */
struct span {
    uint32_t first = UINT32_MAX, end = 0;
};

DEVICE span seen_by(const attention &work, uint32_t row)
{
    uint32_t end = work.places[row].position + 1;
    return {work.window ? end - min(work.window, end) : 0, end};
}

DEVICE span blocks_of(span positions)
{
    return {positions.first / KV_BLOCK_POSITIONS, (positions.end + KV_BLOCK_POSITIONS - 1) / KV_BLOCK_POSITIONS};
}

DEVICE bool holds(span span, uint32_t member)
{
    return member >= span.first && member < span.end;
}

/* The least span that holds those of the warp's threads. */
DEVICE span warp_hull(span own)
{
    return {~warp_max(~own.first), warp_max(own.end)};
}

/* A softmax apart from its weighted sum of values. */
struct alignas(8) softmax {
    float peak, total;
};

/* Before the first block. Queries are numbered as they lie: [row][head]. */
DEVICE softmax softmax_start(const attention &work, uint32_t query)
{
    return work.sinks ? softmax{work.sinks[query % work.head_count], 1} : softmax{-INFINITY, 0};
}

/* A tile's shared memory. */
struct alignas(16) tile_stage {
    /* Some dimensions of the queries; then their scores; then their weights. The gap spreads them over the banks. */
    float factors[TILE_QUERIES][WARP_PAIRS + QUERY_LANES];
    uint32_t queries[TILE_QUERIES];
};

/* A tile with too few queries repeats its last. */
struct query_tile {
    tile_stage &stage;
    uint32_t kv_head, query_count;
    uint32_t own_query, own_first_block;
    span own_seen;
};

/* For each KV head. Neighbouring warps take neighbouring tiles, and so find each other's fetches in the cache. */
FORMULA uint32_t tile_count(const attention &work)
{
    return (work.row_count * (work.head_count / work.kv_head_count) + TILE_QUERIES - 1) / TILE_QUERIES;
}

DEVICE query_tile open_tile(const attention &work, uint32_t kv_head, uint32_t number)
{
    __shared__ tile_stage stages[ATTENTION_WARPS];
    tile_stage &stage = stages[threadIdx.x / WARP_LANES];
    uint32_t group_size = work.head_count / work.kv_head_count, first = number * TILE_QUERIES;
    uint32_t count = min(work.row_count * group_size - first, TILE_QUERIES);
    uint32_t own = first + min(own_lane() / QUERY_LANES, count - 1), row = own / group_size;
    uint32_t query = row * work.head_count + kv_head * group_size + own % group_size;
    __syncwarp();
    if (own_lane() % QUERY_LANES == 0)
        stage.queries[own_lane() / QUERY_LANES] = query;
    __syncwarp();
    return {stage, kv_head, count, query, work.window ? 0 : work.places[row].first_block, seen_by(work, row)};
}

/* Calls visit(first_block, seen) for each sequence in the tile. Threads whose query is of another see nothing. */
template <typename Visit> DEVICE void each_sequence(const query_tile &tile, Visit visit)
{
    for (uint32_t left = WHOLE_WARP; left;) {
        uint32_t first_block = __shfl_sync(WHOLE_WARP, tile.own_first_block, __ffs(left) - 1);
        bool belongs = tile.own_first_block == first_block;
        left &= ~__ballot_sync(WHOLE_WARP, belongs);
        visit(first_block, belongs ? tile.own_seen : span{});
    }
}

/* Reads two entries at a time, as the lower bytes of a word, and widens them without their scale. */
template <kv_type TYPE> struct pair_reader {
    static constexpr unsigned BYTES = TYPE == KV_F16 ? 2 : 1;
    /* Dimensions go in runs of this many, which KV_Q4 keeps in the same half of their bytes. */
    static constexpr unsigned RUN = HEAD_SIZE_UNIT / 2;

    uint32_t index, shift = 0; /* of a dimension's entry */

    __device__ __forceinline__ pair_reader(const attention &work, uint32_t dimension) : index(dimension)
    {
        if (TYPE == KV_Q4 && dimension < work.head_size / 2)
            shift = 4;
        else if (TYPE == KV_Q4)
            index -= work.head_size / 2;
    }

    __device__ __forceinline__ uint32_t read_pair(const uint8_t *bytes) const
    {
        return TYPE == KV_F16 ? __ldg((const uint32_t *)bytes) : (uint32_t)__ldg((const uint16_t *)bytes) << shift;
    }

    /* Pairs a run of one vector with that of another. */
    __device__ __forceinline__ void read_runs(uint32_t *pairs, const uint8_t *first, const uint8_t *second) const
    {
        if constexpr (TYPE == KV_F16) {
            uint4 a = __ldg((const uint4 *)first), b = __ldg((const uint4 *)second);
            uint32_t left[] = {a.x, a.y, a.z, a.w}, right[] = {b.x, b.y, b.z, b.w};
#pragma unroll
            for (unsigned i = 0; i < RUN; i++)
                pairs[i] = __byte_perm(left[i / 2], right[i / 2], i % 2 ? 0x7632 : 0x5410);
        } else {
            uint2 a = __ldg((const uint2 *)first), b = __ldg((const uint2 *)second);
#pragma unroll
            for (unsigned i = 0; i < RUN; i++)
                pairs[i] = __byte_perm((i < 4 ? a.x : a.y) << shift, (i < 4 ? b.x : b.y) << shift, 0x40 + i % 4 * 0x11);
        }
    }

    /* A code plus 128 is put in the lowest byte of 2^23: cards convert integers at a fraction of that rate. */
    DEVICE float2 widen(uint32_t pair)
    {
        if (TYPE == KV_F16)
            return {widen_half((uint16_t)pair), widen_half((uint16_t)(pair >> 16))};
        uint32_t raised = (TYPE == KV_Q4 ? (pair & KV_Q4_KEPT * 0x101) | KV_Q4_MIDDLE * 0x101 : pair) ^ 0x8080;
        return {float_from_bits(__byte_perm(raised, float_bits(0x1p23f), 0x7650)) - (0x1p23f + 128),
                float_from_bits(__byte_perm(raised, float_bits(0x1p23f), 0x7651)) - (0x1p23f + 128)};
    }
};

/* The weight of a position that a query does not see. Its value may be anything, so 0 would not do. */
constexpr float UNSEEN = -1;

/* sums[q] = fma(factors[q][first + i], pairs[i], sums[q]) for each i in turn. */
template <kv_type TYPE, bool SKIPS_UNSEEN = false>
DEVICE void accumulate(float2 (&sums)[TILE_QUERIES], const tile_stage &stage, uint32_t first,
                       const uint32_t (&pairs)[STEPS])
{
#pragma unroll
    for (unsigned i = 0; i < STEPS; i += 4) {
        float2 wide[4];
#pragma unroll
        for (unsigned j = 0; j < 4; j++)
            wide[j] = pair_reader<TYPE>::widen(pairs[i + j]);
#pragma unroll
        for (unsigned q = 0; q < TILE_QUERIES; q++) {
            float4 four = *(const float4 *)&stage.factors[q][first + i];
            float factors[] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (unsigned j = 0; j < 4; j++)
                if (!SKIPS_UNSEEN || factors[j] != UNSEEN)
                    sums[q] = {fmaf(factors[j], wide[j].x, sums[q].x), fmaf(factors[j], wide[j].y, sums[q].y)};
        }
    }
}

/* Chains the staged dimensions, from `first` up to `end`, for the thread's two positions. */
template <kv_type TYPE, bool IS_LATENT>
DEVICE void score_dimensions(float2 (&scores)[TILE_QUERIES], const attention_work &work, const tile_stage &stage,
                             const uint8_t *keys, uint32_t first, uint32_t end)
{
    constexpr unsigned BYTES = pair_reader<TYPE>::BYTES, RUN = pair_reader<TYPE>::RUN;
    keys += 2 * own_lane() * (IS_LATENT ? work.vector_bytes : BYTES);
#pragma unroll 2
    for (uint32_t d = first; d < end; d += STEPS) {
        uint32_t pairs[STEPS];
#pragma unroll
        for (unsigned start = 0; start < STEPS; start += RUN) {
            pair_reader<TYPE> run(work, d + start);
            const uint8_t *bytes = keys + run.index * BYTES * (IS_LATENT ? 1 : KV_BLOCK_POSITIONS);
            if constexpr (IS_LATENT) {
                run.read_runs(pairs + start, bytes, bytes + work.vector_bytes);
            } else {
#pragma unroll
                for (unsigned i = 0; i < RUN; i++)
                    pairs[start + i] = run.read_pair(bytes + i * BYTES * KV_BLOCK_POSITIONS);
            }
        }
        accumulate<TYPE>(scores, stage, d - first, pairs);
    }
}

/* Replaces the factors by each thread's two for every query. */
DEVICE void put_pairs(tile_stage &stage, const float2 (&pairs)[TILE_QUERIES])
{
    __syncwarp();
#pragma unroll
    for (unsigned q = 0; q < TILE_QUERIES; q++)
        *(float2 *)&stage.factors[q][2 * own_lane()] = pairs[q];
    __syncwarp();
}

/* Leaves the products of queries and keys on the stage. Queries come in parts, so that shared memory, which is taken
 * from the cache, does not grow with the heads. */
template <kv_type TYPE> DEVICE void score_block(const attention_work &work, tile_stage &stage, const uint8_t *keys)
{
    float2 scores[TILE_QUERIES] = {};
    for (uint32_t first = 0; first < work.head_size; first += WARP_PAIRS) {
        uint32_t end = min(first + WARP_PAIRS, work.head_size), d = min(first + 2 * own_lane(), end - 2);
        float2 parts[TILE_QUERIES];
#pragma unroll
        for (unsigned q = 0; q < TILE_QUERIES; q++)
            parts[q] = __ldg((const float2 *)(work.queries + (size_t)stage.queries[q] * work.head_size + d));
        put_pairs(stage, parts);
        if (work.latent_size)
            score_dimensions<TYPE, true>(scores, work, stage, keys, first, end);
        else
            score_dimensions<TYPE, false>(scores, work, stage, keys, first, end);
    }
    put_pairs(stage, scores);
}

/* In the softmax a thread has every fourth position of a block. */
constexpr unsigned OWN_POSITIONS = KV_BLOCK_POSITIONS / QUERY_LANES;

/* The first of the thread's positions is at that distance from its query's. One that lies after the query's wraps
 * round, and so is out of reach. */
DEVICE void add_relation(float (&scores)[OWN_POSITIONS], const relation &relation, uint32_t query, uint32_t distance)
{
    const float *vector = relation.vectors + (size_t)query * RELATION_SIZE,
                *nearest = relation.table + relation.reach - 1;
    float sums[OWN_POSITIONS] = {};
#pragma unroll 1
    for (unsigned j = 0; j < RELATION_SIZE; j++, nearest += relation.reach)
#pragma unroll
        for (unsigned i = 0; i < OWN_POSITIONS; i++)
            if (distance - i * QUERY_LANES < relation.reach)
                sums[i] = fmaf(__ldg(vector + j), __ldg(nearest - (distance - i * QUERY_LANES)), sums[i]);
#pragma unroll
    for (unsigned i = 0; i < OWN_POSITIONS; i++)
        scores[i] += sums[i];
}

/* Turns the scores into weights. A thread has four of the SUM_LANES partial sums. */
template <kv_type TYPE>
DEVICE softmax weigh(const attention &work, const query_tile &tile, stored_head head, uint32_t base, span seen)
{
    constexpr unsigned OWN_SUMS = SUM_LANES / QUERY_LANES;
    static_assert(QUERY_LANES == 4 && OWN_SUMS == 4, "the trees below");
    float *factors = tile.stage.factors[own_lane() / QUERY_LANES], scores[OWN_POSITIONS], peak = -INFINITY;
#pragma unroll
    for (unsigned i = 0; i < OWN_POSITIONS; i++) {
        unsigned p = i * QUERY_LANES + own_lane() % QUERY_LANES;
        scores[i] = (TYPE == KV_F16 ? factors[p] : factors[p] * __ldg(head.key_scales + p)) * work.score_scale;
    }
    if (work.relation.vectors && seen.end < base + KV_BLOCK_POSITIONS + work.relation.reach)
        add_relation(scores, work.relation, tile.own_query, seen.end - 1 - base - own_lane() % QUERY_LANES);
#pragma unroll
    for (unsigned i = 0; i < OWN_POSITIONS; i++)
        if (holds(seen, base + i * QUERY_LANES + own_lane() % QUERY_LANES))
            peak = fmaxf(peak, scores[i]); /* NaN never wins */
    peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, 2));
    peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, 1));

    float sums[OWN_SUMS] = {};
#pragma unroll
    for (unsigned i = 0; i < OWN_POSITIONS; i++) {
        unsigned p = i * QUERY_LANES + own_lane() % QUERY_LANES;
        float weight = exponential(scores[i] - peak);
        float scaled = TYPE == KV_F16 ? weight : weight * __ldg(head.value_scales + p);
        sums[i % OWN_SUMS] += holds(seen, base + p) ? weight : 0.0f;
        factors[p] = holds(seen, base + p) ? scaled : UNSEEN;
    }
    __syncwarp();
    float total = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    total += __shfl_xor_sync(WHOLE_WARP, total, 2);
    total += __shfl_xor_sync(WHOLE_WARP, total, 1);
    return {peak, total};
}

/* A block whose weights are on the stage. */
struct weighed_block {
    const uint8_t *values;
    softmax own;
    uint32_t seeing_lanes; /* results for the queries of other threads mean nothing */
    bool is_partly_seen;

    __device__ __forceinline__ bool is_seen_by(unsigned query) const
    {
        return seeing_lanes >> query * QUERY_LANES & 1;
    }
};

template <kv_type TYPE>
DEVICE weighed_block weigh_block(const attention_work &work, const query_tile &tile, uint32_t first_block,
                                 uint32_t block, span seen)
{
    stored_head head = head_of(work, first_block, block, tile.kv_head);
    uint32_t base = block * KV_BLOCK_POSITIONS;
    bool sees = holds(blocks_of(seen), block), sees_all = seen.first <= base && base + KV_BLOCK_POSITIONS <= seen.end;
    score_block<TYPE>(work, tile.stage, head.keys);
    return {head.values, weigh<TYPE>(work, tile, head, base, seen), __ballot_sync(WHOLE_WARP, sees),
            __ballot_sync(WHOLE_WARP, sees && !sees_all) != 0};
}

template <kv_type TYPE, bool SKIPS_UNSEEN>
DEVICE void chain_values(float2 (&sums)[TILE_QUERIES], const attention_work &work, const tile_stage &stage,
                         const uint8_t *values, uint32_t d)
{
    pair_reader<TYPE> column(work, d);
    values += column.index * pair_reader<TYPE>::BYTES;
#pragma unroll 2
    for (uint32_t p = 0; p < KV_BLOCK_POSITIONS; p += STEPS) {
        uint32_t pairs[STEPS];
#pragma unroll
        for (unsigned i = 0; i < STEPS; i++, values += work.vector_bytes)
            pairs[i] = column.read_pair(values);
        accumulate<TYPE, SKIPS_UNSEEN>(sums, stage, p, pairs);
    }
}

/* Adds the block's weighted values, in dimensions d and d + 1, to sums of 0. A thread may call this alone. */
template <kv_type TYPE>
DEVICE void sum_values(float2 (&sums)[TILE_QUERIES], const attention_work &work, const tile_stage &stage,
                       const weighed_block &block, uint32_t d)
{
    if (block.is_partly_seen)
        chain_values<TYPE, true>(sums, work, stage, block.values, d);
    else
        chain_values<TYPE, false>(sums, work, stage, block.values, d);
}

DEVICE float2 joined_pair(struct softmax_join join, float2 old_sums, float2 new_sums)
{
    return {softmax_joined(join, old_sums.x, new_sums.x), softmax_joined(join, old_sums.y, new_sums.y)};
}

DEVICE float2 &output_pair(const attention_work &work, uint32_t query, uint32_t d)
{
    return *(float2 *)(work.output + (size_t)query * work.value_size + d);
}
