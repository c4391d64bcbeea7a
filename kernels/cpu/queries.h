/* Attention as the kernels take it: groups of queries, and what each gets from the blocks that it sees. */
#pragma once

#include <math.h>
#include <stdalign.h>
#include <string.h>

#include "io/base.h"
#include "kernels/ops.h"

/* What a query gets from one block, or from several that were joined: the peak score, and the total of the weights and
 * the weighted sums of values under that peak. */
struct partial {
    float peak, total;
    alignas(64) float sums[]; /* one for each dimension of a value */
};

static inline size_t partial_bytes(uint32_t value_size)
{
    return sizeof(struct partial) + value_size * sizeof(float);
}

static inline struct partial *partial_at(struct partial *partials, uint32_t value_size, size_t index)
{
    return (void *)((uint8_t *)partials + index * partial_bytes(value_size));
}

/* What a query has before its first block. `sink` may be NULL. */
static inline void partial_start(struct partial *partial, uint32_t value_size, const float *sink)
{
    partial->peak = sink ? *sink : -INFINITY;
    partial->total = sink ? 1 : 0;
    memset(partial->sums, 0, value_size * sizeof(float));
}

/* One head of one row. */
struct query {
    const float *vector;
    float *output;
    uint32_t position;
    struct partial *partials; /* for attend_apart(), in place of `output` */
    const float *sink;        /* or NULL */
    const float *relation;    /* its vector, or NULL */
};

enum { QUERY_LIMIT = 64 };

/* Queries that see the same keys and values. */
struct query_group {
    const struct query *queries;
    uint32_t query_count; /* up to QUERY_LIMIT */
    uint8_t *const *blocks;
    size_t head_offset; /* of the KV head's part of a block, in bytes */
    uint32_t head_size;
    float score_scale;
    enum kv_type kv_type;
    uint32_t latent_size, window; /* as in `struct attention` */
    uint8_t *ring;
    size_t ring_block_bytes;
    const float *relation_table;
    uint32_t reach;
};

static inline uint32_t value_size_of(uint32_t head_size, uint32_t latent_size)
{
    return latent_size ? latent_size : head_size;
}

/* From `first` up to `end`. */
struct interval {
    uint32_t first, end;
};

static inline struct interval positions_seen(uint32_t position, uint32_t window)
{
    return (struct interval){window ? left_after(position + 1, window) : 0, position + 1};
}

static inline struct interval blocks_seen(uint32_t position, uint32_t window)
{
    return (struct interval){positions_seen(position, window).first / KV_BLOCK_POSITIONS,
                             position / KV_BLOCK_POSITIONS + 1};
}

/* Both ends are equal if it sees none of that block. */
static inline struct interval slots_seen(uint32_t position, uint32_t window, uint32_t block)
{
    struct interval seen = positions_seen(position, window);
    uint32_t base = block * KV_BLOCK_POSITIONS;
    return (struct interval){MIN(left_after(seen.first, base), KV_BLOCK_POSITIONS),
                             MIN(left_after(seen.end, base), KV_BLOCK_POSITIONS)};
}

/* The group's part of a block. */
static inline uint8_t *head_in_block(const struct query_group *group, uint32_t block)
{
    if (group->window)
        return group->ring + block % kv_ring_blocks(group->window) * group->ring_block_bytes + group->head_offset;
    return group->blocks[block] + group->head_offset;
}
