#include "policy/ranking.h"

#include <stdlib.h>

static void put(struct ranking *self, uint32_t place, struct ranked entry)
{
    self->heap[place] = entry;
    self->places[entry.index] = place;
}

/* Puts the entry where it belongs, starting from a vacant place. */
static void sift(struct ranking *self, uint32_t place, struct ranked entry)
{
    for (; place > 1 && self->heap[place / 2].rank > entry.rank; place /= 2)
        put(self, place, self->heap[place / 2]);
    for (uint32_t child; (child = 2 * place) <= self->kept_count; place = child) {
        child += child < self->kept_count && self->heap[child + 1].rank < self->heap[child].rank;
        if (self->heap[child].rank >= entry.rank)
            break;
        put(self, place, self->heap[child]);
    }
    put(self, place, entry);
}

static void take_out(struct ranking *self, uint32_t place)
{
    self->places[self->heap[place].index] = 0;
    struct ranked last = self->heap[self->kept_count--];
    if (place <= self->kept_count)
        sift(self, place, last);
}

static void trim(struct ranking *self)
{
    while (self->kept_count > self->setup.cache.capacity) {
        struct ranked lowest = self->heap[1];
        take_out(self, 1);
        if (!lowest.newcomer)
            report_drop(&self->setup.cache, lowest.index);
    }
}

void ranking_set(struct ranking *ranking, uint32_t layer, uint32_t expert, uint64_t rank)
{
    uint32_t index = (uint32_t)expert_index(&ranking->setup.cache, layer, expert), place = ranking->places[index];
    if (place)
        sift(ranking, place, (struct ranked){rank, index, ranking->heap[place].newcomer});
    else if (!is_exempt(&ranking->setup, index))
        sift(ranking, ++ranking->kept_count, (struct ranked){rank, index, true});
}

void ranking_settle(struct ranking *ranking, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    trim(ranking);
    const struct eviction_setup *cache = &ranking->setup.cache;
    for (size_t i = 0; i < (size_t)token_count * cache->top_k; i++)
        ranking->heap[ranking->places[expert_index(cache, layer, choices[i])]].newcomer = false;
}

static bool keeps(const struct eviction *policy, uint32_t layer, uint32_t expert)
{
    const struct ranking *self = (const struct ranking *)policy;
    return self->places[expert_index(&self->setup.cache, layer, expert)] != 0;
}

static bool adopt(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct ranking *self = (struct ranking *)policy;
    uint32_t index = (uint32_t)expert_index(&self->setup.cache, layer, expert);
    if (!self->places[index] && self->kept_count < self->setup.cache.capacity)
        sift(self, ++self->kept_count, (struct ranked){.index = index});
    return self->places[index] != 0;
}

static void forget(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct ranking *self = (struct ranking *)policy;
    uint32_t place = self->places[expert_index(&self->setup.cache, layer, expert)];
    if (place)
        take_out(self, place);
}

static void resize(struct eviction *policy, uint32_t capacity)
{
    struct ranking *self = (struct ranking *)policy;
    self->setup.cache.capacity = capacity;
    trim(self);
}

static void destroy(struct eviction *policy)
{
    struct ranking *self = (struct ranking *)policy;
    free(self->heap);
    free(self->places);
    free(self);
}

void *ranking_create(const struct policy_setup *setup, size_t size,
                     void (*route)(struct eviction *, uint32_t, const uint32_t *, uint32_t))
{
    struct ranking *self = calloc(1, size);
    if (!self)
        return NULL;
    self->ops = (struct eviction_ops){route, adopt, keeps, forget, resize, destroy};
    self->policy.ops = &self->ops;
    self->setup = *setup;
    self->heap = calloc(expert_total(&setup->cache) + 1, sizeof *self->heap);
    self->places = calloc(expert_total(&setup->cache), sizeof *self->places);
    if (self->heap && self->places)
        return self;
    destroy(&self->policy);
    return NULL;
}
