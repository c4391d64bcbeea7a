/* What the pager's files share: pager.c makes it and serves requests, foresight.c uses idle drive time, and lending.c
 * lends and gives away memory. */
#pragma once

#include "cache/pager.h"
#include "cache/reader.h"
#include "cache/tier.h"
#include "policy/pressure.h"
#include "policy/stocking.h"

enum { GIFT_LIMIT = 64 };

struct pager {
    struct pager_setup setup;
    struct arena *arena;
    struct reader *reader;
    struct tier *ram, *vram, *top;
    bool *flags; /* scratch, for each dense page or each expert of a layer */
    struct pager_stats stats;

    struct prefetcher *prefetcher;
    struct stock_item *ranking; /* every expert, hottest first */
    bool has_passed;            /* a pass has ended */
    bool may_have_room;         /* the cache has grown or lost reads since it was last stocked */

    struct pressure pressure;
    struct loan gifts[GIFT_LIMIT];
    uint32_t gift_count;
};

status foresight_create(struct pager *pager, struct error *error);
void foresight_rank(struct pager *pager);
void foresight_destroy(struct pager *pager);

/* Queues reads for whatever room the RAM cache has. */
void foresight_stock(struct pager *pager);

/* Ends all reads that nobody waits for, so that slots can change hands. */
void foresight_suspend(struct pager *pager);
