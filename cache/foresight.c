/* Reads that nobody waits for yet: stocking an empty cache, and guesses at the coming layers. */
#include <stdlib.h>

#include "cache/pager_parts.h"

/* More than these fill the guests' slots with the next layer alone. */
enum { FEW_TOKENS = 2 };

status foresight_create(struct pager *pager, struct error *error)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    pager->prefetcher = prefetcher_create(sizes->expert_count, sizes->top_k);
    pager->ranking = calloc(total_expert_count(pager) + 1, sizeof *pager->ranking);
    if (!pager->prefetcher || !pager->ranking)
        return FAIL_NO_MEMORY(error);
    foresight_rank(pager);
    return OK;
}

void foresight_destroy(struct pager *pager)
{
    prefetcher_destroy(pager->prefetcher);
    free(pager->ranking);
}

void foresight_rank(struct pager *pager)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    rank_for_stocking(pager->setup.keeping.prior, sizes->layer_count, sizes->expert_count, pager->ranking);
}

void foresight_stock(struct pager *pager)
{
    for (const struct stock_item *item = pager->ranking; item < pager->ranking + total_expert_count(pager); item++) {
        page_id page = expert_page(pager->setup.table, item->layer, item->expert);
        if (!card_spares_ram(pager, item->layer, page))
            tier_stock(pager->ram, page);
    }
    tier_start(pager->ram);
    pager->may_have_room = false;
}

void foresight_suspend(struct pager *pager)
{
    cards_settle(pager);
    tier_collect(pager->ram);
    pager_abandon(pager);
}

/* Then most experts are used, and computing a layer's attention takes as long as reading a good part of them. */
static bool is_large_batch(const struct page_sizes *sizes, uint32_t token_count)
{
    return (uint64_t)token_count * sizes->top_k >= 8 * (uint64_t)sizes->expert_count;
}

static bool card_looks_ahead(const struct pager *pager, const struct card *card, uint32_t token_count)
{
    return card && card->plan->cache_share < 1 && pager->setup.ram->guest_count > 0 &&
           is_large_batch(&pager->setup.table->sizes, token_count);
}

void pager_begin_pass(struct pager *pager, uint32_t token_count)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    pager->batch_rows = token_count;
    /* A batch reads most experts anyway, and would evict what was stocked meanwhile. */
    enum fill_gate gate = pager->has_passed && token_count == 1 ? FILL_IN_GAPS : FILL_SHUT;
    reader_set_pace(pager->reader,
                    (struct pace){gate, token_count == 1, prefetcher_precision(pager->prefetcher, token_count)});
    tier_collect(pager->ram);
    if (pager->setup.ram->guest_count > 0 && is_large_batch(sizes, token_count)) {
        slots_host_guests(tier_slots(pager->ram), sizes->expert_count);
        pager->may_have_room = true;
    }
    for (struct card *card = pager->cards; card < cards_end(pager); card++)
        if (card_looks_ahead(pager, card, token_count))
            slots_host_guests(tier_slots(card->tier), sizes->expert_count);
}

uint32_t pager_batch_rows(const struct pager *pager)
{
    return pager->batch_rows;
}

void pager_end_pass(struct pager *pager)
{
    cards_settle(pager);
    for (struct card *card = pager->cards; card < cards_end(pager); card++)
        slots_host_guests(tier_slots(card->tier), 0);
    tier_dismiss_guests(pager->ram, 0, NULL);
    slots_host_guests(tier_slots(pager->ram), 0);
    pager->has_passed = true;
    reader_set_pace(pager->reader, (struct pace){.fill_gate = FILL_IN_GAPS});
    if (pager->may_have_room)
        foresight_stock(pager);
}

uint64_t pager_idle(struct pager *pager)
{
    if (pager->may_have_room)
        foresight_stock(pager);
    const struct tier_plan *plan = pager->setup.ram;
    return tier_collect(pager->ram) * MAX(plan->staging[STAGING_EXPERT].slot_bytes, 1);
}

bool pager_wants_guess(struct pager *pager, struct guess guess, uint64_t router_bytes)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    if (pager->setup.ram->guest_count == 0 || (guess.reach > 1 && guess.token_count > FEW_TOKENS))
        return false;
    if (card_looks_ahead(pager, card_of_layer(pager, guess.layer), guess.token_count))
        return true;
    return prefetcher_is_due(pager->prefetcher, guess, (float)router_bytes / (float)sizes->expert_bytes[guess.layer]);
}

void pager_guess(struct pager *pager, struct guess guess, const uint32_t *guesses)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    if (pager->setup.ram->guest_count == 0)
        return;
    for (uint32_t expert = 0; expert < sizes->expert_count; expert++)
        pager->flags[expert] = pager_holds_expert(pager, guess.layer, expert) ||
                               expert_is_foreign(pager->setup.table, guess.layer, expert);
    uint32_t count;
    const uint32_t *picks = prefetcher_pick(pager->prefetcher, guess, guesses, pager->flags, &count);
    tier_expect(pager->ram, guess.layer, picks, count,
                is_large_batch(sizes, guess.token_count) ? URGENCY_SOON : URGENCY_GUESS);
    tier_start(pager->ram);
    struct card *card = card_of_layer(pager, guess.layer);
    if (card_looks_ahead(pager, card, guess.token_count))
        card_expect(pager, card, guess, guesses);
}
