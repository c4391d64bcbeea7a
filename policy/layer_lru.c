#include <stdlib.h>

#include "policy/eviction.h"

struct entry {
    uint64_t used_at; /* 0 if it is not kept */
    bool newcomer;    /* admitted by the current call */
};

struct layer_lru {
    struct eviction policy;
    struct eviction_setup setup;
    uint64_t now;
    struct entry entries[]; /* [layer][expert] */
};

static size_t index_of(const struct layer_lru *self, uint32_t layer, uint32_t expert)
{
    return (size_t)layer * self->setup.expert_count + expert;
}

/* Spreads the remainder evenly over the layers. */
static uint32_t quota(const struct eviction_setup *setup, uint64_t layer)
{
    return (uint32_t)((layer + 1) * setup->capacity / setup->layer_count -
                      layer * setup->capacity / setup->layer_count);
}

static void trim(struct layer_lru *self, uint32_t layer)
{
    struct entry *entries = &self->entries[index_of(self, layer, 0)];
    uint32_t expert_count = self->setup.expert_count, kept_count = 0;
    for (uint32_t e = 0; e < expert_count; e++)
        kept_count += entries[e].used_at != 0;
    for (; kept_count > quota(&self->setup, layer); kept_count--) {
        uint32_t oldest = 0;
        for (uint32_t e = 1; e < expert_count; e++)
            if (entries[e].used_at - 1 < entries[oldest].used_at - 1) /* 0 wraps around to newest */
                oldest = e;
        entries[oldest].used_at = 0;
        if (!entries[oldest].newcomer)
            self->setup.drop(self->setup.context, layer, oldest);
    }
    for (uint32_t e = 0; e < expert_count; e++)
        entries[e].newcomer = false;
}

static void route(struct eviction *policy, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct layer_lru *self = (struct layer_lru *)policy;
    uint32_t top_k = self->setup.top_k;
    for (uint32_t t = 0; t < token_count; t++, choices += top_k) {
        for (uint32_t rank = top_k; rank-- > 0;) { /* the best choice counts as the latest */
            struct entry *entry = &self->entries[index_of(self, layer, choices[rank])];
            entry->newcomer |= entry->used_at == 0;
            entry->used_at = ++self->now;
        }
    }
    trim(self, layer);
}

static bool keeps(const struct eviction *policy, uint32_t layer, uint32_t expert)
{
    const struct layer_lru *self = (const struct layer_lru *)policy;
    return self->entries[index_of(self, layer, expert)].used_at != 0;
}

static void forget(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct layer_lru *self = (struct layer_lru *)policy;
    self->entries[index_of(self, layer, expert)].used_at = 0;
}

static void resize(struct eviction *policy, uint32_t capacity)
{
    struct layer_lru *self = (struct layer_lru *)policy;
    self->setup.capacity = capacity;
    for (uint32_t layer = 0; layer < self->setup.layer_count; layer++)
        trim(self, layer);
}

static void destroy(struct eviction *policy)
{
    free(policy);
}

struct eviction *layer_lru_create(const struct eviction_setup *setup)
{
    static const struct eviction_ops ops = {route, keeps, forget, resize, destroy};
    struct layer_lru *self =
        calloc(1, sizeof *self + (size_t)setup->layer_count * setup->expert_count * sizeof(struct entry));
    if (!self)
        return NULL;
    self->policy.ops = &ops;
    self->setup = *setup;
    return &self->policy;
}
