#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "cache/pools.h"

void pool_list_free_slots(struct pool *pool)
{
    pool->free = NULL;
    for (uint32_t i = pool->slot_count; i-- > pool->first_slot;) {
        if (pool->slots[i].state == SLOT_FREE) {
            pool->slots[i].next_free = pool->free;
            pool->free = &pool->slots[i];
        }
    }
}

static void carve_pool(struct slots *slots, struct pool *pool, struct pool_plan plan, uint8_t **memory)
{
    *pool =
        (struct pool){.slots = &slots->all[slots->count], .slot_bytes = plan.slot_bytes, .slot_count = plan.slot_count};
    for (uint32_t i = 0; i < plan.slot_count; i++, *memory += plan.slot_bytes)
        slots->all[slots->count++] = (struct slot){.data = *memory, .pool = pool};
    pool_list_free_slots(pool);
}

static void carve(struct slots *slots)
{
    const struct tier_plan *plan = slots->setup.plan;
    const struct page_sizes *sizes = &slots->setup.table->sizes;
    uint8_t *memory = slots->setup.memory;
    for (page_id page = 0; page < sizes->dense_count; page++) {
        if (plan->pinned[page]) {
            slots->pinned[page] = &slots->all[slots->count++];
            slots->pinned[page]->data = memory;
            memory += sizes->dense_bytes[page];
        }
    }
    for (int kind = 0; kind < STAGING_COUNT; kind++)
        carve_pool(slots, &slots->staging[kind], plan->staging[kind], &memory);
    for (uint32_t c = 0; c < plan->cache_count; c++) {
        struct pool_plan pool = {plan->caches[c].pool.slot_bytes, plan->caches[c].pool.slot_count + plan->guest_count};
        slots->caches[c].lender = (struct lender){.base = memory, .unlent_bytes = pool.slot_bytes * pool.slot_count};
        carve_pool(slots, &slots->caches[c].pool, pool, &memory);
    }
    enum { LOAN_ALIGNMENT = 256 }; /* loans are cut from the end, and a card faults on one that is misaligned */
    slots->spare = (struct lender){.base = memory, .unlent_bytes = align_down(plan->spare_bytes, LOAN_ALIGNMENT)};
}

static bool assign_layers(struct slots *slots, struct cache *cache)
{
    const struct page_sizes *sizes = &slots->setup.table->sizes;
    const struct tier_plan *plan = slots->setup.plan;
    cache->owner = slots;
    cache->layers = calloc(sizes->layer_count, sizeof *cache->layers);
    for (uint32_t layer = plan->first_layer; cache->layers && layer < plan->first_layer + plan->layer_count; layer++) {
        if (sizes->expert_bytes[layer] == cache->pool.slot_bytes) {
            slots->homes[layer] = (struct layer_home){cache, cache->layer_count};
            cache->layers[cache->layer_count++] = layer;
        }
    }
    return cache->layers != NULL;
}

static bool note_foreign(const struct page_table *table, struct cache *cache)
{
    size_t row = table->sizes.expert_count;
    cache->own_count = (uint32_t)(cache->layer_count * row);
    if (!table->foreign)
        return true;
    cache->foreign = calloc(cache->layer_count * row + 1, sizeof *cache->foreign);
    for (size_t i = 0; cache->foreign && i < cache->layer_count * row; i++)
        cache->own_count -= cache->foreign[i] = expert_is_foreign(table, cache->layers[i / row], i % row);
    return cache->foreign != NULL;
}

