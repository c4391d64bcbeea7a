#include "io/arena.h"

#include <assert.h>
#include <errno.h>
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
    uint32_t vacancy_count;
};

struct arena {
    uint8_t *mapping, *base;
    size_t bytes, slab_bytes;
    struct pinner pinners[ARENA_PINNER_LIMIT];
    bool refused[ARENA_PINNER_LIMIT];
    size_t pinner_count;
    pthread_t warmer;
    sem_t work;
    pthread_mutex_t lock; /* guards the slabs, but for `used` */
    atomic_bool closing;
    bool is_forsaken;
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
    for (size_t p = 0; p < MIN(arena->pinner_count, ARENA_PINNER_LIMIT); p++) {
        slab->pinned[p] = !arena->refused[p] && arena->pinners[p].pin(arena->pinners[p].context, index, base, bytes);
        arena->refused[p] = !slab->pinned[p];
    }
    slab->warm = true;
}

static void cool_slab(struct arena *arena, uint32_t index)
{
    struct slab *slab = &arena->slabs[index];
    for (size_t p = 0; p < MIN(arena->pinner_count, ARENA_PINNER_LIMIT); p++) {
        if (slab->pinned[p])
            arena->pinners[p].unpin(arena->pinners[p].context, index, arena->base + index * arena->slab_bytes);
        slab->pinned[p] = false;
    }
    slab->warm = false;
}

static void *warm_slabs(void *argument)
{
    struct arena *arena = argument;
    while (!arena->closing) {
        sem_wait(&arena->work);
        for (uint32_t s = 0; s < arena->slab_count && !arena->closing; s++) {
            pthread_mutex_lock(&arena->lock);
            if (arena->slabs[s].used && !arena->slabs[s].warm && arena->slabs[s].vacancy_count == 0)
                warm_slab(arena, s);
            pthread_mutex_unlock(&arena->lock);
        }
    }
    return NULL;
}

static status map(struct arena *arena, struct numa_choice numa, struct error *error)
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
    numa_place(numa, arena->base, arena->bytes);
    return OK;
}

static void unmap_and_free(struct arena *arena)
{
    if (arena->is_forsaken)
        madvise(arena->base, arena->bytes, MADV_DONTNEED);
    else if (arena->mapping)
        munmap(arena->mapping, arena->bytes + HUGE_PAGE_BYTES);
    sem_destroy(&arena->work);
    free(arena);
}

status arena_create(size_t bytes, struct numa_choice numa, const struct pinner *pinners, size_t pinner_count,
                    struct arena **result, struct error *error)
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
    pthread_mutex_init(&arena->lock, NULL);
    if (map(arena, numa, error) != OK || thread_start(&arena->warmer, "sluice-warm", warm_slabs, arena, error) != OK) {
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
        cool_slab(arena, s);
    unmap_and_free(arena);
}

void arena_forsake(struct arena *arena)
{
    arena->is_forsaken = true;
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

void arena_vacate(struct arena *arena, void *address, size_t bytes)
{
    pthread_mutex_lock(&arena->lock);
    for (uint32_t s = arena_slab_of(arena, address); s <= arena_slab_of(arena, (uint8_t *)address + bytes - 1); s++) {
        cool_slab(arena, s);
        arena->slabs[s].vacancy_count++;
    }
    madvise(address, bytes, MADV_NOHUGEPAGE); /* or a neighbour's page would draw the edges back in */
    madvise(address, bytes, MADV_DONTNEED);
    pthread_mutex_unlock(&arena->lock);
}

void arena_reoccupy(struct arena *arena, void *address, size_t bytes)
{
    pthread_mutex_lock(&arena->lock);
    madvise(address, bytes, MADV_HUGEPAGE);
    for (uint32_t s = arena_slab_of(arena, address); s <= arena_slab_of(arena, (uint8_t *)address + bytes - 1); s++) {
        arena->slabs[s].vacancy_count--;
        arena->slabs[s].used = false;
    }
    pthread_mutex_unlock(&arena->lock);
}
