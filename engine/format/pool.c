#include "engine/format/pool.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* With 0 each piece is a block of its own, whose bounds a sanitizer can see. */
#ifndef POOL_BLOCK_BYTES
#define POOL_BLOCK_BYTES (256 * KIB)
#endif

struct pool_block {
    struct pool_block *older;
    size_t used_bytes, capacity_bytes;
    bool is_mapped;
    alignas(double) char bytes[];
};

static void *map(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void *pool_take(struct pool *pool, size_t bytes)
{
    bytes = align_up(bytes, sizeof(double));
    struct pool_block *block = pool->newest;
    if (!block || bytes > block->capacity_bytes - block->used_bytes) {
        size_t capacity_bytes = MAX(bytes, POOL_BLOCK_BYTES);
        block = pool->maps ? map(sizeof *block + capacity_bytes) : malloc(sizeof *block + capacity_bytes);
        if (!block)
            return NULL;
        *block = (struct pool_block){.older = pool->newest, .capacity_bytes = capacity_bytes, .is_mapped = pool->maps};
        pool->newest = block;
    }
    block->used_bytes += bytes;
    return block->bytes + block->used_bytes - bytes;
}

void *pool_copy(struct pool *pool, const void *bytes, size_t size)
{
    char *copy = pool_take(pool, size + 1);
    if (!copy)
        return NULL;
    if (size > 0)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *pool_text(struct pool *pool, const char *text)
{
    return pool_copy(pool, text, strlen(text));
}

void pool_absorb(struct pool *pool, struct pool *other)
{
    struct pool_block **oldest = &other->newest;
    while (*oldest)
        oldest = &(*oldest)->older;
    *oldest = pool->newest;
    pool->newest = other->newest;
    other->newest = NULL;
}

void pool_release(struct pool *pool)
{
    while (pool->newest) {
        struct pool_block *older = pool->newest->older;
        if (pool->newest->is_mapped)
            munmap(pool->newest, sizeof *pool->newest + pool->newest->capacity_bytes);
        else
            free(pool->newest);
        pool->newest = older;
    }
}

void *array_grow(void *items, size_t count, size_t item_bytes)
{
    bool full = (count & (count - 1)) == 0; /* capacities are powers of two */
    return full ? reallocarray(items, MAX(1, 2 * count), item_bytes) : items;
}
