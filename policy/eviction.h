/* Decides which experts a cache keeps. A policy sees routing and nothing else, so its choices do not depend on timing.
 * An expert that is chosen but not kept passes through a staging slot. Nothing is allocated after creation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct eviction_setup {
    uint32_t layer_count, expert_count, top_k;
    uint32_t capacity; /* in experts */
    /* Told of each expert that was kept before a call and is not after it. */
    void (*drop)(void *context, uint32_t layer, uint32_t expert);
    void *context;
    const float *prior;  /* [layer][expert]: the share of tokens that chose it; may be NULL; not used after creation */
    uint32_t pin_count;  /* so many of the prior's hottest have room set aside, and stay once chosen or adopted */
    const bool *foreign; /* [layer][expert], or NULL: those that are routed but never kept; it outlives the policy */
};

/* A token that uses fewer than top_k experts repeats its last one, which counts once. */
static inline bool is_repeat(const uint32_t *choices, uint32_t rank)
{
    return rank > 0 && choices[rank] == choices[rank - 1];
}

struct eviction;

struct eviction_ops {
    /* Learns that `token_count` tokens, oldest first, chose top_k experts each, best first. Only those can be newly
     * kept. */
    void (*route)(struct eviction *policy, uint32_t layer, const uint32_t *choices, uint32_t token_count);
    /* Keeps this expert if that evicts nothing, and says whether it is kept now. It is among the first to go until it
     * is chosen. A refusal does not mean that other layers are full too. */
    bool (*adopt)(struct eviction *policy, uint32_t layer, uint32_t expert);
    bool (*keeps)(const struct eviction *policy, uint32_t layer, uint32_t expert);
    /* The cache has lost this expert. */
    void (*forget)(struct eviction *policy, uint32_t layer, uint32_t expert);
    void (*resize)(struct eviction *policy, uint32_t capacity);
    void (*destroy)(struct eviction *policy);
};

struct eviction {
    const struct eviction_ops *ops;
};

/* The policies' names, the default first; NULL past the last. */
const char *eviction_name(size_t index);
bool eviction_exists(const char *name);

/* A NULL name stands for the default. NULL if there is no such policy, or memory is short. */
struct eviction *eviction_create(const char *name, const struct eviction_setup *setup);

/* The most memory that any policy takes. */
uint64_t eviction_bytes(uint32_t layer_count, uint32_t expert_count);
