/* The policies themselves, for policy/ alone. Each returns NULL if memory is short. */
#pragma once

#include "policy/eviction.h"

struct routing;

struct policy_setup {
    struct eviction_setup cache;
    /* [layer][expert], or NULL: experts that the policy never keeps, because they are pinned. The array outlives the
     * policy, and resize() follows each change to it. */
    const bool *exempt;
    const struct routing *future; /* for belady */
};

typedef struct eviction *policy_maker(const struct policy_setup *setup);

/* Evicts what was used longest ago, which hits nothing until it holds a whole token's experts. */
policy_maker lru_create;
/* Gives each layer an equal share, and evicts what the layer used longest ago. */
policy_maker layer_lru_create;
/* Evicts what is least likely to be used soon. */
policy_maker reuse_create;
/* Evicts what decoding will use last. It must be routed `future`, from the start and in order. */
policy_maker belady_create;

/* NULL if there is no such policy. */
policy_maker *policy_named(const char *name);

/* The policy that `make` makes, behind the pins that the setup asks for, if any. */
struct eviction *pinning_create(policy_maker *make, const struct policy_setup *setup);

uint64_t reuse_bytes(uint32_t layer_count, uint32_t expert_count);
uint64_t pinning_bytes(uint32_t layer_count, uint32_t expert_count);

static inline size_t expert_index(const struct eviction_setup *cache, uint32_t layer, uint32_t expert)
{
    return (size_t)layer * cache->expert_count + expert;
}

static inline size_t expert_total(const struct eviction_setup *cache)
{
    return expert_index(cache, cache->layer_count, 0);
}

static inline bool is_foreign(const struct eviction_setup *cache, size_t index)
{
    return cache->foreign && cache->foreign[index];
}

static inline bool is_exempt(const struct policy_setup *setup, size_t index)
{
    return (setup->exempt && setup->exempt[index]) || is_foreign(&setup->cache, index);
}

static inline void report_drop(const struct eviction_setup *cache, size_t index)
{
    cache->drop(cache->context, (uint32_t)(index / cache->expert_count), (uint32_t)(index % cache->expert_count));
}
