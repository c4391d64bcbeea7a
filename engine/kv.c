#include "engine/kv.h"

#include <assert.h>
#include <stdlib.h>

status kv_store_create(struct kv_store *store, uint64_t block_bytes, uint32_t block_limit, struct pager *pager,
                       struct backend *backend, struct error *error)
{
    *store = (struct kv_store){
        .pager = pager,
        .backend = backend,
        .block_bytes = block_bytes,
        .block_limit = block_limit,
        .blocks = calloc(block_limit, sizeof *store->blocks),
    };
    return store->blocks ? OK : FAIL_NO_MEMORY(error);
}

void kv_store_free(struct kv_store *store)
{
    free(store->blocks);
    local_store_free(&store->locals);
    *store = (struct kv_store){0};
}

static bool is_free(const struct kv_block *block)
{
    return block->table_count + block->hold_count == 0;
}

/* Borrows until that many blocks are free. */
static bool reserve(struct kv_store *store, uint32_t count)
{
    if (count > store->block_limit - store->used_count)
        return false;
    for (; store->borrowed_count - store->used_count < count; store->borrowed_count++)
        if (!pager_lend(store->pager, &store->blocks[store->borrowed_count].loan, store->block_bytes))
            return false;
    return true;
}

static void repay_surplus(struct kv_store *store)
{
    uint32_t wanted_count = store->used_count > 0 ? store->used_count + KV_SLACK_BLOCKS : 0;
    while (store->borrowed_count > wanted_count && is_free(&store->blocks[store->borrowed_count - 1]))
        pager_repay(store->pager, &store->blocks[--store->borrowed_count].loan);
}

static struct kv_block *lowest_free(struct kv_store *store)
{
    assert(store->used_count < store->borrowed_count);
    while (!is_free(&store->blocks[store->first_free]))
        store->first_free++;
    return &store->blocks[store->first_free];
}

static bool is_idle(const struct kv_block *block)
{
    return block->table_count == 0 && block->hold_count > 0;
}

/* Every change of a block's users comes through here. */
static struct kv_block *add_users(struct kv_store *store, struct kv_block *block, int tables, int holds)
{
    store->used_count -= !is_free(block);
    store->idle_count -= is_idle(block);
    block->table_count += tables;
    block->hold_count += holds;
    store->used_count += !is_free(block);
    store->idle_count += is_idle(block);
    if (is_free(block)) {
        store->first_free = MIN(store->first_free, (uint32_t)(block - store->blocks));
        repay_surplus(store);
    }
    return block;
}

/* Moves one user from `block` to a copy of it. */
static struct kv_block *move_user(struct kv_store *store, struct kv_block *block, int tables, int holds)
{
    struct kv_block *copy = add_users(store, lowest_free(store), tables, holds);
    store->backend->ops->copy(store->backend, copy->loan.data, block->loan.data, store->block_bytes);
    add_users(store, block, -tables, -holds);
    return copy;
}

void kv_block_hold(struct kv_store *store, struct kv_block *block)
{
    add_users(store, block, 0, 1);
}

void kv_block_release(struct kv_store *store, struct kv_block *block)
{
    add_users(store, block, 0, -1);
}

struct kv_block *kv_store_straggler(const struct kv_store *store)
{
    if (store->borrowed_count <= store->used_count + KV_SLACK_BLOCKS)
        return NULL;
    struct kv_block *top = &store->blocks[store->borrowed_count - 1];
    return is_idle(top) ? top : NULL;
}

struct kv_block *kv_block_sink(struct kv_store *store, struct kv_block *straggler)
{
    assert(straggler->table_count == 0 && straggler->hold_count == 1);
    return move_user(store, straggler, 0, 1);
}

status kv_table_create(struct kv_table *table, struct kv_store *store, struct error *error)
{
    *table =
        (struct kv_table){store, calloc(store->block_limit, sizeof(struct kv_block *)), 0, {.store = &store->locals}};
    return table->blocks ? OK : FAIL_NO_MEMORY(error);
}

void kv_table_free(struct kv_table *table)
{
    if (table->blocks)
        kv_table_truncate(table, 0);
    free(table->blocks);
    table->blocks = NULL;
}

/* The last block, unless it is full. */
static struct kv_block *tail_of(const struct kv_table *table)
{
    return table->length % KV_BLOCK_POSITIONS ? table->blocks[table->length / KV_BLOCK_POSITIONS] : NULL;
}

static void count_tail(const struct kv_table *table, int change)
{
    if (tail_of(table))
        tail_of(table)->tail_count += change;
}

void kv_table_append(struct kv_table *table, struct kv_block *block, uint32_t count)
{
    assert(!tail_of(table) && count > 0 && count <= KV_BLOCK_POSITIONS);
    table->blocks[table->length / KV_BLOCK_POSITIONS] = add_users(table->store, block, 1, 0);
    table->length += count;
    count_tail(table, 1);
}

void kv_table_share(struct kv_table *table, const struct kv_table *original)
{
    assert(table->length == 0);
    for (uint32_t b = 0; b < kv_blocks_for(original->length); b++)
        kv_table_append(table, original->blocks[b], MIN(original->length - table->length, KV_BLOCK_POSITIONS));
    trail_stand(&table->trail, original->trail.now);
}

bool kv_table_extend(struct kv_table *table, uint32_t count)
{
    struct kv_store *store = table->store;
    uint32_t had = kv_blocks_for(table->length), needs = kv_blocks_for(table->length + count);
    struct kv_block *tail = tail_of(table);
    bool tail_is_shared = tail && tail->table_count + tail->hold_count > 1;
    if (!reserve(store, needs - had + tail_is_shared))
        return false;
    count_tail(table, -1);
    if (tail_is_shared)
        table->blocks[had - 1] = move_user(store, tail, 1, 0);
    for (uint32_t b = had; b < needs; b++)
        table->blocks[b] = add_users(store, lowest_free(store), 1, 0);
    table->length += count;
    count_tail(table, 1);
    return true;
}

bool kv_table_venture(struct kv_table *table)
{
    if (!kv_table_extend(table, 1))
        return false;
    if (trail_venture(&table->trail))
        return true;
    kv_table_truncate(table, table->length - 1);
    return false;
}

void kv_table_truncate(struct kv_table *table, uint32_t length)
{
    trail_cut(&table->trail, length);
    if (length >= table->length)
        return;
    count_tail(table, -1);
    for (uint32_t b = kv_blocks_for(length); b < kv_blocks_for(table->length); b++)
        add_users(table->store, table->blocks[b], -1, 0);
    table->length = length;
    count_tail(table, 1);
}
