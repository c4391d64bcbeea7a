/* A request: the pages are shared out among the tiers, and their pieces handed out as they land. */
#include <string.h>

#include "cache/feeds.h"
#include "cache/pager_parts.h"

/* While the CPU computes, nobody keeps the bus going. So it then gets few pieces at a time. */
enum { BESIDE_BUS_PIECE_LIMIT = 4 };

uint32_t pager_request_dense(struct pager *pager, page_id first, uint32_t count, uint32_t token_count)
{
    uint32_t card_count = 0;
    if (pager->setup.trunk_is_on_card)
        card_count = card_take_dense(pager, pager->cards, first, count, token_count);
    for (uint32_t i = 0; i < card_count; i++)
        card_want(pager, pager->cards, first + i);
    for (uint32_t i = card_count; i < count; i++)
        tier_want(pager->ram, first + i);
    return pager->setup.trunk_is_on_card ? card_count : count;
}

static bool holds(struct tier *tier, page_id page)
{
    const struct slot *slot = slots_find(tier_slots(tier), page);
    return slot && slot->state == SLOT_READY && !slot->is_guest;
}

enum residence pager_residence(struct pager *pager, uint32_t layer, uint32_t expert)
{
    page_id page = expert_page(pager->setup.table, layer, expert);
    const struct card *card = card_of_layer(pager, layer);
    if (card && holds(card->tier, page))
        return RESIDENCE_CARD;
    return holds(pager->ram, page) ? RESIDENCE_RAM : RESIDENCE_DRIVE;
}

/* Returns the expert's bytes if it is a miss. */
static uint64_t count_lookup(struct pager *pager, uint32_t layer, uint32_t expert)
{
    page_id page = expert_page(pager->setup.table, layer, expert);
    const struct slot *slot = slots_find(tier_slots(pager->ram), page);
    bool is_hit = pager_holds_expert(pager, layer, expert);
    pager->stats.expert_hits += is_hit;
    pager->stats.expert_misses += !is_hit;
    pager->stats.guessed_count += slot && slot->is_guest;
    return is_hit ? 0 : page_bytes(&pager->setup.table->pages[page]);
}

static void want_on_cpu(struct pager *pager, page_id expert)
{
    pager->stats.cpu_expert_bytes += page_bytes(&pager->setup.table->pages[expert]);
    tier_want(pager->ram, expert);
}

/* RAM's policy has just made room for the card's experts too. */
static void forget_what_is_on_card(struct pager *pager, struct card *card, uint32_t layer)
{
    for (uint32_t expert = 0; expert < pager->setup.table->sizes.expert_count; expert++) {
        page_id page = expert_page(pager->setup.table, layer, expert);
        if (pager->processors[expert] != card->processor || !slots_find(tier_slots(card->tier), page))
            continue;
        if (!slots_find(tier_slots(pager->ram), page) || card_spares_ram(pager, layer, page))
            slots_forget(tier_slots(pager->ram), page);
    }
}

uint64_t pager_request_experts(struct pager *pager, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    const struct page_sizes *sizes = &pager->setup.table->sizes;
    bool *chosen = memset(pager->flags, 0, sizes->expert_count * sizeof *chosen);
    for (size_t i = 0; i < (size_t)token_count * sizes->top_k; i++)
        chosen[choices[i]] = !expert_is_foreign(pager->setup.table, layer, choices[i]);

    tier_dismiss_guests(pager->ram, layer, chosen);
    uint64_t missed_bytes = 0, misses_before = pager->stats.expert_misses;
    for (uint32_t expert = 0; expert < sizes->expert_count; expert++)
        missed_bytes += chosen[expert] ? count_lookup(pager, layer, expert) : 0;

    struct card *card = card_of_layer(pager, layer);
    for (uint32_t expert = 0; expert < sizes->expert_count; expert++)
        pager->processors[expert] = expert_is_foreign(pager->setup.table, layer, expert) ? ELSEWHERE : ON_CPU;
    if (card)
        card_take_experts(pager, card, layer, choices, token_count);
    for (uint32_t expert = 0; expert < sizes->expert_count; expert++)
        if (chosen[expert] && pager->processors[expert] == ON_CPU)
            want_on_cpu(pager, expert_page(pager->setup.table, layer, expert));
    /* Only now, so that a hit which the policy drops is used before it goes. */
    slots_route(tier_slots(pager->ram), layer, choices, token_count);
    tier_start(pager->ram);
    if (card) {
        tier_start(card->tier);
        forget_what_is_on_card(pager, card, layer);
    }
    prefetcher_score(pager->prefetcher, layer, chosen, (uint32_t)(pager->stats.expert_misses - misses_before));
    return missed_bytes;
}

