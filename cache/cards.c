/* The cards' tiers: which pages go to them, and what they hold at the start. */
#include <string.h>

#include "cache/feeds.h"
#include "cache/pager_parts.h"
#include "policy/eviction.h"

/* A place on a card that lasts is not for an expert that RAM has served fewer times than this. */
enum { PROVEN_USE_COUNT = 2 };

static double ram_share(const struct pager *pager)
{
    return MIN(pager->setup.ram->cache_share, pager->setup.keeping.share);
}

/* What a card drops while RAM is short is lost to both. So its policy then keeps as many as both do, and drops only the
 * experts that one cache of that size would. */
struct keeping cards_keeping(const struct pager *pager)
{
    struct keeping keeping = pager->setup.keeping;
    keeping.share_below = is_short_of_ram(ram_share(pager)) ? ram_share(pager) : 0;
    return keeping;
}

status cards_create(struct pager *pager, struct error *error)
{
    const struct pager_setup *setup = &pager->setup;
    struct keeping keeping = cards_keeping(pager);
    for (unsigned c = 0; c < setup->card_count; c++) {
        const struct card_setup *given = &setup->cards[c];
        struct card *card = &pager->cards[c];
        *card = (struct card){.bus = bus_feed_create(setup->table, pager->ram, pager->arena, &given->device),
                              .plan = given->plan,
                              .splitter = {.rates = given->rates},
                              .processor = card_processor(c)};
        if (!card->bus)
            return FAIL_NO_MEMORY(error);
        struct tier_setup tier = {setup->table, given->plan, &keeping, given->device.base, card->bus, NULL};
        TRY(tier_create(&tier, &card->tier, error));
    }
    return OK;
}

struct card *card_of_layer(struct pager *pager, uint32_t layer)
{
    for (struct card *card = pager->cards; card < cards_end(pager); card++)
        if (layer - card->plan->first_layer < card->plan->layer_count)
            return card;
    return NULL;
}

bool card_spares_ram(struct pager *pager, uint32_t layer, page_id page)
{
    const struct card *card = card_of_layer(pager, layer);
    return card && slots_cache(tier_slots(card->tier), page) && is_short_of_ram(ram_share(pager));
}

void card_want(struct pager *pager, struct card *card, page_id page)
{
    if (!slots_find(tier_slots(card->tier), page))
        tier_borrow(pager->ram, page);
    tier_want(card->tier, page);
}

uint32_t card_take_dense(struct pager *pager, struct card *card, page_id first, uint32_t count, uint32_t token_count)
{
    if (count == 0 || token_count == 0 || card->plan->pinned[first + count - 1])
        return count;
    for (uint32_t i = 0; i < count; i++)
        pager->chores[i] = (struct chore){first + i, token_count,
                                          card->plan->pinned[first + i] ? STANDING_RESIDENT : STANDING_PASSING};
    return split_chores(&card->splitter, (double)page_bytes(&pager->setup.table->pages[first]), pager->chores, count);
}

static enum standing standing_of(struct pager *pager, struct slots *slots, page_id page)
{
    if (slots_find(slots, page))
        return STANDING_RESIDENT;
    const struct slot *in_ram = slots_find(tier_slots(pager->ram), page);
    bool is_proven = !is_short_of_ram(ram_share(pager)) || (in_ram && in_ram->use_count >= PROVEN_USE_COUNT);
    return is_proven && slots_would_cache(slots, page) ? STANDING_KEPT : STANDING_PASSING;
}

void card_take_experts(struct pager *pager, struct card *card, uint32_t layer, const uint32_t *choices,
                       uint32_t token_count)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    struct slots *slots = tier_slots(card->tier);
    page_id first = expert_page(pager->setup.table, layer, 0);
    tier_dismiss_guests(card->tier, layer, pager->flags);
    slots_route(slots, layer, choices, token_count); /* on a card, that frees no slot */

    struct chore *chores = memset(pager->chores, 0, sizes->expert_count * sizeof *chores);
    for (size_t i = 0; i < (size_t)token_count * sizes->top_k; i++)
        chores[choices[i]].token_count += !is_repeat(choices + i - i % sizes->top_k, i % sizes->top_k);
    uint32_t count = 0;
    for (page_id page = first; page < first + sizes->expert_count; page++) {
        if (!pager->flags[page - first])
            continue;
        chores[count++] = (struct chore){page, chores[page - first].token_count, standing_of(pager, slots, page)};
    }
    count = split_chores(&card->splitter, (double)sizes->expert_bytes[layer], chores, count);
    for (uint32_t i = 0; i < count; i++) {
        pager->processors[chores[i].page - first] = (uint8_t)card->processor;
        card_want(pager, card, chores[i].page);
    }
}

void card_expect(struct pager *pager, struct card *card, struct guess guess, const uint32_t *guesses)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    bool *is_guessed = memset(pager->flags, 0, sizes->expert_count * sizeof *is_guessed);
    uint32_t count = 0;
    for (const uint32_t *expert = guesses; expert < guesses + (size_t)guess.token_count * sizes->top_k; expert++) {
        if (!is_guessed[*expert] && !expert_is_foreign(pager->setup.table, guess.layer, *expert))
            pager->experts[count++] = *expert;
        is_guessed[*expert] = true;
    }
    tier_expect(card->tier, guess.layer, pager->experts, count, URGENCY_SOON);
}

static bool want_if_room(struct pager *pager, struct stock_item item)
{
    page_id page = expert_page(pager->setup.table, item.layer, item.expert);
    struct card *card = card_of_layer(pager, item.layer);
    if (!card || !slots_adopt(tier_slots(card->tier), page))
        return false;
    if (!is_short_of_ram(ram_share(pager)))
        slots_adopt(tier_slots(pager->ram), page);
    card_want(pager, card, page);
    return true;
}

status cards_stock(struct pager *pager, struct load_progress *progress, struct error *error)
{
    size_t end = pager->setup.card_count ? total_expert_count(pager) : 0;
    for (size_t place = 0; place < end;) {
        for (uint32_t count = 0; place < end && count < pager->setup.table->sizes.expert_count; place++)
            count += want_if_room(pager, pager->ranking[place]);
        TRY(load_what_is_wanted(pager, progress, error));
    }
    return OK;
}

void cards_settle(struct pager *pager)
{
    struct error ignored; /* a card that has failed says so again when it is next waited for */
    for (struct card *card = pager->cards; card < cards_end(pager); card++) {
        tier_dismiss_guests(card->tier, 0, NULL);
        while (bus_feed_is_busy(card->bus))
            if (tier_advance(card->tier, true, &ignored) != OK)
                pager_abandon(pager);
    }
}
