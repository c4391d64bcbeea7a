/* What lru and belady share: a cache that evicts the expert of lowest rank, whatever its layer. Such a policy begins
 * with a `struct ranking`, and adds only route(). */
#pragma once

#include "policy/policies.h"

struct ranked {
    uint64_t rank;
    uint32_t index;
    bool newcomer; /* admitted by the current call */
};

struct ranking {
    struct eviction policy;
    struct eviction_ops ops;
    struct policy_setup setup;
    uint32_t kept_count;
    struct ranked *heap; /* from 1, lowest rank first */
    uint32_t *places;    /* [layer][expert]: in the heap; 0 if it is not kept */
};

/* A zeroed policy of `size` bytes. NULL if memory is short. */
void *ranking_create(const struct policy_setup *setup, size_t size,
                     void (*route)(struct eviction *, uint32_t, const uint32_t *, uint32_t));

/* Admits a chosen expert, or ranks it anew. Adopted experts have rank 0. */
void ranking_set(struct ranking *ranking, uint32_t layer, uint32_t expert, uint64_t rank);

/* Ends a route(): evicts what does not fit. */
void ranking_settle(struct ranking *ranking, uint32_t layer, const uint32_t *choices, uint32_t token_count);
