#include <stdlib.h>
#include <string.h>

#include "cache/feeds.h"
#include "cache/pager_parts.h"

static status create_arena(struct pager *pager, struct error *error)
{
    const struct pager_setup *setup = &pager->setup;
    struct pinner pinners[ARENA_PINNER_LIMIT] = {storage_pinner(setup->storage)};
    size_t count = 1;
    if (setup->device && setup->device->pinner.pin)
        pinners[count++] = setup->device->pinner;
    return arena_create(setup->ram->total_bytes, setup->numa, pinners, count, &pager->arena, error);
}

static status create_tiers(struct pager *pager, struct error *error)
{
    const struct pager_setup *setup = &pager->setup;
    for (page_id page = 0; page < setup->table->sizes.dense_count; page++)
        pager->flags[page] = !setup->ram->pinned[page] && !(setup->vram && setup->vram->pinned[page]);
    struct tier_setup ram = {setup->table,
                             setup->ram,
                             &setup->keeping,
                             arena_base(pager->arena),
                             read_feed_create(setup->table, pager->reader),
                             pager->flags};
    if (!ram.feed)
        return FAIL_NO_MEMORY(error);
    TRY(tier_create(&ram, &pager->ram, error));
    pager->top = pager->ram;
    if (!setup->vram)
        return OK;

    struct tier_setup vram = {setup->table,
                              setup->vram,
                              &setup->keeping,
                              setup->device->base,
                              copy_feed_create(setup->table, pager->ram, pager->arena, setup->device),
                              NULL};
    if (!vram.feed)
        return FAIL_NO_MEMORY(error);
    TRY(tier_create(&vram, &pager->vram, error));
    pager->top = pager->vram;
    return OK;
}

static status build(struct pager *pager, struct error *error)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    pager->flags = calloc(MAX(sizes->dense_count, sizes->expert_count) + 1, sizeof *pager->flags);
    if (!pager->flags)
        return FAIL_NO_MEMORY(error);
    TRY(create_arena(pager, error));
    TRY(reader_create(pager->setup.storage, pager->arena, &pager->reader, error));
    TRY(create_tiers(pager, error));
    return foresight_create(pager, error);
}

status pager_create(const struct pager_setup *setup, struct pager **result, struct error *error)
{
    struct pager *pager = calloc(1, sizeof *pager);
    if (!pager)
        return FAIL_NO_MEMORY(error);
    pager->setup = *setup;
    if (build(pager, error) != OK) {
        pager_destroy(pager);
        return FAILED;
    }
    *result = pager;
    return OK;
}

void pager_destroy(struct pager *pager)
{
    if (!pager)
        return;
    tier_destroy(pager->vram);
    tier_destroy(pager->ram);
    reader_destroy(pager->reader);
    arena_destroy(pager->arena);
    foresight_destroy(pager);
    free(pager->flags);
    free(pager);
}

status pager_load(struct pager *pager, bool (*on_progress)(void *context, uint64_t done, uint64_t total), void *context,
                  struct error *error)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    const struct tier_plan *plans[] = {pager->setup.ram, pager->setup.vram};
    struct tier *tiers[] = {pager->ram, pager->vram};
    uint64_t done = 0, total = plans[0]->pinned_bytes + (plans[1] ? plans[1]->pinned_bytes : 0);
    for (size_t t = 0; t < COUNT_OF(tiers) && plans[t]; t++) {
        for (page_id page = 0; page < sizes->dense_count; page++)
            if (plans[t]->pinned[page])
                tier_want(tiers[t], page);
        struct pieces pieces;
        do {
            TRY(tier_next(tiers[t], true, pieces.items, PIECE_LIMIT, &pieces.count, error));
            for (uint32_t i = 0; i < pieces.count; i++)
                done += sizes->dense_bytes[pieces.items[i].page];
            if (on_progress && !on_progress(context, done, total)) {
                tier_abandon(tiers[t]);
                error_set(error, "Loading was cancelled.");
                return CANCELLED;
            }
        } while (pieces.count > 0);
    }
    foresight_stock(pager);
    return OK;
}