static bool build(struct slots *slots)
{
    const struct page_table *table = slots->setup.table;
    const struct tier_plan *plan = slots->setup.plan;
    size_t slot_count = table->sizes.dense_count;
    for (int kind = 0; kind < STAGING_COUNT; kind++)
        slot_count += plan->staging[kind].slot_count;
    for (uint32_t c = 0; c < plan->cache_count; c++)
        slot_count += plan->caches[c].pool.slot_count + plan->guest_count;

    slots->all = calloc(slot_count, sizeof *slots->all);
    slots->of_page = calloc(table->page_count, sizeof(struct slot *));
    slots->pinned = calloc(table->sizes.dense_count + 1, sizeof(struct slot *));
    slots->caches = calloc(plan->cache_count + 1, sizeof *slots->caches);
    slots->homes = calloc(table->sizes.layer_count + 1, sizeof *slots->homes);
    if (!slots->all || !slots->of_page || !slots->pinned || !slots->caches || !slots->homes)
        return false;
    slots->cache_count = plan->cache_count;
    carve(slots);
    for (uint32_t c = 0; c < plan->cache_count; c++)
        if (!assign_layers(slots, &slots->caches[c]) || !note_foreign(table, &slots->caches[c]))
            return false;
    return true;
}

static void list_as_stale(struct slot *slot)
{
    struct pool *pool = slot->pool;
    if (slot->is_listed_stale)
        return;
    slot->is_listed_stale = true;
    slot->next_stale = NULL;
    *(pool->first_stale ? &pool->last_stale->next_stale : &pool->first_stale) = slot;
    pool->last_stale = slot;
}

static void drop(void *context, uint32_t layer, uint32_t expert)
{
    struct cache *cache = context;
    const struct slots_setup *setup = &cache->owner->setup;
    struct slot *slot = slots_find(cache->owner, expert_page(setup->table, cache->layers[layer], expert));
    if (!slot || slot->in_use)
        return;
    if (setup->plan->is_card)
        list_as_stale(slot);
    else
        setup->evict(setup->context, slot);
}

static struct eviction *create_policy(struct cache *cache, const struct keeping *keeping)
{
    const struct page_sizes *sizes = &cache->owner->setup.table->sizes;
    size_t row = sizes->expert_count;
    float *prior = keeping->prior ? calloc(cache->layer_count * row + 1, sizeof *prior) : NULL;
    for (uint32_t i = 0; prior && i < cache->layer_count; i++)
        memcpy(prior + i * row, keeping->prior + cache->layers[i] * row, row * sizeof *prior);
    struct eviction_setup setup = {
        .layer_count = cache->layer_count,
        .expert_count = sizes->expert_count,
        .top_k = sizes->top_k,
        .capacity = cache->limit,
        .drop = drop,
        .context = cache,
        .prior = prior,
        .foreign = cache->foreign,
        .pin_count = prior ? MIN(cache->limit, slots_for_share(sizes, cache->layer_count, keeping->pin_share)) : 0,
    };
    struct eviction *policy = eviction_create(keeping->policy, &setup);
    free(prior);
    return policy;
}

status slots_restart(struct slots *slots, const struct keeping *keeping, struct error *error)
{
    for (uint32_t c = 0; c < slots->cache_count; c++) {
        struct cache *cache = &slots->caches[c];
        uint32_t planned = slots->setup.plan->caches[c].pool.slot_count;
        uint32_t wanted = slots_for_share(&slots->setup.table->sizes, cache->layer_count, keeping->share);
        cache->limit =
            slots->setup.plan->is_card ? planned - (uint32_t)(planned * keeping->idle_vram) : MIN(wanted, planned);
        cache->count_below = slots_for_share(&slots->setup.table->sizes, cache->layer_count, keeping->share_below);
        struct eviction *policy = create_policy(cache, keeping);
        if (!policy)
            return FAIL_NO_MEMORY(error);
        if (cache->policy)
            cache->policy->ops->destroy(cache->policy);
        cache->policy = policy;
        cache->adopted_count = 0;
        for (struct slot *slot = cache->pool.slots; slot < cache->pool.slots + cache->pool.slot_count; slot++)
            if (slot->state != SLOT_FREE)
                slots_free(slots, slot);
        cache_fit(cache);
    }
    return OK;
}

