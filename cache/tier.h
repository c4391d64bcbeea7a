/* One tier of the cache: it gathers wanted pages into slots and hands out each piece as it lands. RAM and VRAM are both
 * this; they differ in their feed. Only the leader calls it. */
#pragma once

#include "cache/dispatch.h"
#include "cache/slots.h"

struct tier;
struct feed;

/* What fills a tier's slots: the drives, or the tier below. */
struct feed_ops {
    /* Called once, with all of the tier's slots. False if memory is short. */
    bool (*attach)(struct feed *feed, struct slot *all, uint32_t count);
    void (*fill)(struct feed *feed, struct slot *const *slots, uint32_t count, enum urgency urgency);
    /* These two are for slots that were filled without demand. The second says whether the slot can be freed at once;
     * if not, collect() calls tier_drained() later. */
    void (*hurry)(struct feed *feed, struct slot *slot, enum urgency urgency);
    bool (*cancel)(struct feed *feed, struct slot *slot);
    /* Sets going what the three above asked for. */
    void (*commit)(struct feed *feed);
    /* Reports what has ended; with `wait`, at least one thing. In RAM, it fails only for a slot in use, or if
     * all that could be waited for is stranded. */
    status (*collect)(struct feed *feed, bool wait, struct error *error);
    /* Returns once nothing writes to any slot but those that it has stranded, without reporting what lands meanwhile.
     */
    void (*abandon)(struct feed *feed);
    void (*destroy)(struct feed *feed);
    /* Whether the page may be given a slot now. NULL says that any may. */
    bool (*admits)(struct feed *feed, page_id page, bool as_guest);
};

struct feed {
    const struct feed_ops *ops;
    struct tier *tier; /* set by tier_create() */
    /* Whether an extent lies as far into its room as it does into a block of its file, and not at the start. */
    bool keeps_block_offset;
    uint64_t wasted_bytes; /* read for guests that were not wanted */
};

struct tier_setup {
    const struct page_table *table;
    const struct tier_plan *plan;
    const struct keeping *keeping;
    uint8_t *memory;
    struct feed *feed;      /* the tier takes it over, even on failure */
    const bool *read_ahead; /* the dense pages that every pass reads again; may be NULL */
};

status tier_create(const struct tier_setup *setup, struct tier **result, struct error *error);
void tier_destroy(struct tier *tier);

struct slots *tier_slots(struct tier *tier);
uint64_t tier_wasted_bytes(const struct tier *tier);

/* Adds a page that is not wanted already. If it is here, it stays until it has been handed out. */
void tier_want(struct tier *tier, page_id page);

/* The same for a faster tier to copy from. The page is not handed out: its slot stays in use until it is given back. */
void tier_borrow(struct tier *tier, page_id page);
void tier_give_back(struct tier *tier, struct slot *slot);

/* Whether a wanted page has yet to be handed out whole. */
bool tier_is_open(const struct tier *tier);

/* Has a layer's experts read as guests, in that order, as slots come free. It replaces the layer's last such
 * list, and comes after those of other layers. */
void tier_expect(struct tier *tier, uint32_t layer, const uint32_t *experts, uint32_t count, enum urgency urgency);

/* Expects no more, and drops all guests but those that `chosen` flags in this layer and those of later layers. Without
 * `chosen` it drops all. */
void tier_dismiss_guests(struct tier *tier, uint32_t layer, const bool *chosen);

/* Has an expert read into the cache in idle time, if it is absent and the policy has room for it. */
void tier_stock(struct tier *tier, page_id page);

/* Starts filling as many slots as are free. */
void tier_start(struct tier *tier);

/* Releases the pages that were handed out whole, notes what has landed, and starts what it can. With `wait`, something
 * must be on its way. After a failure, abandon the tier. */
status tier_advance(struct tier *tier, bool wait, struct error *error);

/* Yields up to `capacity` pieces that have landed, a page's early piece never after its late one. */
uint32_t tier_hand_out(struct tier *tier, struct piece *pieces, uint32_t capacity);

struct piece tier_piece(const struct tier *tier, const struct slot *slot, enum stage stage);

/* Notes what has landed, outside any request. Returns how many slots are still filling, and not stranded. */
uint32_t tier_collect(struct tier *tier);

/* A pinned page that is ready, outside any request or beside one. */
bool tier_peek(struct tier *tier, page_id page, struct piece *piece);

/* Forgets all that is wanted or expected, and frees every slot that is neither whole nor stranded. */
void tier_abandon(struct tier *tier);

/* For the feed: one extent of that stage is in the slot; nothing writes to a draining slot any more; a slot that is not
 * in use could not be filled. */
void tier_land(struct tier *tier, struct slot *slot, enum stage stage);
void tier_drained(struct tier *tier, struct slot *slot);
void tier_discard(struct tier *tier, struct slot *slot);
