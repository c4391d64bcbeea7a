#include "policy/tier_plan.h"

#include <assert.h>
#include <stdlib.h>

/* With two slots one is read while the other is computed on; more keep a fast drive's queue full. */
enum { FEWEST_STAGING_SLOTS = 2, DENSE_STAGING_SLOTS = 8, EXPERT_STAGING_SLOTS = 24, LOOSE_STAGING_SLOTS = 32 };

/* A trunk that streams gets more, so that one queue's worth is read while another is computed on. They displace pinned
 * pages, and so add at most this part to what a token reads. */
enum { STREAMING_SLOTS = 16, STREAMING_DIVISOR = 24 };

static uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t largest(const uint64_t *values, uint32_t count)
{
    uint64_t most = 0;
    for (uint32_t i = 0; i < count; i++)
        most = values[i] > most ? values[i] : most;
    return most;
}

/* How many layers have experts of this layer's size, or 0 if an earlier one does. */
static uint32_t layers_led_by(const struct page_sizes *sizes, uint32_t layer)
{
    uint32_t count = 0;
    for (uint32_t other = 0; other < sizes->layer_count; other++) {
        if (sizes->expert_bytes[other] == sizes->expert_bytes[layer] && other < layer)
            return 0;
        count += sizes->expert_bytes[other] == sizes->expert_bytes[layer];
    }
    return count;
}

uint32_t slots_for_share(const struct page_sizes *sizes, uint32_t layer_count, double share)
{
    return (uint32_t)(share * layer_count * sizes->expert_count + 1e-6);
}

static uint64_t cache_bytes_for_share(const struct page_sizes *sizes, double share)
{
    uint64_t bytes = 0;
    for (uint32_t layer = 0; layer < sizes->layer_count; layer++)
        bytes += sizes->expert_bytes[layer] * slots_for_share(sizes, layers_led_by(sizes, layer), share);
    return bytes;
}

static bool is_ours(const struct tier_limits *limits, uint32_t page)
{
    return !limits->pinned_above || !limits->pinned_above[page];
}

static uint64_t our_trunk_bytes(const struct page_sizes *sizes, const struct tier_limits *limits)
{
    uint64_t bytes = 0;
    for (uint32_t page = 0; page < sizes->dense_count; page++)
        bytes += is_ours(limits, page) ? sizes->dense_bytes[page] : 0;
    return bytes;
}

/* The context borrows whole blocks and states from each cache and from the spare room, so each may leave one unused. */
static uint64_t context_bytes(const struct page_sizes *sizes, const struct tier_limits *limits)
{
    uint64_t bytes = tier_context_bytes(limits);
    uint64_t loan_bytes = largest((uint64_t[]){limits->kv_block_bytes, limits->state_bytes}, 2);
    for (uint32_t layer = 0; layer < sizes->layer_count && limits->kv_block_count; layer++)
        bytes += layers_led_by(sizes, layer) > 0 ? loan_bytes : 0;
    return bytes;
}

/* Gives each kind of staging its fewest slots, then more out of `extra_bytes`. Returns the total. */
static uint64_t plan_staging(const struct page_sizes *sizes, uint64_t extra_bytes, struct pool_plan *staging)
{
    const struct pool_plan ideal[STAGING_COUNT] = {
        [STAGING_DENSE] = {largest(sizes->dense_bytes, sizes->dense_count), DENSE_STAGING_SLOTS},
        [STAGING_EXPERT] = {largest(sizes->expert_bytes, sizes->layer_count), EXPERT_STAGING_SLOTS},
        [STAGING_LOOSE] = {sizes->loose_bytes, LOOSE_STAGING_SLOTS},
    };
    uint64_t ideal_extra_bytes = 0, total = 0;
    for (int kind = 0; kind < STAGING_COUNT; kind++)
        ideal_extra_bytes += ideal[kind].slot_bytes * (ideal[kind].slot_count - FEWEST_STAGING_SLOTS);
    for (int kind = 0; kind < STAGING_COUNT; kind++) {
        staging[kind] = ideal[kind];
        if (extra_bytes < ideal_extra_bytes)
            staging[kind].slot_count =
                FEWEST_STAGING_SLOTS +
                (uint32_t)((ideal[kind].slot_count - FEWEST_STAGING_SLOTS) * extra_bytes / ideal_extra_bytes);
        total += staging[kind].slot_bytes * staging[kind].slot_count;
    }
    return total;
}