status pager_restart(struct pager *pager, const struct keeping *keeping, struct error *error)
{
    foresight_suspend(pager);
    pager->setup.keeping = *keeping;
    TRY(slots_restart(tier_slots(pager->ram), keeping, error));
    if (pager->vram)
        TRY(slots_restart(tier_slots(pager->vram), keeping, error));
    foresight_rank(pager);
    foresight_stock(pager);
    return OK;
}

void pager_request_dense(struct pager *pager, page_id first, uint32_t count)
{
    for (page_id page = first; page < first + count; page++)
        tier_want(pager->top, page);
}

static bool is_held(const struct slot *slot)
{
    return slot && slot->state == SLOT_READY && !slot->is_guest;
}

bool pager_holds_expert(struct pager *pager, uint32_t layer, uint32_t expert)
{
    page_id page = expert_page(pager->setup.table, layer, expert);
    return is_held(slots_find(tier_slots(pager->top), page)) || is_held(slots_find(tier_slots(pager->ram), page));
}

/* Returns the expert's bytes if it is a miss. */
static uint64_t want_expert(struct pager *pager, uint32_t layer, uint32_t expert)
{
    page_id page = expert_page(pager->setup.table, layer, expert);
    const struct slot *slot = slots_find(tier_slots(pager->ram), page);
    bool is_hit = pager_holds_expert(pager, layer, expert);
    pager->stats.expert_hits += is_hit;
    pager->stats.expert_misses += !is_hit;
    pager->stats.guessed_count += slot && slot->is_guest;
    tier_want(pager->top, page);
    return is_hit ? 0 : page_bytes(&pager->setup.table->pages[page]);
}

uint64_t pager_request_experts(struct pager *pager, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    bool *chosen = memset(pager->flags, 0, sizes->expert_count * sizeof *chosen);
    for (size_t i = 0; i < (size_t)token_count * sizes->top_k; i++)
        chosen[choices[i]] = true;

    tier_dismiss_guests(pager->ram, layer, chosen);
    uint64_t missed_bytes = 0, misses_before = pager->stats.expert_misses;
    for (uint32_t expert = 0; expert < sizes->expert_count; expert++)
        missed_bytes += chosen[expert] ? want_expert(pager, layer, expert) : 0;
    /* Only now, so that a hit which the policy drops is used before it goes. */
    slots_route(tier_slots(pager->ram), layer, choices, token_count);
    if (pager->vram)
        slots_route(tier_slots(pager->vram), layer, choices, token_count);
    tier_start(pager->top);
    prefetcher_score(pager->prefetcher, layer, chosen, (uint32_t)(pager->stats.expert_misses - misses_before));
    return missed_bytes;
}

status pager_next(struct pager *pager, struct pieces *pieces, struct error *error)
{
    status result = tier_next(pager->top, true, pieces->items, PIECE_LIMIT, &pieces->count, error);
    pager->may_have_room |= result != OK;
    return result;
}

bool pager_peek(struct pager *pager, page_id page, struct piece *piece)
{
    return tier_peek(pager->top, page, piece);
}

status pager_visit(struct pager *pager, const struct extent *extents, uint32_t count,
                   void (*visit)(void *context, uint32_t index, const void *bytes), void *context, struct error *error)
{
    page_id loose = first_loose_page(pager->setup.table);
    for (uint32_t first = 0; first < count; first += LOOSE_PAGE_COUNT) {
        for (uint32_t i = 0; i < MIN(count - first, LOOSE_PAGE_COUNT); i++) {
            pager->setup.table->pages[loose + i] = (struct page){{extents[first + i]}, 1, 1};
            tier_want(pager->ram, loose + i);
        }
        struct pieces pieces;
        do {
            TRY(tier_next(pager->ram, true, pieces.items, PIECE_LIMIT, &pieces.count, error));
            for (uint32_t i = 0; i < pieces.count; i++)
                visit(context, first + pieces.items[i].page - loose, pieces.items[i].extents[0]);
        } while (pieces.count > 0);
    }
    return OK;
}

struct pager_stats pager_stats(struct pager *pager)
{
    pager->stats.read_bytes = reader_read_bytes(pager->reader);
    pager->stats.wasted_bytes = tier_wasted_bytes(pager->ram);
    return pager->stats;
}

struct reader *pager_reader(struct pager *pager)
{
    return pager->reader;
}
