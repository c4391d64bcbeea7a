#include "engine/kv.h"

#include <assert.h>
#include <stdlib.h>

status kv_store_create(struct kv_store *store, const struct shape *shape, uint32_t block_limit, struct pager *pager,
                       struct backend *backend, struct error *error)
{
    *store = (struct kv_store){
        .pager = pager,
        .backend = backend,
        .block_bytes = kv_block_bytes(shape),
        .block_limit = block_limit,
        .blocks = calloc(block_limit, sizeof *store->blocks),
    };
    return store->blocks ? OK : FAIL_NO_MEMORY(error);
}

void kv_store_free(struct kv_store *store)
{
    free(store->blocks);
    *store = (struct kv_store){0};
}

/* Borrows until that many blocks are free. */
static bool reserve(struct kv_store *store, uint32_t count)
{
    while (store->borrowed_count - store->used_count < count) {
        struct kv_block *block = &store->blocks[store->borrowed_count];
        if (store->borrowed_count == store->block_limit || !pager_lend(store->pager, &block->loan, store->block_bytes))
            return false;
        store->borrowed_count++;
        block->next_free = store->free;
        store->free = block;
    }
    return true;
}

static struct kv_block *take_block(struct kv_store *store)
{
    struct kv_block *block = store->free;
    assert(block); /* it was reserved */
    store->free = block->next_free;
    store->used_count++;
    block->owner_count = 1;
    return block;
}

static void drop_block(struct kv_store *store, struct kv_block *block)
{
    if (--block->owner_count > 0)
        return;
    block->next_free = store->free;
    store->free = block;
    if (--store->used_count > 0)
        return;
    for (uint32_t b = 0; b < store->borrowed_count; b++)
        pager_repay(store->pager, &store->blocks[b].loan);
    store->free = NULL;
    store->borrowed_count = 0;
}

status kv_table_create(struct kv_table *table, struct kv_store *store, struct error *error)
{
    *table = (struct kv_table){store, calloc(store->block_limit, sizeof(struct kv_block *)), 0};
    return table->blocks ? OK : FAIL_NO_MEMORY(error);
}

void kv_table_free(struct kv_table *table)
{
    kv_table_truncate(table, 0);
    free(table->blocks);
    table->blocks = NULL;
}

void kv_table_share(struct kv_table *table, const struct kv_table *original)
{
    assert(table->length == 0);
    table->length = original->length;
    for (uint32_t b = 0; b < kv_blocks_for(original->length); b++) {
        table->blocks[b] = original->blocks[b];
        table->blocks[b]->owner_count++;
    }
}

bool kv_table_extend(struct kv_table *table, uint32_t count)
{
    struct kv_store *store = table->store;
    uint32_t had = kv_blocks_for(table->length), needs = kv_blocks_for(table->length + count);
    bool last_is_shared = table->length % KV_BLOCK_POSITIONS != 0 && table->blocks[had - 1]->owner_count > 1;
    if (!reserve(store, needs - had + last_is_shared))
        return false;
    if (last_is_shared) {
        struct kv_block *shared = table->blocks[had - 1];
        table->blocks[had - 1] = take_block(store);
        store->backend->ops->copy(store->backend, table->blocks[had - 1]->loan.data, shared->loan.data,
                                  store->block_bytes);
        drop_block(store, shared);
    }
    for (uint32_t b = had; b < needs; b++)
        table->blocks[b] = take_block(store);
    table->length += count;
    return true;
}

void kv_table_truncate(struct kv_table *table, uint32_t length)
{
    for (uint32_t b = kv_blocks_for(length); b < kv_blocks_for(table->length); b++)
        drop_block(table->store, table->blocks[b]);
    table->length = MIN(table->length, length);
}
