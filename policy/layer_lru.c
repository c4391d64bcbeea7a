#include <stdlib.h>

#include "policy/policies.h"

enum { ADOPTED = 1 }; /* as a time: before any use */

struct entry {
    uint64_t used_at; /* 0 if it is not kept */
    bool newcomer;    /* admitted by the current call */
};

struct share {
    uint32_t kept_count, quota;
    uint32_t most; /* the layer's experts that are not exempt */
};

struct layer_lru {
    struct eviction policy;
    struct policy_setup setup;
    uint64_t now;
    struct entry *entries; /* [layer][expert] */
    struct share shares[]; /* [layer] */
};

static struct entry *entry_of(const struct layer_lru *self, uint32_t layer, uint32_t expert)
{
    return &self->entries[expert_index(&self->setup.cache, layer, expert)];
}

/* Deals the capacity out in rounds to the layers that can use more. The last round is spread evenly over them. */
static void deal_quotas(struct layer_lru *self, uint64_t left)
{
    const struct eviction_setup *cache = &self->setup.cache;
    struct share *end = self->shares + cache->layer_count;
    for (uint32_t layer = 0; layer < cache->layer_count; layer++) {
        self->shares[layer].quota = self->shares[layer].most = 0;
        for (uint32_t e = 0; e < cache->expert_count; e++)
            self->shares[layer].most += !is_exempt(&self->setup, expert_index(cache, layer, e));
    }
    for (uint32_t round = 0; left > 0 && round < cache->expert_count; round++) {
        uint64_t taker_count = 0, taker = 0;
        for (struct share *share = self->shares; share < end; share++)
            taker_count += share->most > round;
        uint64_t dealt = left < taker_count ? left : taker_count;
        for (struct share *share = self->shares; dealt > 0 && share < end; share++) {
            if (share->most > round) {
                share->quota += (taker + 1) * dealt / taker_count - taker * dealt / taker_count;
                taker++;
            }
        }
        left -= dealt;
    }
}

static void trim(struct layer_lru *self, uint32_t layer)
{
    const struct eviction_setup *cache = &self->setup.cache;
    struct entry *entries = entry_of(self, layer, 0);
    for (struct share *share = &self->shares[layer]; share->kept_count > share->quota; share->kept_count--) {
        uint32_t oldest = 0;
        uint64_t oldest_time = UINT64_MAX;
        for (uint32_t e = 0; e < cache->expert_count; e++) {
            if (entries[e].used_at - 1 < oldest_time) { /* 0 wraps around to newest */
                oldest_time = entries[e].used_at - 1;
                oldest = e;
            }
        }
        entries[oldest].used_at = 0;
        if (!entries[oldest].newcomer)
            cache->drop(cache->context, layer, oldest);
    }
    for (uint32_t e = 0; e < cache->expert_count; e++)
        entries[e].newcomer = false;
}

static void route(struct eviction *policy, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct layer_lru *self = (struct layer_lru *)policy;
    uint32_t top_k = self->setup.cache.top_k;
    for (uint32_t t = 0; t < token_count; t++, choices += top_k) {
        for (uint32_t rank = top_k; rank-- > 0;) { /* the best choice counts as the latest */
            struct entry *entry = entry_of(self, layer, choices[rank]);
            if (is_exempt(&self->setup, entry - self->entries))
                continue;
            self->shares[layer].kept_count += entry->used_at == 0;
            entry->newcomer |= entry->used_at == 0;
            entry->used_at = ++self->now;
        }
    }
    trim(self, layer);
}

static bool keeps(const struct eviction *policy, uint32_t layer, uint32_t expert)
{
    return entry_of((const struct layer_lru *)policy, layer, expert)->used_at != 0;
}

static bool adopt(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct layer_lru *self = (struct layer_lru *)policy;
    struct share *share = &self->shares[layer];
    if (!keeps(policy, layer, expert) && share->kept_count < share->quota) {
        entry_of(self, layer, expert)->used_at = ADOPTED;
        share->kept_count++;
    }
    return keeps(policy, layer, expert);
}

static void forget(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct layer_lru *self = (struct layer_lru *)policy;
    self->shares[layer].kept_count -= keeps(policy, layer, expert);
    entry_of(self, layer, expert)->used_at = 0;
}

static void resize(struct eviction *policy, uint32_t capacity)
{
    struct layer_lru *self = (struct layer_lru *)policy;
    deal_quotas(self, capacity);
    for (uint32_t layer = 0; layer < self->setup.cache.layer_count; layer++)
        trim(self, layer);
}

static void destroy(struct eviction *policy)
{
    free(((struct layer_lru *)policy)->entries);
    free(policy);
}

struct eviction *layer_lru_create(const struct policy_setup *setup)
{
    static const struct eviction_ops ops = {route, adopt, keeps, forget, resize, destroy};
    struct layer_lru *self = calloc(1, sizeof *self + setup->cache.layer_count * sizeof *self->shares);
    if (!self)
        return NULL;
    *self = (struct layer_lru){{&ops}, *setup, ADOPTED, calloc(expert_total(&setup->cache), sizeof *self->entries)};
    if (!self->entries) {
        free(self);
        return NULL;
    }
    deal_quotas(self, setup->cache.capacity);
    return &self->policy;
}
