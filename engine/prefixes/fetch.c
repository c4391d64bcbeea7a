#include "engine/prefixes/fetch.h"

#include <stdlib.h>

#include "io/thread.h"

enum { READER_LIMIT = 4 };

struct order {
    struct key parent, key;
    uint8_t *to;
};

struct fetch {
    struct shelf *shelf;
    struct ferry *ferry;
    enum content content;
    const struct order *orders;
    _Atomic uint32_t next, end;
    _Atomic uint64_t finished_count;
};

static void end_at(struct fetch *fetch, uint32_t block)
{
    for (uint32_t end = fetch->end; block < end && !atomic_compare_exchange_weak(&fetch->end, &end, block);)
        continue;
}

static void *read_blocks(void *argument)
{
    struct fetch *fetch = argument;
    struct passage passage = {fetch->ferry, aligned_alloc(BLOCK_BYTES, RECORD_BUFFER_BYTES)};
    for (uint32_t b; passage.buffer && (b = fetch->next++) < fetch->end;) {
        const struct order *order = &fetch->orders[b];
        if (!shelf_read(fetch->shelf, fetch->content, order->parent, order->key, order->to, passage))
            end_at(fetch, b);
    }
    free(passage.buffer);
    ferry_count(fetch->ferry, &fetch->finished_count);
    return NULL;
}

/* Returns the first order that was not done. */
static uint32_t run_readers(struct fetch *fetch)
{
    uint32_t wanted_count = MIN(fetch->end - fetch->next, READER_LIMIT);
    pthread_t threads[READER_LIMIT];
    struct error error;
    uint32_t count = 0;
    while (count < wanted_count && thread_start(&threads[count], "fetch", read_blocks, fetch, &error) == OK)
        count++;
    ferry_serve(fetch->ferry, &fetch->finished_count, count);
    for (uint32_t t = 0; t < count; t++)
        pthread_join(threads[t], NULL);
    return MIN(fetch->next, fetch->end);
}

void fetch_blocks(struct shelf *shelf, struct ferry *ferry, const int32_t *tokens, struct key last, uint32_t first,
                  struct kv_table *table)
{
    uint32_t count = kv_blocks_for(table->length);
    struct order *orders = malloc((count + 1) * sizeof *orders);
    struct key parent = shelf->tree.root;
    for (uint32_t b = 0; orders && b < count; parent = orders[b++].key) {
        bool is_whole = b < table->length / KV_BLOCK_POSITIONS;
        struct key key =
            is_whole ? key_after(parent, tokens + (size_t)b * KV_BLOCK_POSITIONS, KV_BLOCK_POSITIONS) : last;
        orders[b] = (struct order){parent, key, table->blocks[b]->loan.data};
    }
    uint32_t end = orders ? run_readers(&(struct fetch){shelf, ferry, CONTENT_BLOCK, orders, first, count, 0}) : first;
    free(orders);
    kv_table_truncate(table, end * KV_BLOCK_POSITIONS);
}

bool fetch_snapshot(struct shelf *shelf, struct ferry *ferry, struct snapshot_name name, struct local_state *state)
{
    struct order order = {name.parent, name.key, state->loan.data};
    return run_readers(&(struct fetch){shelf, ferry, CONTENT_SNAPSHOT, &order, 0, 1, 0}) == 1;
}
