/* One tier of the cache: it gathers wanted pages into slots and hands out each piece as it lands. RAM and VRAM are both
 * this; they differ in their feed. Only the leader calls it. */
#pragma once

#include "cache/slots.h"

struct tier;
struct feed;

/* What fills a tier's slots: the drives, or the tier below. */
struct feed_ops {
    /* How many more pages it can start on. */
    uint32_t (*room)(struct feed *feed);
    void (*fill)(struct feed *feed, struct slot *const *slots, uint32_t count);
    /* Calls tier_land() for what has landed; with `wait`, for at least one extent. */
    status (*collect)(struct feed *feed, bool wait, struct error *error);
    /* Returns once nothing writes to any slot, without reporting what lands meanwhile. */
    void (*abandon)(struct feed *feed);
    void (*destroy)(struct feed *feed);
};

struct feed {
    const struct feed_ops *ops;
    struct tier *tier; /* set by tier_create() */
    /* Whether an extent lies as far into its room as it does into a block of its file, and not at the start. */
    bool keeps_block_offset;
};

struct tier_setup {
    const struct page_table *table;
    const struct tier_plan *plan;
    uint8_t *memory;
    struct feed *feed;      /* the tier takes it over, even on failure */
    const bool *read_ahead; /* the dense pages that every pass reads again; may be NULL */
};

status tier_create(const struct tier_setup *setup, struct tier **result, struct error *error);
void tier_destroy(struct tier *tier);

struct slots *tier_slots(struct tier *tier);

/* Adds a page that is not wanted already. If it is here, it stays until it has been handed out. */
void tier_want(struct tier *tier, page_id page);

/* Starts filling as many slots as are free. */
void tier_start(struct tier *tier);

/* Releases the pages that were handed out whole, then yields up to `capacity` pieces, a page's early piece never after
 * its late one. With `wait`, none means that all were handed out. A failure abandons the request. */
status tier_next(struct tier *tier, bool wait, struct piece *pieces, uint32_t capacity, uint32_t *count,
                 struct error *error);

void tier_release(struct tier *tier);

/* Forgets all that is wanted, and frees every slot that is not whole. */
void tier_abandon(struct tier *tier);

/* For the feed: one extent of that stage is in the slot. */
void tier_land(struct tier *tier, struct slot *slot, enum stage stage);
