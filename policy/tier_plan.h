/* Divides one tier's memory, RAM or VRAM, in order of need: staging slots and the context, then the trunk, of which
 * every token uses every byte, then the expert cache. The context takes its room out of the cache as it grows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A model's pages, by the size of slot that each needs. */
struct page_sizes {
    const uint64_t *dense_bytes;  /* in the order in which a token uses them */
    const uint64_t *matrix_bytes; /* of the whole matrix that each of those is a part of */
    uint32_t dense_count;
    const uint64_t *expert_bytes; /* for each layer that has experts */
    uint32_t layer_count, expert_count, top_k;
    uint64_t loose_bytes; /* an embedding row or a norm's weights */
};

struct tier_limits {
    uint64_t bytes;
    double cache_share; /* the most of the experts to keep, 0 to 1 */
    uint64_t kv_block_bytes;
    uint32_t kv_block_count; /* 0 in a tier that holds no context */
    uint64_t state_bytes;    /* of the local layers; these are part of the context */
    uint32_t state_count;
    bool has_guests;          /* experts are read into it on a guess */
    const bool *pinned_above; /* the dense pages that a faster tier holds; NULL if there is none */

    /* A card serves the experts of some layers alone, and only the first card has the trunk. */
    bool is_card, has_no_trunk;
    uint32_t layers_before, layers_after;
};

/* A run of equal slots. */
struct pool_plan {
    uint64_t slot_bytes;
    uint32_t slot_count;
};

/* The experts of one size. */
struct cache_plan {
    struct pool_plan pool;
    uint32_t layer_count;
};

enum staging { STAGING_DENSE, STAGING_EXPERT, STAGING_LOOSE, STAGING_COUNT };

struct tier_plan {
    bool is_card;
    uint32_t first_layer, layer_count; /* whose experts it serves */
    bool *pinned;                      /* for each dense page */
    uint64_t pinned_bytes, streamed_bytes;
    struct pool_plan staging[STAGING_COUNT];
    struct cache_plan *caches;
    uint32_t cache_count;
    uint32_t guest_count; /* further slots in each cache, which count as staging */
    uint64_t staging_bytes, cache_bytes;
    double cache_share;   /* of those layers' experts */
    uint64_t spare_bytes; /* for the context, before it takes from the cache */
    uint64_t total_bytes;
};

/* The `bytes` that let a tier work at all, that also pin its trunk, and that also give the cache its whole share. */
struct tier_needs {
    uint64_t least_bytes, trunk_bytes, full_bytes;
    uint64_t cache_bytes; /* that share alone */
};

/* Whether a cache in RAM of that share of the experts does without those that cards hold. That saves reads, but an
 * expert then stays on its card until it is cold, so a card follows the routing less closely. */
static inline bool is_short_of_ram(double cache_share)
{
    return cache_share < 0.75;
}

static inline double joint_share(double ram_share, double vram_share)
{
    if (!is_short_of_ram(ram_share))
        return ram_share > vram_share ? ram_share : vram_share;
    return ram_share + vram_share < 1 ? ram_share + vram_share : 1;
}

/* How many experts of so many layers make up that share. */
uint32_t slots_for_share(const struct page_sizes *sizes, uint32_t layer_count, double share);

/* The context's blocks and states, when all are in use. */
static inline uint64_t tier_context_bytes(const struct tier_limits *limits)
{
    return limits->kv_block_count * limits->kv_block_bytes + limits->state_count * limits->state_bytes;
}

struct tier_needs tier_needs(const struct page_sizes *model, const struct tier_limits *limits);

/* The limits' `bytes` are at least `least_bytes`. Returns false if memory for the plan itself is short. */
bool tier_plan_make(const struct page_sizes *model, const struct tier_limits *limits, struct tier_plan *plan);
void tier_plan_free(struct tier_plan *plan);
