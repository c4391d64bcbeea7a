#include "cache/slots.h"

#include <assert.h>
#include <stdlib.h>

#include "policy/eviction.h"

struct pool {
    struct slot *slots, *free;
    uint64_t slot_bytes;
    uint32_t planned_count, slot_count; /* the second is less while memory is lent */
};

struct cache {
    struct pool pool;
    struct slots *owner;
    struct eviction *policy; /* it numbers the cache's layers from 0 */
    uint32_t *layers, layer_count;
    uint64_t lent_bytes;
};

struct layer_home {
    struct cache *cache;
    uint32_t index; /* among that cache's layers */
};

struct slots {
    const struct page_table *table;
    const struct tier_plan *plan;
    struct slot *all, **of_page;
    uint32_t count;
    struct slot **pinned; /* for each dense page, or NULL */
    struct pool staging[STAGING_COUNT];
    struct cache *caches;
    struct layer_home *homes;
    uint8_t *spare;
    uint64_t spare_lent_bytes;
};

/* An expert, in its policy's terms. */
struct tenant {
    struct cache *cache;
    uint32_t layer, expert;
};

static struct tenant tenant_of(const struct slots *slots, page_id page)
{
    const struct page_sizes *sizes = &slots->table->sizes;
    struct layer_home home = slots->homes[(page - sizes->dense_count) / sizes->expert_count];
    return (struct tenant){home.cache, home.index, (page - sizes->dense_count) % sizes->expert_count};
}

/* Lowest address first, so that a cache that is not full leaves its last slabs untouched. */
static void list_free_slots(struct pool *pool)
{
    pool->free = NULL;
    for (uint32_t i = pool->slot_count; i-- > 0;) {
        if (pool->slots[i].state == SLOT_FREE) {
            pool->slots[i].next_free = pool->free;
            pool->free = &pool->slots[i];
        }
    }
}

static void carve_pool(struct slots *slots, struct pool *pool, struct pool_plan plan, uint8_t **memory)
{
    *pool = (struct pool){&slots->all[slots->count], NULL, plan.slot_bytes, plan.slot_count, plan.slot_count};
    for (uint32_t i = 0; i < plan.slot_count; i++, *memory += plan.slot_bytes)
        slots->all[slots->count++] = (struct slot){.data = *memory, .pool = pool};
    list_free_slots(pool);
}

static void carve(struct slots *slots, uint8_t *memory)
{
    const struct tier_plan *plan = slots->plan;
    for (page_id page = 0; page < slots->table->sizes.dense_count; page++) {
        if (plan->pinned[page]) {
            slots->pinned[page] = &slots->all[slots->count++];
            slots->pinned[page]->data = memory;
            memory += slots->table->sizes.dense_bytes[page];
        }
    }
    for (int kind = 0; kind < STAGING_COUNT; kind++)
        carve_pool(slots, &slots->staging[kind], plan->staging[kind], &memory);
    for (uint32_t c = 0; c < plan->cache_count; c++)
        carve_pool(slots, &slots->caches[c].pool, plan->caches[c].pool, &memory);
    slots->spare = memory;
}

static void drop(void *context, uint32_t layer, uint32_t expert)
{
    struct cache *cache = context;
    struct slot *slot = slots_find(cache->owner, expert_page(cache->owner->table, cache->layers[layer], expert));
    if (slot && !slot->in_use)
        slots_free(cache->owner, slot);
}

static bool create_policies(struct slots *slots)
{
    const struct page_sizes *sizes = &slots->table->sizes;
    for (uint32_t c = 0; c < slots->plan->cache_count; c++) {
        struct cache *cache = &slots->caches[c];
        struct eviction_setup setup = {
            slots->plan->caches[c].layer_count,
            sizes->expert_count,
            sizes->top_k,
            cache->pool.slot_count,
            drop,
            cache,
            NULL,
            0,
        };
        cache->owner = slots;
        cache->policy = eviction_create("layer-lru", &setup);
        cache->layers = calloc(setup.layer_count, sizeof *cache->layers);
        if (!cache->policy || !cache->layers)
            return false;
        for (uint32_t layer = 0; layer < sizes->layer_count; layer++) {
            if (sizes->expert_bytes[layer] == cache->pool.slot_bytes) {
                slots->homes[layer] = (struct layer_home){cache, cache->layer_count};
                cache->layers[cache->layer_count++] = layer;
            }
        }
    }
    return true;
}

static bool build(struct slots *slots, uint8_t *memory)
{
    const struct page_table *table = slots->table;
    size_t slot_count = table->sizes.dense_count;
    for (int kind = 0; kind < STAGING_COUNT; kind++)
        slot_count += slots->plan->staging[kind].slot_count;
    for (uint32_t c = 0; c < slots->plan->cache_count; c++)
        slot_count += slots->plan->caches[c].pool.slot_count;

    slots->all = calloc(slot_count, sizeof *slots->all);
    slots->of_page = calloc(table->page_count, sizeof(struct slot *));
    slots->pinned = calloc(table->sizes.dense_count + 1, sizeof(struct slot *));
    slots->caches = calloc(slots->plan->cache_count + 1, sizeof *slots->caches);
    slots->homes = calloc(table->sizes.layer_count + 1, sizeof *slots->homes);
    if (!slots->all || !slots->of_page || !slots->pinned || !slots->caches || !slots->homes)
        return false;
    carve(slots, memory);
    return create_policies(slots);
}

status slots_create(const struct page_table *table, const struct tier_plan *plan, uint8_t *memory,
                    struct slots **result, struct error *error)
{
    struct slots *slots = malloc(sizeof *slots);
    if (slots)
        *slots = (struct slots){.table = table, .plan = plan};
    if (!slots || !build(slots, memory)) {
        slots_destroy(slots);
        return FAIL_NO_MEMORY(error);
    }
    *result = slots;
    return OK;
}

