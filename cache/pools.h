/* What cache/slots.c, which places pages, shares with cache/loans.c, which resizes the caches. */
#pragma once

#include "cache/slots.h"
#include "policy/eviction.h"

struct pool {
    struct slot *slots, *free;
    struct slot *first_stale, *last_stale; /* the first was dropped longest ago */
    uint64_t slot_bytes;
    uint32_t first_slot, slot_count; /* the slots below the first, and the planned ones from the count on, are lent */
    uint32_t guest_count;
};

/* A stretch of memory that lends from its end, and once from its front. */
struct lender {
    uint8_t *base;
    uint64_t front_bytes, unlent_bytes; /* the second lie between the front and the loans */
    struct loan *top;
};

struct cache {
    struct pool pool;
    struct lender lender;
    struct slots *owner;
    struct eviction *policy; /* it numbers the cache's layers from 0 */
    uint32_t *layers, layer_count;
    bool *foreign;        /* the page table's, for those layers */
    uint32_t own_count;   /* of their experts, those that are not foreign */
    uint32_t limit;       /* of kept experts, by --cache */
    uint32_t count_below; /* that the policy keeps besides */
    uint32_t adopted_count;
    uint32_t guest_limit; /* with the policy's capacity, no more than the pool's slots */
};

struct layer_home {
    struct cache *cache;
    uint32_t index; /* among that cache's layers */
};

struct slots {
    struct slots_setup setup;
    struct slot *all, **of_page;
    uint32_t count, stranded_count;
    struct slot **pinned; /* for each dense page, or NULL */
    struct pool staging[STAGING_COUNT];
    struct cache *caches;
    uint32_t cache_count, wanted_guest_count;
    struct layer_home *homes;
    struct lender spare, *front_lender;
};

/* An expert, in its policy's terms. */
struct tenant {
    struct cache *cache;
    uint32_t layer, expert;
};

static inline struct tenant tenant_of(const struct slots *slots, page_id page)
{
    const struct page_sizes *sizes = &slots->setup.table->sizes;
    struct layer_home home = slots->homes[(page - sizes->dense_count) / sizes->expert_count];
    return (struct tenant){home.cache, home.index, (page - sizes->dense_count) % sizes->expert_count};
}

/* Lowest address first, so that a cache that is not full leaves its last slabs untouched. */
void pool_list_free_slots(struct pool *pool);

/* Makes the cache as long as its unlent memory, and divides it between the policy and guests. */
void cache_fit(struct cache *cache);
