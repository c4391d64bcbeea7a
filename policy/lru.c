#include "policy/ranking.h"

struct lru {
    struct ranking ranking;
    uint64_t now;
};

static void route(struct eviction *policy, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct lru *self = (struct lru *)policy;
    uint32_t top_k = self->ranking.setup.cache.top_k;
    for (size_t t = 0; t < token_count; t++)
        for (uint32_t rank = top_k; rank-- > 0;) /* the best choice counts as the latest */
            ranking_set(&self->ranking, layer, choices[t * top_k + rank], ++self->now);
    ranking_settle(&self->ranking, layer, choices, token_count);
}

struct eviction *lru_create(const struct policy_setup *setup)
{
    return ranking_create(setup, sizeof(struct lru), route);
}
