#include "engine/prefixes/fetch.h"

#include <stdlib.h>

#include "io/thread.h"

enum { READER_LIMIT = 4 };

struct fetch {
    struct shelf *shelf;
    struct ferry *ferry;
    struct kv_block *const *blocks;
    const struct key *keys; /* block b has keys[b + 1], and the parent keys[b] */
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
    for (uint32_t b; passage.buffer && (b = fetch->next++) < fetch->end;)
        if (!shelf_read(fetch->shelf, fetch->keys[b], fetch->keys[b + 1], fetch->blocks[b]->loan.data, passage))
            end_at(fetch, b);
    free(passage.buffer);
    ferry_count(fetch->ferry, &fetch->finished_count);
    return NULL;
}

static void run_readers(struct fetch *fetch, uint32_t wanted_count)
{
    pthread_t threads[READER_LIMIT];
    struct error error;
    uint32_t count = 0;
    while (count < wanted_count && thread_start(&threads[count], "fetch", read_blocks, fetch, &error) == OK)
        count++;
    ferry_serve(fetch->ferry, &fetch->finished_count, count);
    for (uint32_t t = 0; t < count; t++)
        pthread_join(threads[t], NULL);
}

void fetch_blocks(struct shelf *shelf, struct ferry *ferry, const int32_t *tokens, struct key last, uint32_t first,
                  struct kv_table *table)
{
    uint32_t count = kv_blocks_for(table->length);
    struct key *keys = malloc((count + 1) * sizeof *keys);
    struct fetch fetch = {shelf, ferry, table->blocks, keys, first, count, 0};
    if (keys) {
        keys[count] = last;
        keys[0] = shelf->tree.root;
        for (uint32_t b = 0; b < table->length / KV_BLOCK_POSITIONS; b++)
            keys[b + 1] = key_after(keys[b], tokens + (size_t)b * KV_BLOCK_POSITIONS, KV_BLOCK_POSITIONS);
        run_readers(&fetch, MIN(count - first, READER_LIMIT));
    }
    free(keys);
    kv_table_truncate(table, MIN(fetch.next, fetch.end) * KV_BLOCK_POSITIONS);
}
