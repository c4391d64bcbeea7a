#include "cache/pager.h"

#include <stdlib.h>
#include <string.h>

#include "cache/feeds.h"

struct pager {
    struct pager_setup setup;
    struct arena *arena;
    struct reader *reader;
    struct tier *ram, *vram, *top;
    bool *flags; /* scratch, for each dense page or each expert of a layer */
    struct pager_stats stats;
};

static status create_arena(struct pager *pager, struct error *error)
{
    const struct pager_setup *setup = &pager->setup;
    struct pinner pinners[ARENA_PINNER_LIMIT];
    size_t count = 0;
    if (setup->drive->ops->pin)
        pinners[count++] = (struct pinner){.pin = setup->drive->ops->pin, .context = setup->drive};
    if (setup->device && setup->device->pinner.pin)
        pinners[count++] = setup->device->pinner;
    return arena_create(setup->ram->total_bytes, (struct numa_choice){0}, pinners, count, &pager->arena, error);
}

static status create_tiers(struct pager *pager, struct error *error)
{
    const struct pager_setup *setup = &pager->setup;
    for (page_id page = 0; page < setup->table->sizes.dense_count; page++)
        pager->flags[page] = !setup->ram->pinned[page] && !(setup->vram && setup->vram->pinned[page]);
    struct tier_setup ram = {setup->table, setup->ram, arena_base(pager->arena),
                             read_feed_create(setup->table, pager->reader), pager->flags};
    if (!ram.feed)
        return FAIL_NO_MEMORY(error);
    TRY(tier_create(&ram, &pager->ram, error));
    pager->top = pager->ram;
    if (!setup->vram)
        return OK;

    struct tier_setup vram = {setup->table, setup->vram, setup->device->base,
                              copy_feed_create(setup->table, pager->ram, pager->arena, setup->device), NULL};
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
    TRY(reader_create(pager->setup.drive, pager->setup.files, pager->arena, &pager->reader, error));
    return create_tiers(pager, error);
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
    return OK;
}

void pager_request_dense(struct pager *pager, page_id first, uint32_t count)
{
    for (page_id page = first; page < first + count; page++)
        tier_want(pager->top, page);
}

bool pager_holds_expert(struct pager *pager, uint32_t layer, uint32_t expert)
{
    page_id page = expert_page(pager->setup.table, layer, expert);
    return slots_find(tier_slots(pager->top), page) || slots_find(tier_slots(pager->ram), page);
}

uint64_t pager_request_experts(struct pager *pager, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    const struct page_table *table = pager->setup.table;
    bool *chosen = memset(pager->flags, 0, table->sizes.expert_count * sizeof *chosen);
    for (size_t i = 0; i < (size_t)token_count * table->sizes.top_k; i++)
        chosen[choices[i]] = true;

    uint64_t missed_bytes = 0;
    for (uint32_t expert = 0; expert < table->sizes.expert_count; expert++) {
        if (!chosen[expert])
            continue;
        page_id page = expert_page(table, layer, expert);
        if (pager_holds_expert(pager, layer, expert)) {
            pager->stats.expert_hits++;
        } else {
            pager->stats.expert_misses++;
            missed_bytes += page_bytes(&table->pages[page]);
        }
        tier_want(pager->top, page);
    }
    /* Only now, so that a hit which the policy drops is used before it goes. */
    slots_route(tier_slots(pager->ram), layer, choices, token_count);
    if (pager->vram)
        slots_route(tier_slots(pager->vram), layer, choices, token_count);
    reader_set_bursts(pager->reader, token_count == 1);
    tier_start(pager->top);
    return missed_bytes;
}

status pager_next(struct pager *pager, struct pieces *pieces, struct error *error)
{
    return tier_next(pager->top, true, pieces->items, PIECE_LIMIT, &pieces->count, error);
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

void *pager_lend(struct pager *pager, uint64_t bytes)
{
    return slots_lend(tier_slots(pager->top), bytes);
}

void pager_reclaim(struct pager *pager)
{
    slots_reclaim(tier_slots(pager->top));
}

struct pager_stats pager_stats(struct pager *pager)
{
    pager->stats.read_bytes = reader_read_bytes(pager->reader);
    return pager->stats;
}
