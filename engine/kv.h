/* Keys and values. They live in blocks of KV_BLOCK_POSITIONS positions of all global layers, borrowed from the cache as
 * sequences grow. Forks share blocks until one of them writes.
 *
 * Loans are a stack, so the lowest free block is used first, and the free ones on top go back to the cache. */
#pragma once

#include "cache/pager.h"
#include "engine/layer_parts.h"
#include "engine/local_states.h"

/* So many free blocks stay borrowed, as each new loan evicts experts. */
enum { KV_SLACK_BLOCKS = 4 };

struct kv_store {
    struct pager *pager;
    struct backend *backend;
    uint64_t block_bytes;
    uint32_t block_limit, borrowed_count, used_count;
    uint32_t idle_count; /* of the used blocks, those in no table */
    uint32_t first_free; /* or lower */
    struct kv_block *blocks;
    struct local_store locals;
};

struct kv_block {
    struct loan loan;
    uint32_t table_count; /* that have it */
    uint32_t tail_count;  /* of those, the ones that end within it */
    uint32_t hold_count;
};

/* One sequence's blocks, and its local layers' state. */
struct kv_table {
    struct kv_store *store;
    struct kv_block **blocks;
    uint32_t length;    /* in positions */
    struct trail trail; /* where the next pass starts: short of the length if a state has been lost */
};

static inline uint32_t kv_blocks_for(uint32_t positions)
{
    return (uint32_t)divide_up(positions, KV_BLOCK_POSITIONS);
}

/* The plan has set `block_limit` blocks aside in the pager. `locals` is for the caller to create. */
status kv_store_create(struct kv_store *store, uint64_t block_bytes, uint32_t block_limit, struct pager *pager,
                       struct backend *backend, struct error *error);
void kv_store_free(struct kv_store *store);

status kv_table_create(struct kv_table *table, struct kv_store *store, struct error *error);
void kv_table_free(struct kv_table *table);

/* Makes an empty table a copy of `original`. */
void kv_table_share(struct kv_table *table, const struct kv_table *original);

/* Adds a held block, `count` positions of it, to a table that ends with a whole one. */
void kv_table_append(struct kv_table *table, struct kv_block *block, uint32_t count);

/* Adds `count` positions for a pass to write. Returns false, with the length unchanged, if the store is full. */
bool kv_table_extend(struct kv_table *table, uint32_t count);

/* One more for the open pass, as trail_venture(). Returns false, with nothing changed, if either has no room. */
bool kv_table_venture(struct kv_table *table);

/* As trail_cut() for the state. */
void kv_table_truncate(struct kv_table *table, uint32_t length);

/* Keeps a block, and the positions that it has so far, outside any table. */
void kv_block_hold(struct kv_store *store, struct kv_block *block);
void kv_block_release(struct kv_store *store, struct kv_block *block);

/* The block that keeps free ones below it from going back to the cache, if they are many and it is in no table. */
struct kv_block *kv_store_straggler(const struct kv_store *store);

/* Copies the straggler to the lowest free block, and moves its only hold there. */
struct kv_block *kv_block_sink(struct kv_store *store, struct kv_block *straggler);