unsigned pager_processor_of(const struct pager *pager, uint32_t expert)
{
    return pager->processors[expert];
}

/* RAM goes first, so that what has landed there is sent on at once. */
static status advance(struct pager *pager, const struct tier *awaited, struct error *error)
{
    TRY(tier_advance(pager->ram, awaited == pager->ram, error));
    for (struct card *card = pager->cards; card < cards_end(pager); card++)
        TRY(tier_advance(card->tier, awaited == card->tier, error));
    if (pager->setup.card_count > 0)
        tier_start(pager->ram); /* on what they have borrowed, with what they gave back */
    return OK;
}

static void hand_out(struct tier *tier, unsigned processor, uint32_t limit, struct pieces *pieces)
{
    uint32_t count = tier_hand_out(tier, pieces->items + pieces->count, MIN(limit, PIECE_LIMIT - pieces->count));
    while (count-- > 0)
        pieces->items[pieces->count++].processor = processor;
}

status pager_next(struct pager *pager, struct pieces *pieces, struct error *error)
{
    pieces->count = 0;
    for (struct tier *awaited = NULL;;) {
        if (advance(pager, awaited, error) != OK) {
            pager_abandon(pager);
            return FAILED;
        }
        bool cards_are_open = false;
        awaited = pager->ram;
        for (struct card *card = pager->cards; card < cards_end(pager); card++) {
            hand_out(card->tier, card->processor, PIECE_LIMIT, pieces);
            cards_are_open |= tier_is_open(card->tier);
            if (bus_feed_is_busy(card->bus)) /* a copy ends soon, and may give back a slot that RAM waits for */
                awaited = card->tier;
        }
        hand_out(pager->ram, ON_CPU, cards_are_open ? BESIDE_BUS_PIECE_LIMIT : PIECE_LIMIT, pieces);
        if (pieces->count > 0 || !(cards_are_open || tier_is_open(pager->ram)))
            return OK;
    }
}

void pager_abandon(struct pager *pager)
{
    for (struct card *card = pager->cards; card < cards_end(pager); card++)
        tier_abandon(card->tier);
    tier_abandon(pager->ram);
    pager->may_have_room = true;
}

status pager_check_stall(struct pager *pager, struct error *error)
{
    return slots_stranded_count(tier_slots(pager->ram)) > 0 ? reader_explain_stall(pager->reader, error) : OK;
}

bool pager_peek(struct pager *pager, page_id page, struct piece *piece)
{
    if (!tier_peek(pager->home, page, piece))
        return false;
    piece->processor = pager->setup.trunk_is_on_card ? pager->cards->processor : ON_CPU;
    return true;
}

status pager_visit(struct pager *pager, const struct extent *extents, uint32_t count,
                   void (*visit)(void *context, uint32_t index, const void *bytes), void *context, struct error *error)
{
    page_id loose = first_loose_page(pager->setup.table);
    for (uint32_t first = 0; first < count; first += LOOSE_PAGE_COUNT) {
        for (uint32_t i = 0; i < MIN(count - first, LOOSE_PAGE_COUNT); i++) {
            pager->setup.table->pages[loose + i] = (struct page){{extents[first + i]}, 1, 1, false};
            tier_want(pager->ram, loose + i);
        }
        struct pieces pieces;
        do {
            TRY(pager_next(pager, &pieces, error));
            for (uint32_t i = 0; i < pieces.count; i++)
                visit(context, first + pieces.items[i].page - loose, pieces.items[i].extents[0]);
        } while (pieces.count > 0);
    }
    return OK;
}
