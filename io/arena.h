/* The memory that weights are read into: one mapping of transparent huge pages, cut into slabs.
 *
 * A slab costs nothing until it is used. From then on a background thread faults it in and has it pinned by the ring
 * and the GPU, which makes later transfers cheaper. Transfers work either way, so nobody waits for that. */
#pragma once

#include "io/numa.h"

enum { ARENA_PINNER_LIMIT = 2, ARENA_SLAB_LIMIT = 4096 };

/* Pins slab number `slab`, on the background thread. Once it returns false it is not asked again. */
struct pinner {
    bool (*pin)(void *context, uint32_t slab, void *base, size_t bytes);
    void (*unpin)(void *context, uint32_t slab, void *base);
    void *context;
};

struct arena;

/* The pinners' contexts outlive the arena. */
status arena_create(size_t bytes, struct numa_choice numa, const struct pinner *pinners, size_t pinner_count,
                    struct arena **result, struct error *error);
void arena_destroy(struct arena *arena);

/* For an arena that a transfer may yet write to: destroying it gives back its memory, but never its addresses. */
void arena_forsake(struct arena *arena);

uint8_t *arena_base(const struct arena *arena);
uint32_t arena_slab_of(const struct arena *arena, const void *address);

/* How many of `bytes` from `address` on lie in its slab. No transfer may straddle two. */
size_t arena_run_bytes(const struct arena *arena, const void *address, size_t bytes);

/* Says that the slab at `address` is in use. Any thread may call it. */
void arena_warm(struct arena *arena, const void *address);

/* Gives whole pages, which no transfer may touch meanwhile, back to the system, and takes them again. The slabs that
 * they lie in are not pinned in between. No transfer may be under way. */
void arena_vacate(struct arena *arena, void *address, size_t bytes);
void arena_reoccupy(struct arena *arena, void *address, size_t bytes);
