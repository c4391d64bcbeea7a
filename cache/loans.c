#include <assert.h>

#include "cache/pools.h"

static void vacate(struct cache *cache, struct slot *slot)
{
    if (slot->state == SLOT_FREE)
        return;
    assert(slot->state == SLOT_READY && !slot->in_use);
    struct tenant tenant = tenant_of(cache->owner, slot->page);
    cache->policy->ops->forget(cache->policy, tenant.layer, tenant.expert);
    slots_free(cache->owner, slot);
}

void cache_fit(struct cache *cache)
{
    const struct slots *slots = cache->owner;
    struct pool *pool = &cache->pool;
    const struct lender *lender = &cache->lender;
    uint32_t end = (uint32_t)((lender->front_bytes + lender->unlent_bytes) / pool->slot_bytes);
    uint32_t first = (uint32_t)MIN(end, divide_up(lender->front_bytes, pool->slot_bytes));
    if (slots->setup.plan->is_card) /* or stale experts would fill the rest */
        end = MIN(end, first + cache->limit);
    uint32_t slot_count = end - first;
    for (uint32_t i = pool->first_slot; i < pool->slot_count; i++)
        if (i < first || i >= end)
            vacate(cache, &pool->slots[i]);

    uint32_t expert_count = cache->layer_count * slots->setup.table->sizes.expert_count;
    uint32_t guest_count =
        MAX(slots->setup.plan->guest_count, MIN(slots->wanted_guest_count, slot_count - slot_count / 4));
    bool holds_all = MIN(slot_count, cache->limit) >= cache->own_count;
    cache->guest_limit = holds_all ? 0 : MIN(guest_count, slot_count);
    uint32_t capacity = MIN(cache->limit, slot_count - cache->guest_limit);
    cache->policy->ops->resize(cache->policy, MIN(capacity + cache->count_below, expert_count));
    pool->first_slot = first;
    pool->slot_count = end;
    pool_list_free_slots(pool);
}

void slots_host_guests(struct slots *slots, uint32_t guest_count)
{
    if (guest_count == slots->wanted_guest_count)
        return;
    slots->wanted_guest_count = guest_count;
    for (uint32_t c = 0; c < slots->cache_count; c++)
        cache_fit(&slots->caches[c]);
}

uint64_t slots_lendable_bytes(const struct slots *slots)
{
    uint64_t bytes = slots->spare.unlent_bytes;
    for (uint32_t c = 0; c < slots->cache_count && slots->stranded_count == 0; c++)
        bytes = MAX(bytes, slots->caches[c].lender.unlent_bytes);
    return bytes;
}

bool slots_can_spare(const struct slots *slots, uint64_t bytes)
{
    return slots->spare.unlent_bytes >= bytes;
}

static double slots_per_layer(const struct cache *cache)
{
    return (double)(cache->pool.slot_count - cache->pool.first_slot) / cache->layer_count;
}

static struct lender *fullest_cache(struct slots *slots, uint64_t bytes)
{
    struct cache *fullest = NULL;
    for (struct cache *cache = slots->caches; cache < slots->caches + slots->cache_count; cache++)
        if (cache->lender.unlent_bytes >= bytes && (!fullest || slots_per_layer(cache) > slots_per_layer(fullest)))
            fullest = cache;
    return fullest ? &fullest->lender : NULL;
}

static void settle(struct slots *slots, struct lender *lender)
{
    if (lender != &slots->spare)
        cache_fit(CONTAINER_OF(lender, struct cache, lender));
}

/* Whether a read may yet write to so many bytes, from that far into what is unlent. */
static bool covers_stranded(const struct slots *slots, const struct lender *lender, uint64_t offset, uint64_t bytes)
{
    const uint8_t *start = lender->base + lender->front_bytes + offset;
    for (const struct slot *slot = slots->all; slots->stranded_count > 0 && slot < slots->all + slots->count; slot++)
        if (slot->is_stranded && slot->pool && slot->data < start + bytes &&
            start < slot->data + slot->pool->slot_bytes)
            return true;
    return false;
}

