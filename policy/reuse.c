/* All layers compete for the slots. An expert is worth its chance of use over the time that it must wait for one. */
#include <math.h>
#include <stdlib.h>

#include "policy/forecast.h"
#include "policy/policies.h"

enum standing { ABSENT, KEPT, NEWCOMER /* admitted by the current call */ };

struct shelf {
    uint32_t *kept, kept_count; /* indices among all experts */
    uint32_t weakest;           /* a place in `kept` */
    float least_chance;         /* infinite if the shelf is empty */
};

struct reuse {
    struct eviction policy;
    struct policy_setup setup;
    struct forecast *forecast;
    const float *chances;
    uint8_t *standings; /* [layer][expert] */
    uint32_t *kept;     /* the shelves' room */
    float *urgencies;   /* [layers that run before it] */
    uint32_t kept_count, next_layer;
    struct shelf shelves[]; /* [layer] */
};

static void find_weakest(const struct reuse *self, struct shelf *shelf)
{
    float least = INFINITY;
    uint32_t weakest = 0;
    for (uint32_t place = 0; place < shelf->kept_count; place++) {
        float chance = self->chances[shelf->kept[place]];
        weakest = chance < least ? place : weakest;
        least = chance < least ? chance : least;
    }
    shelf->weakest = weakest;
    shelf->least_chance = least;
}

static void put_in(struct reuse *self, struct shelf *shelf, size_t index, enum standing standing)
{
    self->standings[index] = standing;
    shelf->kept[shelf->kept_count++] = (uint32_t)index;
    self->kept_count++;
}

static void take_out(struct reuse *self, struct shelf *shelf, uint32_t place)
{
    self->standings[shelf->kept[place]] = ABSENT;
    shelf->kept[place] = shelf->kept[--shelf->kept_count];
    self->kept_count--;
    find_weakest(self, shelf);
}

static struct shelf *weakest_shelf(struct reuse *self)
{
    uint32_t layer_count = self->setup.cache.layer_count, layer = self->next_layer, weakest = 0;
    float least = INFINITY;
    for (uint32_t wait = 0; wait < layer_count; wait++) {
        float worth = self->shelves[layer].least_chance * self->urgencies[wait];
        weakest = worth < least ? layer : weakest;
        least = worth < least ? worth : least;
        layer = layer + 1 < layer_count ? layer + 1 : 0;
    }
    return &self->shelves[weakest];
}

static void trim(struct reuse *self)
{
    while (self->kept_count > self->setup.cache.capacity) {
        struct shelf *shelf = weakest_shelf(self);
        uint32_t index = shelf->kept[shelf->weakest];
        bool was_kept = self->standings[index] == KEPT;
        take_out(self, shelf, shelf->weakest);
        if (was_kept)
            report_drop(&self->setup.cache, index);
    }
}

static void route(struct eviction *policy, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct reuse *self = (struct reuse *)policy;
    const struct eviction_setup *cache = &self->setup.cache;
    struct shelf *shelf = &self->shelves[layer];
    forecast_route(self->forecast, layer, choices, token_count);
    for (size_t i = 0; i < (size_t)token_count * cache->top_k; i++) {
        size_t index = expert_index(cache, layer, choices[i]);
        if (self->standings[index] == ABSENT && !is_exempt(&self->setup, index))
            put_in(self, shelf, index, NEWCOMER);
    }
    find_weakest(self, shelf);
    self->next_layer = (layer + 1) % cache->layer_count;
    trim(self);
    for (uint32_t place = 0; place < shelf->kept_count; place++)
        self->standings[shelf->kept[place]] = KEPT;
}

static bool keeps(const struct eviction *policy, uint32_t layer, uint32_t expert)
{
    const struct reuse *self = (const struct reuse *)policy;
    return self->standings[expert_index(&self->setup.cache, layer, expert)] != ABSENT;
}

static bool adopt(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct reuse *self = (struct reuse *)policy;
    if (!keeps(policy, layer, expert) && self->kept_count < self->setup.cache.capacity) {
        put_in(self, &self->shelves[layer], expert_index(&self->setup.cache, layer, expert), KEPT);
        find_weakest(self, &self->shelves[layer]);
    }
    return keeps(policy, layer, expert);
}

static void forget(struct eviction *policy, uint32_t layer, uint32_t expert)
{
    struct reuse *self = (struct reuse *)policy;
    struct shelf *shelf = &self->shelves[layer];
    for (uint32_t place = 0; place < shelf->kept_count; place++)
        if (shelf->kept[place] == expert_index(&self->setup.cache, layer, expert))
            take_out(self, shelf, place);
}

static void resize(struct eviction *policy, uint32_t capacity)
{
    struct reuse *self = (struct reuse *)policy;
    self->setup.cache.capacity = capacity;
    trim(self);
}

static void destroy(struct eviction *policy)
{
    struct reuse *self = (struct reuse *)policy;
    forecast_destroy(self->forecast);
    free(self->standings);
    free(self->kept);
    free(self->urgencies);
    free(self);
}

uint64_t reuse_bytes(uint32_t layer_count, uint32_t expert_count)
{
    uint64_t layer_bytes = sizeof(struct shelf) + sizeof(float) + expert_count * (sizeof(uint8_t) + sizeof(uint32_t));
    return sizeof(struct reuse) + layer_count * layer_bytes + forecast_bytes(layer_count, expert_count);
}

struct eviction *reuse_create(const struct policy_setup *setup)
{
    static const struct eviction_ops ops = {route, adopt, keeps, forget, resize, destroy};
    const struct eviction_setup *cache = &setup->cache;
    struct reuse *self = calloc(1, sizeof *self + cache->layer_count * sizeof *self->shelves);
    if (!self)
        return NULL;
    self->policy.ops = &ops;
    self->setup = *setup;
    self->forecast = forecast_create(cache);
    self->standings = calloc(expert_total(cache), sizeof *self->standings);
    self->kept = calloc(expert_total(cache), sizeof *self->kept);
    self->urgencies = calloc(cache->layer_count, sizeof *self->urgencies);
    if (!self->forecast || !self->standings || !self->kept || !self->urgencies) {
        destroy(&self->policy);
        return NULL;
    }
    self->chances = forecast_chances(self->forecast);
    for (uint32_t i = 0; i < cache->layer_count; i++) {
        self->shelves[i] = (struct shelf){.kept = &self->kept[expert_index(cache, i, 0)], .least_chance = INFINITY};
        self->urgencies[i] = 1 / (0.5f + (float)(i + 1) / (float)cache->layer_count);
    }
    return &self->policy;
}
