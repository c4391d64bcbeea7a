#include <stdlib.h>

#include "cache/feeds.h"
#include "cache/pager_parts.h"

/* Memory that one card has pinned serves them all. */
static status create_arena(struct pager *pager, struct error *error)
{
    const struct pager_setup *setup = &pager->setup;
    struct pinner pinners[ARENA_PINNER_LIMIT] = {storage_pinner(setup->storage)};
    size_t count = 1;
    if (setup->card_count > 0 && setup->cards->device.pinner.pin)
        pinners[count++] = setup->cards->device.pinner;
    return arena_create(setup->ram->total_bytes, setup->numa, pinners, count, &pager->arena, error);
}

static status create_tiers(struct pager *pager, struct error *error)
{
    const struct pager_setup *setup = &pager->setup;
    for (page_id page = 0; page < setup->table->sizes.dense_count; page++)
        pager->flags[page] = !setup->ram->pinned[page] && !(setup->card_count && setup->cards->plan->pinned[page]);
    struct tier_setup ram = {setup->table,
                             setup->ram,
                             &setup->keeping,
                             arena_base(pager->arena),
                             read_feed_create(setup->table, pager->reader),
                             pager->flags};
    if (!ram.feed)
        return FAIL_NO_MEMORY(error);
    TRY(tier_create(&ram, &pager->ram, error));
    TRY(cards_create(pager, error));
    pager->home = setup->trunk_is_on_card ? pager->cards->tier : pager->ram;
    return OK;
}

static status build(struct pager *pager, struct error *error)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    size_t count = MAX(sizes->dense_count, sizes->expert_count) + 1;
    pager->processors = calloc(count, sizeof *pager->processors);
    pager->flags = calloc(count, sizeof *pager->flags);
    pager->chores = calloc(count, sizeof *pager->chores);
    pager->experts = calloc(count, sizeof *pager->experts);
    if (!pager->processors || !pager->flags || !pager->chores || !pager->experts)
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
    uint64_t patience_ns = storage_lose_patience(pager->setup.storage);
    for (struct card *card = pager->cards; card < cards_end(pager); card++)
        tier_destroy(card->tier);
    tier_destroy(pager->ram);
    reader_destroy(pager->reader);
    pager->setup.storage->patience_ns = patience_ns;
    arena_destroy(pager->arena);
    foresight_destroy(pager);
    free(pager->processors);
    free(pager->flags);
    free(pager->chores);
    free(pager->experts);
    free(pager);
}

static uint64_t slot_bytes_of(const struct page_sizes *sizes, page_id page)
{
    return page < sizes->dense_count ? sizes->dense_bytes[page]
                                     : sizes->expert_bytes[(page - sizes->dense_count) / sizes->expert_count];
}

status load_what_is_wanted(struct pager *pager, struct load_progress *progress, struct error *error)
{
    const struct page_table *table = pager->setup.table;
    struct pieces pieces;
    do {
        TRY(pager_next(pager, &pieces, error));
        for (const struct piece *piece = pieces.items; piece < pieces.items + pieces.count; piece++)
            progress->done_bytes += piece->stage == STAGE_EARLY ? slot_bytes_of(&table->sizes, piece->page) : 0;
        if (progress->report && !progress->report(progress->context, progress->done_bytes, progress->total_bytes)) {
            pager_abandon(pager);
            error_set(error, "Loading was cancelled.");
            return CANCELLED;
        }
    } while (pieces.count > 0);
    return OK;
}

status pager_load(struct pager *pager, bool (*on_progress)(void *context, uint64_t done, uint64_t total), void *context,
                  struct error *error)
{
    const struct pager_setup *setup = &pager->setup;
    struct load_progress progress = {on_progress, context, 0, setup->ram->pinned_bytes};
    for (const struct card *card = pager->cards; card < cards_end(pager); card++)
        progress.total_bytes += card->plan->pinned_bytes + card->plan->cache_bytes;
    for (page_id page = 0; page < setup->table->sizes.dense_count; page++) {
        if (setup->ram->pinned[page])
            tier_want(pager->ram, page);
        else if (setup->trunk_is_on_card && pager->cards->plan->pinned[page])
            card_want(pager, pager->cards, page);
    }
    TRY(load_what_is_wanted(pager, &progress, error));
    TRY(cards_stock(pager, &progress, error));
    foresight_stock(pager);
    return OK;
}

status pager_restart(struct pager *pager, const struct keeping *keeping, struct error *error)
{
    foresight_suspend(pager);
    TRY(pager_check_stall(pager, error));
    pager->setup.keeping = *keeping;
    TRY(slots_restart(tier_slots(pager->ram), keeping, error));
    struct keeping on_cards = cards_keeping(pager);
    for (struct card *card = pager->cards; card < cards_end(pager); card++)
        TRY(slots_restart(tier_slots(card->tier), &on_cards, error));
    foresight_rank(pager);
    TRY(cards_stock(pager, &(struct load_progress){0}, error));
    foresight_stock(pager);
    return OK;
}

struct pager_stats pager_stats(struct pager *pager)
{
    pager->stats.read_bytes = reader_read_bytes(pager->reader);
    pager->stats.wasted_bytes = tier_wasted_bytes(pager->ram);
    pager->stats.sent_bytes = 0;
    for (struct card *card = pager->cards; card < cards_end(pager); card++)
        pager->stats.sent_bytes += bus_feed_sent_bytes(card->bus);
    return pager->stats;
}

struct reader *pager_reader(struct pager *pager)
{
    return pager->reader;
}