/* A token's worth, in a tier that has room for its whole trunk. */
static uint32_t guest_count(const struct page_sizes *sizes, const struct tier_limits *limits)
{
    return limits->has_guests ? sizes->top_k : 0;
}

static uint64_t guest_bytes(const struct page_sizes *sizes, const struct tier_limits *limits)
{
    uint64_t bytes = 0;
    for (uint32_t layer = 0; layer < sizes->layer_count; layer++)
        bytes += layers_led_by(sizes, layer) ? guest_count(sizes, limits) * sizes->expert_bytes[layer] : 0;
    return bytes;
}

static struct page_sizes our_part(const struct page_sizes *model, const struct tier_limits *limits)
{
    struct page_sizes sizes = *model;
    sizes.expert_bytes += limits->layers_before;
    sizes.layer_count -= limits->layers_before + limits->layers_after;
    sizes.dense_count = limits->has_no_trunk ? 0 : sizes.dense_count;
    sizes.loose_bytes = limits->is_card ? 0 : sizes.loose_bytes;
    return sizes;
}

struct tier_needs tier_needs(const struct page_sizes *model, const struct tier_limits *limits)
{
    const struct page_sizes part = our_part(model, limits), *sizes = &part;
    struct pool_plan staging[STAGING_COUNT];
    uint64_t context = context_bytes(sizes, limits), cache = cache_bytes_for_share(sizes, limits->cache_share);
    uint64_t settled =
        plan_staging(sizes, UINT64_MAX, staging) + guest_bytes(sizes, limits) + our_trunk_bytes(sizes, limits);
    return (struct tier_needs){
        .least_bytes = plan_staging(sizes, 0, staging) + context,
        .trunk_bytes = settled + context,
        .full_bytes = settled + (cache > context ? cache : context),
        .cache_bytes = cache,
    };
}

/* Spreads the pinned pages evenly over the cycle, so that the drive reads ahead while they are computed on. */
static void pin_trunk(const struct page_sizes *sizes, const struct tier_limits *limits, uint64_t room_bytes,
                      struct tier_plan *plan)
{
    uint64_t trunk_bytes = our_trunk_bytes(sizes, limits);
    for (uint32_t page = 0; page < sizes->dense_count; page++) {
        if (!is_ours(limits, page))
            continue;
        uint64_t bytes = sizes->dense_bytes[page], after = plan->pinned_bytes + bytes;
        double passed_share = (double)(after + plan->streamed_bytes) / (double)trunk_bytes;
        plan->pinned[page] = room_bytes >= trunk_bytes || (double)after <= passed_share * (double)room_bytes;
        *(plan->pinned[page] ? &plan->pinned_bytes : &plan->streamed_bytes) += bytes;
    }
}

/* The CPU computes on what a card lacks, at the price of a handover for each matrix. So a card takes whole matrices,
 * the smallest first, and then the first pages of one more. */
static void pin_smallest(const struct page_sizes *sizes, uint64_t room_bytes, struct tier_plan *plan)
{
    bool is_full = false;
    for (uint64_t size = 0, next; size < UINT64_MAX; size = next) {
        next = UINT64_MAX;
        for (uint32_t page = 0; page < sizes->dense_count; page++) {
            if (sizes->matrix_bytes[page] > size)
                next = lesser(next, sizes->matrix_bytes[page]);
            if (sizes->matrix_bytes[page] != size)
                continue;
            is_full |= plan->pinned_bytes + sizes->dense_bytes[page] > room_bytes;
            plan->pinned[page] = !is_full;
            *(is_full ? &plan->streamed_bytes : &plan->pinned_bytes) += sizes->dense_bytes[page];
        }
    }
}

