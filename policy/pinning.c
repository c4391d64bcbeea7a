/* Sets room aside for the prior's hottest experts, and leaves the rest to another policy. */
#include <stdlib.h>

#include "policy/policies.h"

struct favourite {
    float share;
    uint32_t index;
};

struct pinning {
    struct eviction policy;
    struct eviction_setup cache;
    struct eviction *rest;
    bool *pinned, *held; /* [layer][expert]: it has room set aside; it has moved in */
    uint32_t favourite_count;
    struct favourite favourites[]; /* hottest first; as many are pinned as the capacity allows */
};

static void route(struct eviction *policy, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct pinning *self = (struct pinning *)policy;
    for (size_t i = 0; i < (size_t)token_count * self->cache.top_k; i++) {
        size_t index = expert_index(&self->cache, layer, choices[i]);
        self->held[index] = self->pinned[index];
    }
    self->rest->ops->route(self->rest, layer, choices, token_count);
}

static bool adopt(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct pinning *self = (struct pinning *)policy;
    size_t index = expert_index(&self->cache, layer, expert);
    self->held[index] = self->pinned[index];
    return self->held[index] || self->rest->ops->adopt(self->rest, layer, expert);
}

static bool keeps(const struct eviction *policy, uint32_t layer, uint32_t expert)
{
    const struct pinning *self = (const struct pinning *)policy;
    return self->held[expert_index(&self->cache, layer, expert)] || self->rest->ops->keeps(self->rest, layer, expert);
}

static void forget(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct pinning *self = (struct pinning *)policy;
    self->held[expert_index(&self->cache, layer, expert)] = false;
    self->rest->ops->forget(self->rest, layer, expert);
}

/* The other policy has no room while any favourite lacks its pin, so it never holds one that is about to be pinned. */
static void resize(struct eviction *policy, uint32_t capacity)
{
    struct pinning *self = (struct pinning *)policy;
    for (uint32_t i = 0; i < self->favourite_count; i++) {
        uint32_t index = self->favourites[i].index;
        self->pinned[index] = i < capacity;
        if (self->held[index] && !self->pinned[index]) {
            self->held[index] = false;
            report_drop(&self->cache, index);
        }
    }
    self->rest->ops->resize(self->rest, capacity > self->favourite_count ? capacity - self->favourite_count : 0);
}

static void destroy(struct eviction *policy)
{
    struct pinning *self = (struct pinning *)policy;
    if (self->rest)
        self->rest->ops->destroy(self->rest);
    free(self->pinned);
    free(self->held);
    free(self);
}

static int hottest_first(const void *left, const void *right)
{
    const struct favourite *a = left, *b = right;
    if (a->share != b->share)
        return a->share > b->share ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void find_favourites(struct pinning *self)
{
    uint32_t count = 0;
    for (uint32_t index = 0; index < expert_total(&self->cache); index++)
        if (self->cache.prior[index] > 0 && !is_foreign(&self->cache, index))
            self->favourites[count++] = (struct favourite){self->cache.prior[index], index};
    qsort(self->favourites, count, sizeof *self->favourites, hottest_first);
    self->favourite_count = count < self->cache.pin_count ? count : self->cache.pin_count;
}

uint64_t pinning_bytes(uint32_t layer_count, uint32_t expert_count)
{
    return sizeof(struct pinning) + (uint64_t)layer_count * expert_count * (sizeof(struct favourite) + 2);
}

struct eviction *pinning_create(policy_maker *make, const struct policy_setup *setup)
{
    static const struct eviction_ops ops = {route, adopt, keeps, forget, resize, destroy};
    if (!setup->cache.prior || setup->cache.pin_count == 0)
        return make(setup);
    size_t total = expert_total(&setup->cache);
    struct pinning *self = calloc(1, sizeof *self + total * sizeof *self->favourites);
    if (!self)
        return NULL;
    self->policy.ops = &ops;
    self->cache = setup->cache;
    self->pinned = calloc(total, sizeof *self->pinned);
    self->held = calloc(total, sizeof *self->held);
    self->rest = make(&(struct policy_setup){setup->cache, self->pinned, setup->future});
    if (!self->pinned || !self->held || !self->rest) {
        destroy(&self->policy);
        return NULL;
    }
    find_favourites(self);
    resize(&self->policy, setup->cache.capacity);
    return &self->policy;
}
