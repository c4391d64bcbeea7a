/* Runs a policy over routing and counts its hits. The history's requests and all prompt tokens go through the cache
 * unscored; a layer's experts are looked up together; nothing is prefetched. */
#pragma once

#include "policy/routing.h"

#define REPLAY_BELADY "belady"

struct replay_setup {
    const char *policy;     /* as for eviction_create(), or REPLAY_BELADY */
    uint32_t capacity;      /* in experts */
    uint32_t pin_count;     /* of those */
    uint32_t history_count; /* requests, which also form the prior */
    const float *prior;     /* [layer][expert]: if given, it serves in place of the history's */
    bool stocked;           /* the cache starts full, as the engine's does after some idle time */
    uint16_t *misses;       /* if given, filled as [scored token][layer] */
};

struct replay_score {
    uint64_t token_count, lookup_count, hit_count;
};

/* How many experts make up this share of all. */
uint32_t replay_capacity(const struct routing *routing, double share);
uint32_t replay_request_count(const struct routing *routing);
/* The decode tokens after the history. */
uint32_t replay_scored_count(const struct routing *routing, uint32_t history_count);

/* False if there is no such policy, or memory is short. */
bool replay(const struct routing *routing, const struct replay_setup *setup, struct replay_score *score);