static void size_caches(const struct page_sizes *sizes, double share, uint64_t room_bytes, struct tier_plan *plan)
{
    if (cache_bytes_for_share(sizes, share) > room_bytes)
        share = 0.99999 * (double)room_bytes / (double)cache_bytes_for_share(sizes, 1);
    for (uint32_t layer = 0; layer < sizes->layer_count; layer++) {
        uint32_t layer_count = layers_led_by(sizes, layer);
        if (layer_count == 0)
            continue;
        struct pool_plan pool = {sizes->expert_bytes[layer], slots_for_share(sizes, layer_count, share)};
        plan->caches[plan->cache_count++] = (struct cache_plan){pool, layer_count};
        plan->cache_bytes += pool.slot_bytes * pool.slot_count;
    }
    if (plan->cache_bytes > 0)
        plan->cache_share = (double)plan->cache_bytes / (double)cache_bytes_for_share(sizes, 1);
}

static void deepen_streaming(uint64_t lacking_bytes, uint64_t room_bytes, struct tier_plan *plan)
{
    struct pool_plan *dense = &plan->staging[STAGING_DENSE];
    uint64_t count =
        lesser(lesser(lacking_bytes / STREAMING_DIVISOR, room_bytes) / (dense->slot_bytes + 1), STREAMING_SLOTS);
    dense->slot_count += (uint32_t)count;
    plan->staging_bytes += count * dense->slot_bytes;
}

bool tier_plan_make(const struct page_sizes *model, const struct tier_limits *limits, struct tier_plan *plan)
{
    const struct page_sizes part = our_part(model, limits), *sizes = &part;
    *plan = (struct tier_plan){
        .is_card = limits->is_card,
        .first_layer = limits->layers_before,
        .layer_count = sizes->layer_count,
        .pinned = calloc(model->dense_count + 1, sizeof *plan->pinned),
        .caches = calloc(sizes->layer_count + 1, sizeof *plan->caches),
    };
    if (!plan->pinned || !plan->caches) {
        tier_plan_free(plan);
        return false;
    }
    struct tier_needs needs = tier_needs(model, limits);
    assert(limits->bytes >= needs.least_bytes);
    uint64_t extra_bytes = limits->bytes >= needs.trunk_bytes ? UINT64_MAX : (limits->bytes - needs.least_bytes) / 2;
    plan->staging_bytes = plan_staging(sizes, extra_bytes, plan->staging);
    if (limits->bytes >= needs.trunk_bytes) {
        plan->guest_count = guest_count(sizes, limits);
        plan->staging_bytes += guest_bytes(sizes, limits);
    } else {
        deepen_streaming(needs.trunk_bytes - limits->bytes, extra_bytes, plan);
    }

    uint64_t room_bytes = limits->bytes - plan->staging_bytes;
    if (limits->is_card)
        pin_smallest(sizes, room_bytes - context_bytes(sizes, limits), plan);
    else
        pin_trunk(sizes, limits, room_bytes - context_bytes(sizes, limits), plan);
    room_bytes -= plan->pinned_bytes;
    size_caches(sizes, limits->cache_share, room_bytes, plan);
    plan->spare_bytes = lesser(room_bytes - plan->cache_bytes, tier_context_bytes(limits));
    plan->total_bytes = plan->staging_bytes + plan->pinned_bytes + plan->cache_bytes + plan->spare_bytes;
    assert(plan->total_bytes <= limits->bytes);
    return true;
}

void tier_plan_free(struct tier_plan *plan)
{
    free(plan->pinned);
    free(plan->caches);
    *plan = (struct tier_plan){0};
}
