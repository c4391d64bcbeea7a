/* Decides which experts a cache keeps. A policy sees routing and nothing else, so its choices do not depend on timing.
 * An expert that is chosen but not kept passes through a staging slot. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct eviction_setup {
    uint32_t layer_count, expert_count, top_k;
    uint32_t capacity; /* in experts */
    /* Told of each expert that was kept before a call and is not after it. */
    void (*drop)(void *context, uint32_t layer, uint32_t expert);
    void *context;
};

struct eviction;

struct eviction_ops {
    /* Learns that `token_count` tokens, oldest first, chose top_k experts each, best first. Only those can be newly
     * kept. */
    void (*route)(struct eviction *policy, uint32_t layer, const uint32_t *choices, uint32_t token_count);
    bool (*keeps)(const struct eviction *policy, uint32_t layer, uint32_t expert);
    /* The cache has lost this expert. */
    void (*forget)(struct eviction *policy, uint32_t layer, uint32_t expert);
    void (*resize)(struct eviction *policy, uint32_t capacity);
    void (*destroy)(struct eviction *policy);
};

struct eviction {
    const struct eviction_ops *ops;
};

/* Gives each layer an equal share, and evicts what the layer used longest ago. One LRU for all layers would hit nothing
 * until it held a whole token's experts. NULL if memory is short. */
struct eviction *layer_lru_create(const struct eviction_setup *setup);
