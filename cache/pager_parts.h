/* What the pager's files share: pager.c makes and loads it, requests.c hands out pages, cards.c decides which go to a
 * card, resident.c serves layers that a card has whole, foresight.c uses idle drive time, and lending.c lends and gives
 * away memory. */
#pragma once

#include "cache/pager.h"
#include "cache/reader.h"
#include "cache/tier.h"
#include "policy/pressure.h"
#include "policy/stocking.h"

enum { GIFT_LIMIT = 64 };

struct card {
    struct tier *tier;
    struct feed *bus; /* the tier's */
    const struct tier_plan *plan;
    struct splitter splitter;
    unsigned processor;
};

struct pager {
    struct pager_setup setup;
    struct arena *arena;
    struct reader *reader;
    struct tier *ram, *home;
    struct card cards[CARD_LIMIT];
    uint8_t *processors; /* for each expert of the layer that was requested last */

    /* Scratch, for each dense page or each expert of a layer. */
    bool *flags;
    struct chore *chores;
    uint32_t *experts;

    struct pager_stats stats;

    struct prefetcher *prefetcher;
    struct stock_item *ranking; /* every expert, hottest first */
    uint32_t batch_rows;        /* of the latest pass */
    bool has_passed;            /* a pass has ended */
    bool may_have_room;         /* the cache has grown or lost reads since it was last stocked */

    struct pressure pressure;
    struct loan gifts[GIFT_LIMIT];
    uint32_t gift_count;
};

static inline size_t total_expert_count(const struct pager *pager)
{
    return (size_t)pager->setup.table->sizes.layer_count * pager->setup.table->sizes.expert_count;
}

struct load_progress {
    bool (*report)(void *context, uint64_t done, uint64_t total); /* may be NULL */
    void *context;
    uint64_t done_bytes, total_bytes;
};

/* Sees a request through, only for its pages to be in place. */
status load_what_is_wanted(struct pager *pager, struct load_progress *progress, struct error *error);

static inline struct card *cards_end(struct pager *pager)
{
    return pager->cards + pager->setup.card_count;
}

struct keeping cards_keeping(const struct pager *pager);
status cards_create(struct pager *pager, struct error *error);
status cards_stock(struct pager *pager, struct load_progress *progress, struct error *error);

/* Outside a request: drops their guests, and waits until no copy is under way. */
void cards_settle(struct pager *pager);

/* NULL if none serves that layer's experts. */
struct card *card_of_layer(struct pager *pager, uint32_t layer);

/* Whether RAM should do without an expert because a card has it. */
bool card_spares_ram(struct pager *pager, uint32_t layer, page_id page);

void card_want(struct pager *pager, struct card *card, page_id page);

/* How many of a matrix's pages the card should compute on; as for pager_request_dense(). */
uint32_t card_take_dense(struct pager *pager, struct card *card, page_id first, uint32_t count, uint32_t token_count);

/* Wants the card's share of the experts that `flags` has as chosen, and notes it in `processors`. */
void card_take_experts(struct pager *pager, struct card *card, uint32_t layer, const uint32_t *choices,
                       uint32_t token_count);

/* Has the guessed experts sent to the card once its request is over, while it computes on other things. */
void card_expect(struct pager *pager, struct card *card, struct guess guess, const uint32_t *guesses);

status foresight_create(struct pager *pager, struct error *error);
void foresight_rank(struct pager *pager);
void foresight_destroy(struct pager *pager);

/* Queues reads for whatever room the RAM cache has. */
void foresight_stock(struct pager *pager);

/* Ends all reads that nobody waits for, so that slots can change hands. */
void foresight_suspend(struct pager *pager);
