/* One tier's memory, cut into slots as its plan says, and which page each holds. It moves no data, so the memory may be
 * a card's. Only the leader calls it.
 *
 *     | pinned dense pages | staging | a cache for each size of expert | spare |
 *
 * Each part is a run of slots without gaps. The context borrows from the spare room and then from the caches' ends. */
#pragma once

#include "cache/pages.h"

enum slot_state { SLOT_FREE, SLOT_FILLING, SLOT_READY };

struct slot {
    uint8_t *data;
    page_id page;
    enum slot_state state;
    uint32_t version;                     /* counts the pages that it has held */
    bool in_use;                          /* by the current request */
    uint8_t missing_extents[STAGE_COUNT]; /* while it fills */
    uint8_t offered_stages;               /* while in use */
    struct pool *pool;                    /* NULL for a pinned page's own slot */
    struct slot *next_free;
};

struct slots;

/* `memory` has the plan's total_bytes. The table and the plan outlive the slots. */
status slots_create(const struct page_table *table, const struct tier_plan *plan, uint8_t *memory,
                    struct slots **result, struct error *error);
void slots_destroy(struct slots *slots);

/* The slot that holds the page or is being filled with it, or NULL. */
struct slot *slots_find(const struct slots *slots, page_id page);

/* Gives a page that has no slot a free one, now FILLING: in the cache if the policy keeps it, else in staging. */
struct slot *slots_take(struct slots *slots, page_id page);

void slots_free(struct slots *slots, struct slot *slot);

/* Ends a slot's use. Its page stays if it is dense or the policy keeps it. */
void slots_release(struct slots *slots, struct slot *slot);

/* Tells the policy of a layer's routing, and frees what it drops. A slot in use is freed on release. */
void slots_route(struct slots *slots, uint32_t layer, const uint32_t *choices, uint32_t token_count);

/* The staging slots of dense pages. */
struct slot *slots_dense_staging(struct slots *slots, uint32_t *count);

/* All slots, as an array. */
struct slot *slots_all(struct slots *slots, uint32_t *count);

/* Takes `bytes`, a multiple of 256, from the spare room or else the fullest cache; NULL if none has that much. No
 * request may be under way. */
void *slots_lend(struct slots *slots, uint64_t bytes);

/* Gives the caches back all that was lent. */
void slots_reclaim(struct slots *slots);