status slots_create(const struct slots_setup *setup, const struct keeping *keeping, struct slots **result,
                    struct error *error)
{
    struct slots *slots = malloc(sizeof *slots);
    if (slots)
        *slots = (struct slots){.setup = *setup};
    if (!slots || !build(slots) || slots_restart(slots, keeping, error) != OK) {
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
    for (uint32_t c = 0; c < slots->cache_count; c++) {
        if (slots->caches[c].policy)
            slots->caches[c].policy->ops->destroy(slots->caches[c].policy);
        free(slots->caches[c].layers);
        free(slots->caches[c].foreign);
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

static bool is_dense(const struct slots *slots, page_id page)
{
    return page < slots->setup.table->sizes.dense_count;
}

static bool is_expert(const struct slots *slots, page_id page)
{
    return !is_dense(slots, page) && page < first_loose_page(slots->setup.table);
}

static bool is_kept(const struct slots *slots, page_id page)
{
    struct tenant tenant = tenant_of(slots, page);
    return tenant.cache->policy->ops->keeps(tenant.cache->policy, tenant.layer, tenant.expert);
}

void slots_forget(struct slots *slots, page_id page)
{
    struct tenant tenant = tenant_of(slots, page);
    tenant.cache->policy->ops->forget(tenant.cache->policy, tenant.layer, tenant.expert);
    drop(tenant.cache, tenant.layer, tenant.expert);
}

/* Takes off the list what is not stale now. One that is in use is listed again on release. */
static struct slot *stalest(const struct slots *slots, struct pool *pool)
{
    struct slot *slot;
    while ((slot = pool->first_stale) &&
           (slot->state != SLOT_READY || slot->in_use || slot->is_guest || is_kept(slots, slot->page))) {
        pool->first_stale = slot->next_stale;
        slot->is_listed_stale = false;
    }
    return slot;
}

bool slots_cache(const struct slots *slots, page_id page)
{
    const struct slot *slot = slots_find(slots, page);
    return slot && slot->pool == &tenant_of(slots, page).cache->pool;
}

bool slots_would_cache(struct slots *slots, page_id page)
{
    struct pool *pool = &tenant_of(slots, page).cache->pool;
    return is_kept(slots, page) && (pool->free || stalest(slots, pool));
}

/* Where a page that is not pinned belongs now. RAM has a slot for all that it keeps, if only after a wait. */
static struct pool *pool_for(struct slots *slots, page_id page)
{
    if (is_dense(slots, page))
        return &slots->staging[STAGING_DENSE];
    if (!is_expert(slots, page))
        return &slots->staging[STAGING_LOOSE];
    bool stays = slots->setup.plan->is_card ? slots_would_cache(slots, page) : is_kept(slots, page);
    return stays ? &tenant_of(slots, page).cache->pool : &slots->staging[STAGING_EXPERT];
}

static struct slot *pop_free(struct slots *slots, struct pool *pool)
{
    struct slot *slot = pool->free ? NULL : stalest(slots, pool);
    if (slot) {
        pool->first_stale = slot->next_stale;
        slot->is_listed_stale = false;
        slots_free(slots, slot);
    }
    slot = pool->free;
    if (slot)
        pool->free = slot->next_free;
    return slot;
}

static struct slot *occupy(struct slots *slots, struct slot *slot, page_id page)
{
    if (!slot)
        return NULL;
    assert(!slots->of_page[page] && slot->state == SLOT_FREE && !slot->in_use);
    const struct page *entry = &slots->setup.table->pages[page];
    slot->page = page;
    slot->state = SLOT_FILLING;
    slot->use_count = 0;
    slot->missing_extents[STAGE_EARLY] = entry->early_count;
    slot->missing_extents[STAGE_LATE] = entry->extent_count - entry->early_count;
    return slots->of_page[page] = slot;
}

struct slot *slots_take(struct slots *slots, page_id page)
{
    if (is_dense(slots, page) && slots->pinned[page])
        return slots->pinned[page]->is_stranded ? NULL : occupy(slots, slots->pinned[page], page);
    struct pool *pool = pool_for(slots, page);
    /* Or the next layer's guests would take the free slots, and be read before what is needed now. */
    if (pool == &slots->staging[STAGING_EXPERT] && !pool->free && slots->wanted_guest_count > 0 &&
        !slots->setup.plan->is_card)
        pool = &tenant_of(slots, page).cache->pool;
    return occupy(slots, pop_free(slots, pool), page);
}

struct slot *slots_take_stand_in(struct slots *slots, page_id page)
{
    if (slots->stranded_count == 0 || !is_expert(slots, page))
        return NULL;
    struct pool *cache = &tenant_of(slots, page).cache->pool;
    return occupy(slots, pop_free(slots, cache->free ? cache : &slots->staging[STAGING_EXPERT]), page);
}

struct slot *slots_take_guest(struct slots *slots, page_id page)
{
    struct cache *cache = tenant_of(slots, page).cache;
    struct slot *slot =
        cache->pool.guest_count < cache->guest_limit ? occupy(slots, pop_free(slots, &cache->pool), page) : NULL;
    if (slot) {
        slot->is_guest = true;
        cache->pool.guest_count++;
    }
    return slot;
}

bool slots_adopt(struct slots *slots, page_id page)
{
    struct tenant tenant = tenant_of(slots, page);
    struct cache *cache = tenant.cache;
    if (expert_is_foreign(slots->setup.table, cache->layers[tenant.layer], tenant.expert))
        return false;
    if (slots->setup.plan->is_card && cache->adopted_count == cache->pool.slot_count - cache->pool.first_slot)
        return false;
    bool is_adopted = cache->policy->ops->adopt(cache->policy, tenant.layer, tenant.expert);
    cache->adopted_count += is_adopted;
    return is_adopted;
}

static void end_visit(struct slot *slot)
{
    if (slot->is_guest)
        slot->pool->guest_count--;
    slot->is_guest = false;
}

void slots_hold(struct slot *slot)
{
    assert(!slot->in_use);
    end_visit(slot);
    slot->in_use = true;
    slot->offered_stages = 0;
    slot->use_count += slot->use_count < UINT32_MAX;
}

void slots_release(struct slots *slots, struct slot *slot)
{
    assert(slot->in_use && slot->state == SLOT_READY);
    slot->in_use = false;
    if (is_dense(slots, slot->page))
        return;
    bool passing = slot->pool == &slots->staging[STAGING_EXPERT] || slot->pool == &slots->staging[STAGING_LOOSE];
    if (!passing && is_kept(slots, slot->page))
        return;
    if (!passing && slots->setup.plan->is_card)
        list_as_stale(slot);
    else
        slots_free(slots, slot);
}

void slots_orphan(struct slots *slots, struct slot *slot)
{
    assert(slot->state == SLOT_FILLING || slot->state == SLOT_READY);
    slots->of_page[slot->page] = NULL;
    slot->state = SLOT_DRAINING;
    slot->in_use = false;
    end_visit(slot);
}

void slots_free(struct slots *slots, struct slot *slot)
{
    if (slot->state != SLOT_DRAINING)
        slots_orphan(slots, slot);
    slot->state = SLOT_FREE;
    slots->stranded_count -= slot->is_stranded;
    slot->is_stranded = false;
    if (slot->pool) {
        slot->next_free = slot->pool->free;
        slot->pool->free = slot;
    }
}

void slots_strand(struct slots *slots, struct slot *slot)
{
    if (slot->state != SLOT_DRAINING)
        slots_orphan(slots, slot);
    slots->stranded_count += !slot->is_stranded;
    slot->is_stranded = true;
}

uint32_t slots_stranded_count(const struct slots *slots)
{
    return slots->stranded_count;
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