static bool lend_from(struct slots *slots, struct lender *lender, struct loan *loan, uint64_t bytes)
{
    if (loan->lender) {
        assert(loan->is_repaid && loan->bytes == bytes);
        loan->is_repaid = false;
        return true;
    }
    if (!lender || covers_stranded(slots, lender, lender->unlent_bytes - bytes, bytes))
        return false;
    lender->unlent_bytes -= bytes;
    *loan = (struct loan){lender->base + lender->front_bytes + lender->unlent_bytes, bytes, lender, lender->top, false};
    lender->top = loan;
    settle(slots, lender);
    return true;
}

bool slots_lend(struct slots *slots, struct loan *loan, uint64_t bytes)
{
    return lend_from(slots, slots_can_spare(slots, bytes) ? &slots->spare : fullest_cache(slots, bytes), loan, bytes);
}

bool slots_give(struct slots *slots, struct loan *loan, uint64_t bytes)
{
    return lend_from(slots, fullest_cache(slots, bytes), loan, bytes);
}

void slots_swap_with_below(struct loan *loan)
{
    struct loan **link = &loan->lender->top, *below = loan->below;
    while (*link != loan)
        link = &(*link)->below;
    *link = below;
    loan->below = below->below;
    below->below = loan;
    below->data = loan->data;
    loan->data += below->bytes;
}

static void collect_repaid(struct slots *slots, struct lender *lender)
{
    if (!lender->top->is_repaid)
        return;
    for (struct loan *loan; (loan = lender->top) && loan->is_repaid; loan->lender = NULL) {
        lender->unlent_bytes += loan->bytes;
        lender->top = loan->below;
    }
    settle(slots, lender);
}

void slots_repay(struct slots *slots, struct loan *loan)
{
    loan->is_repaid = true;
    collect_repaid(slots, loan->lender);
}

bool slots_sink(struct slots *slots, struct loan *loan)
{
    uint64_t gap_bytes = 0;
    for (const struct loan *below = loan->below; below && below->is_repaid; below = below->below)
        gap_bytes += below->bytes;
    if (gap_bytes <= loan->bytes)
        return false;
    while (loan->below && loan->below->is_repaid)
        slots_swap_with_below(loan);
    collect_repaid(slots, loan->lender);
    return true;
}

uint8_t *slots_lend_front(struct slots *slots, uint64_t bytes)
{
    struct lender *lender = slots_can_spare(slots, bytes) ? &slots->spare : fullest_cache(slots, bytes);
    assert(lender && !slots->front_lender);
    if (covers_stranded(slots, lender, 0, bytes))
        return NULL;
    slots->front_lender = lender;
    lender->front_bytes = bytes;
    lender->unlent_bytes -= bytes;
    settle(slots, lender);
    return lender->base;
}

void slots_repay_front(struct slots *slots)
{
    struct lender *lender = slots->front_lender;
    slots->front_lender = NULL;
    lender->unlent_bytes += lender->front_bytes;
    lender->front_bytes = 0;
    settle(slots, lender);
}

struct cache_usage slots_usage(const struct slots *slots)
{
    struct cache_usage usage = {0};
    for (const struct cache *cache = slots->caches; cache < slots->caches + slots->cache_count; cache++) {
        const struct pool *pool = &cache->pool;
        uint32_t room = MIN(cache->limit, pool->slot_count - pool->first_slot - cache->guest_limit), held = 0;
        for (uint32_t i = pool->first_slot; i < pool->slot_count; i++)
            held += pool->slots[i].state == SLOT_READY && !pool->slots[i].is_guest;
        usage.room_bytes += room * pool->slot_bytes;
        usage.held_bytes += held * pool->slot_bytes;
    }
    return usage;
}