void slots_destroy(struct slots *slots)
{
    if (!slots)
        return;
    for (uint32_t c = 0; slots->caches && c < slots->plan->cache_count; c++) {
        if (slots->caches[c].policy)
            slots->caches[c].policy->ops->destroy(slots->caches[c].policy);
        free(slots->caches[c].layers);
    }
    free(slots->all);
    free(slots->of_page);
    free(slots->pinned);
    free(slots->caches);
    free(slots->homes);
    free(slots);
}

struct slot *slots_find(const struct slots *slots, page_id page)
{
    return slots->of_page[page];
}

/* Where a page that is not pinned belongs now. */
static struct pool *pool_for(struct slots *slots, page_id page)
{
    if (page < slots->table->sizes.dense_count)
        return &slots->staging[STAGING_DENSE];
    if (page >= first_loose_page(slots->table))
        return &slots->staging[STAGING_LOOSE];
    struct tenant tenant = tenant_of(slots, page);
    struct eviction *policy = tenant.cache->policy;
    bool kept = policy->ops->keeps(policy, tenant.layer, tenant.expert);
    return kept ? &tenant.cache->pool : &slots->staging[STAGING_EXPERT];
}

struct slot *slots_take(struct slots *slots, page_id page)
{
    assert(!slots->of_page[page]);
    struct slot *slot = page < slots->table->sizes.dense_count ? slots->pinned[page] : NULL;
    if (!slot) {
        struct pool *pool = pool_for(slots, page);
        if (!pool->free)
            return NULL;
        slot = pool->free;
        pool->free = slot->next_free;
    }
    assert(slot->state == SLOT_FREE && !slot->in_use);
    const struct page *entry = &slots->table->pages[page];
    slot->page = page;
    slot->state = SLOT_FILLING;
    slot->version++;
    slot->missing_extents[STAGE_EARLY] = entry->early_count;
    slot->missing_extents[STAGE_LATE] = entry->extent_count - entry->early_count;
    return slots->of_page[page] = slot;
}

void slots_free(struct slots *slots, struct slot *slot)
{
    assert(slot->state != SLOT_FREE);
    slots->of_page[slot->page] = NULL;
    slot->state = SLOT_FREE;
    slot->in_use = false;
    if (slot->pool) {
        slot->next_free = slot->pool->free;
        slot->pool->free = slot;
    }
}

void slots_release(struct slots *slots, struct slot *slot)
{
    assert(slot->in_use && slot->state == SLOT_READY);
    slot->in_use = false;
    if (slot->page < slots->table->sizes.dense_count)
        return;
    bool passing = slot->pool == &slots->staging[STAGING_EXPERT] || slot->pool == &slots->staging[STAGING_LOOSE];
    if (passing || pool_for(slots, slot->page) != slot->pool)
        slots_free(slots, slot);
}

void slots_route(struct slots *slots, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct layer_home home = slots->homes[layer];
    home.cache->policy->ops->route(home.cache->policy, home.index, choices, token_count);
}

struct slot *slots_dense_staging(struct slots *slots, uint32_t *count)
{
    *count = slots->staging[STAGING_DENSE].slot_count;
    return slots->staging[STAGING_DENSE].slots;
}

struct slot *slots_all(struct slots *slots, uint32_t *count)
{
    *count = slots->count;
    return slots->all;
}

static uint64_t unlent_bytes(const struct cache *cache)
{
    return cache->pool.planned_count * cache->pool.slot_bytes - cache->lent_bytes;
}

/* Makes the cache as long as what is not lent allows. */
static void fit_cache(struct slots *slots, struct cache *cache)
{
    struct pool *pool = &cache->pool;
    uint32_t slot_count = (uint32_t)(unlent_bytes(cache) / pool->slot_bytes);
    for (uint32_t i = slot_count; i < pool->slot_count; i++) {
        struct slot *slot = &pool->slots[i];
        if (slot->state == SLOT_FREE)
            continue;
        assert(slot->state == SLOT_READY && !slot->in_use);
        struct tenant tenant = tenant_of(slots, slot->page);
        cache->policy->ops->forget(cache->policy, tenant.layer, tenant.expert);
        slots_free(slots, slot);
    }
    cache->policy->ops->resize(cache->policy, slot_count);
    pool->slot_count = slot_count;
    list_free_slots(pool);
}

static double slots_per_layer(const struct cache *cache)
{
    return (double)cache->pool.slot_count / cache->layer_count;
}

void *slots_lend(struct slots *slots, uint64_t bytes)
{
    if (slots->spare_lent_bytes + bytes <= slots->plan->spare_bytes) {
        slots->spare_lent_bytes += bytes;
        return slots->spare + slots->spare_lent_bytes - bytes;
    }
    struct cache *fullest = NULL;
    for (struct cache *cache = slots->caches; cache < slots->caches + slots->plan->cache_count; cache++)
        if (unlent_bytes(cache) >= bytes && (!fullest || slots_per_layer(cache) > slots_per_layer(fullest)))
            fullest = cache;
    if (!fullest)
        return NULL;
    fullest->lent_bytes += bytes;
    fit_cache(slots, fullest);
    return fullest->pool.slots[0].data + unlent_bytes(fullest);
}

void slots_reclaim(struct slots *slots)
{
    slots->spare_lent_bytes = 0;
    for (uint32_t c = 0; c < slots->plan->cache_count; c++) {
        slots->caches[c].lent_bytes = 0;
        fit_cache(slots, &slots->caches[c]);
    }
}
