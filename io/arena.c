#include "io/arena.h"

#include <assert.h>
#include <errno.h>
#include <numa.h>
#include <numaif.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "io/thread.h"
#include "io/units.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define SMALLEST_SLAB_BYTES (64 * MIB)

struct slab {
    atomic_bool used;
    bool warm, pinned[ARENA_PINNER_LIMIT];
};

struct arena {
    uint8_t *mapping, *base;
    size_t bytes, slab_bytes;
    struct pinner pinners[ARENA_PINNER_LIMIT];
    bool refused[ARENA_PINNER_LIMIT];
    size_t pinner_count;
    pthread_t warmer;
    sem_t work;
    atomic_bool closing;
    uint32_t slab_count;
    struct slab slabs[ARENA_SLAB_LIMIT];
};

static void warm_slab(struct arena *arena, uint32_t index)
{
    struct slab *slab = &arena->slabs[index];
    uint8_t *base = arena->base + index * arena->slab_bytes;
    size_t bytes = MIN(arena->slab_bytes, arena->bytes - index * arena->slab_bytes);
    /* Pinning would fault the pages in too, but while holding a lock that every read needs. */
    madvise(base, bytes, MADV_POPULATE_WRITE);
    for (size_t p = 0; p < arena->pinner_count; p++) {
        const struct pinner *pinner = &arena->pinners[p];
        slab->pinned[p] = !arena->refused[p] && pinner->pin && pinner->pin(pinner->context, index, base, bytes);
        arena->refused[p] = !slab->pinned[p];
    }
    slab->warm = true;
}

static void *warm_slabs(void *argument)
{
    struct arena *arena = argument;
    while (!arena->closing) {
        sem_wait(&arena->work);
        for (uint32_t s = 0; s < arena->slab_count && !arena->closing; s++)
            if (arena->slabs[s].used && !arena->slabs[s].warm)
                warm_slab(arena, s);
    }
    return NULL;
}

/* Every thread reads every weight, so no node is nearer than another, and all of their channels should serve. */
static void interleave(void *base, size_t bytes)
{
    if (numa_available() < 0 || numa_num_task_nodes() < 2)
        return;
    mbind(base, bytes, MPOL_INTERLEAVE, numa_all_nodes_ptr->maskp, numa_all_nodes_ptr->size + 1, 0);
}

static status map(struct arena *arena, struct error *error)
{
    void *mapping = mmap(NULL, arena->bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return FAIL(error,
                    "Cannot reserve %s of memory: %s. Lower --ram, or raise the limit on address space (ulimit -v).",
                    size_text(arena->bytes).text, strerror(errno));
    arena->mapping = mapping;
    arena->base = arena->mapping + (-(uintptr_t)mapping & (HUGE_PAGE_BYTES - 1));
    madvise(arena->base, arena->bytes, MADV_HUGEPAGE);
    madvise(arena->base, arena->bytes, MADV_DONTFORK); /* a fork would copy every pinned page */
    madvise(arena->base, arena->bytes, MADV_DONTDUMP);
    interleave(arena->base, arena->bytes);
    return OK;
}

static void unmap_and_free(struct arena *arena)
{
    if (arena->mapping)
        munmap(arena->mapping, arena->bytes + HUGE_PAGE_BYTES);
    sem_destroy(&arena->work);
    free(arena);
}

status arena_create(size_t bytes, const struct pinner *pinners, size_t pinner_count, struct arena **result,
                    struct error *error)
{
    assert(bytes > 0 && pinner_count <= ARENA_PINNER_LIMIT);
    struct arena *arena = calloc(1, sizeof *arena);
    if (!arena)
        return FAIL_NO_MEMORY(error);
    arena->bytes = align_up(bytes, HUGE_PAGE_BYTES);
    arena->slab_bytes = align_up(divide_up(arena->bytes, ARENA_SLAB_LIMIT), SMALLEST_SLAB_BYTES);
    arena->slab_count = (uint32_t)divide_up(arena->bytes, arena->slab_bytes);
    for (; arena->pinner_count < pinner_count; arena->pinner_count++)
        arena->pinners[arena->pinner_count] = pinners[arena->pinner_count];
    sem_init(&arena->work, 0, 0);
    if (map(arena, error) != OK || thread_start(&arena->warmer, "sluice-warm", warm_slabs, arena, error) != OK) {
        unmap_and_free(arena);
        return FAILED;
    }
    *result = arena;
    return OK;
}

void arena_destroy(struct arena *arena)
{
    if (!arena)
        return;
    arena->closing = true;
    sem_post(&arena->work);
    pthread_join(arena->warmer, NULL);
    for (uint32_t s = 0; s < arena->slab_count; s++)
        for (size_t p = 0; p < arena->pinner_count; p++)
            if (arena->slabs[s].pinned[p] && arena->pinners[p].unpin)
                arena->pinners[p].unpin(arena->pinners[p].context, arena->base + s * arena->slab_bytes);
    unmap_and_free(arena);
}

uint8_t *arena_base(const struct arena *arena)
{
    return arena->base;
}

uint32_t arena_slab_of(const struct arena *arena, const void *address)
{
    size_t offset = (size_t)((const uint8_t *)address - arena->base);
    assert(offset < arena->bytes);
    return (uint32_t)(offset / arena->slab_bytes);
}

size_t arena_run_bytes(const struct arena *arena, const void *address, size_t bytes)
{
    size_t room = arena->slab_bytes - (size_t)((const uint8_t *)address - arena->base) % arena->slab_bytes;
    return MIN(bytes, room);
}

void arena_warm(struct arena *arena, const void *address)
{
    if (!atomic_exchange(&arena->slabs[arena_slab_of(arena, address)].used, true))
        sem_post(&arena->work);
}
