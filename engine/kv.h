/* Keys and values. They live in blocks of KV_BLOCK_POSITIONS positions of all layers, borrowed from the cache as
 * sequences grow. Forks share blocks until one of them writes. */
#pragma once

#include "cache/pager.h"
#include "engine/models/shape.h"

struct kv_store {
    struct pager *pager;
    struct backend *backend;
    uint64_t block_bytes;
    uint32_t block_limit, borrowed_count, used_count;
    struct kv_block *blocks, *free;
};

struct kv_block {
    struct loan loan;
    uint32_t owner_count;
    struct kv_block *next_free;
};

/* One sequence's blocks. */
struct kv_table {
    struct kv_store *store;
    struct kv_block **blocks;
    uint32_t length; /* in positions */
};

static inline uint64_t kv_layer_bytes(const struct shape *shape)
{
    return shape->kv_head_count * kv_head_bytes(shape->head_size);
}

static inline uint64_t kv_block_bytes(const struct shape *shape)
{
    return shape->layer_count * kv_layer_bytes(shape);
}

static inline uint32_t kv_blocks_for(uint32_t positions)
{
    return (uint32_t)divide_up(positions, KV_BLOCK_POSITIONS);
}

/* The plan has set `block_limit` blocks aside in the pager. */
status kv_store_create(struct kv_store *store, const struct shape *shape, uint32_t block_limit, struct pager *pager,
                       struct backend *backend, struct error *error);
void kv_store_free(struct kv_store *store);

status kv_table_create(struct kv_table *table, struct kv_store *store, struct error *error);
void kv_table_free(struct kv_table *table);

/* Makes an empty table a copy of `original`. */
void kv_table_share(struct kv_table *table, const struct kv_table *original);

/* Adds `count` positions for a pass to write. Returns false, with the length unchanged, if the store is full. */
bool kv_table_extend(struct kv_table *table, uint32_t count);

void kv_table_truncate(struct kv_table *table, uint32_t length);
