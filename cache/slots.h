/* One tier's memory, cut into slots as its plan says, and which page each holds. It moves no data, so the memory may be
 * a card's. Only the leader calls it.
 *
 *     | pinned dense pages | staging | a cache for each size of expert | spare |
 *
 * Each part is a run of slots without gaps. A cache has a few more slots than its policy fills, for guests: experts
 * that are read on a guess. Loans come from the spare room and then from the caches' ends.
 *
 * A card gets only some of the experts that its policy would keep, as the CPU computes the others. So there an expert
 * that the policy drops is merely stale: it goes on serving until its slot is needed. */
#pragma once

#include "cache/pages.h"

enum slot_state {
    SLOT_FREE,
    SLOT_FILLING,
    SLOT_READY,
    SLOT_DRAINING, /* it has lost its page, but a read may still write to it */
};

struct slot {
    uint8_t *data;
    page_id page;
    enum slot_state state;
    bool in_use;                          /* by the current request */
    bool is_guest;                        /* until it is wanted */
    bool is_stranded;                     /* it drains, but its drive may never answer */
    uint8_t missing_extents[STAGE_COUNT]; /* while it fills */
    uint8_t offered_stages;               /* while in use */
    bool is_listed_stale;                 /* though it may have been kept again, or replaced, since */
    uint32_t use_count;                   /* by requests, since it got its page */
    struct pool *pool;                    /* NULL for a pinned page's own slot */
    struct slot *next_free, *next_stale;
};

/* What the caches keep. */
struct keeping {
    const char *policy; /* see eviction_create() */
    double share;       /* of the experts, in RAM, within what the plan has room for */
    double pin_share;
    const float *prior; /* [layer][expert], or NULL */
    double idle_vram;   /* the share of the cards' caches to leave empty */
    double share_below; /* for a card: its policy also stands for so many further experts, which lie in RAM */
};

struct slots_setup {
    const struct page_table *table; /* it and the plan outlive the slots */
    const struct tier_plan *plan;
    uint8_t *memory; /* the plan's total_bytes */
    /* Must free or orphan a slot that is not in use, whose page the policy has dropped. */
    void (*evict)(void *context, struct slot *slot);
    void *context;
};

struct slots;

status slots_create(const struct slots_setup *setup, const struct keeping *keeping, struct slots **result,
                    struct error *error);
void slots_destroy(struct slots *slots);

/* Empties the caches, and starts their policies afresh. No slot may be in use, filling or draining. */
status slots_restart(struct slots *slots, const struct keeping *keeping, struct error *error);

/* The slot that holds the page or is being filled with it, or NULL. */
struct slot *slots_find(const struct slots *slots, page_id page);

/* Gives a page that has no slot a free one, now FILLING: in the cache if the policy keeps it, else in staging. */
struct slot *slots_take(struct slots *slots, page_id page);

/* The same for a wanted expert that got none, and might wait for ever as slots are stranded: in either place. */
struct slot *slots_take_stand_in(struct slots *slots, page_id page);

/* The same for a guest, in the cache whatever the policy says. */
struct slot *slots_take_guest(struct slots *slots, page_id page);

/* Whether the policy keeps the expert, or agrees to as it has room. A card adopts only right after a start, and no more
 * than it has slots for. */
bool slots_adopt(struct slots *slots, page_id page);

/* Whether an expert has a slot in the cache, and not in staging; and whether one that has none would get one now. */
bool slots_cache(const struct slots *slots, page_id page);
bool slots_would_cache(struct slots *slots, page_id page);

/* Has the policy drop the expert. A slot in use is freed on release. */
void slots_forget(struct slots *slots, page_id page);

/* Starts a slot's use. */
void slots_hold(struct slot *slot);

/* Ends it. The page stays if it is dense or the policy keeps it. */
void slots_release(struct slots *slots, struct slot *slot);

/* Takes the page from a filling slot, which is DRAINING until it is freed. */
void slots_orphan(struct slots *slots, struct slot *slot);
void slots_free(struct slots *slots, struct slot *slot);

/* The same for one that may drain for ever, or does already. No loan covers it. */
void slots_strand(struct slots *slots, struct slot *slot);
uint32_t slots_stranded_count(const struct slots *slots);

/* Tells the policy of a layer's routing, and evicts what it drops. A slot in use is freed on release. */
void slots_route(struct slots *slots, uint32_t layer, const uint32_t *choices, uint32_t token_count);

/* Has each cache leave room for so many guests, or for those of the plan if that is more, within three
 * quarters of its slots. */
void slots_host_guests(struct slots *slots, uint32_t guest_count);

/* The staging slots of dense pages. */
struct slot *slots_dense_staging(struct slots *slots, uint32_t *count);

/* All slots, as an array. */
struct slot *slots_all(struct slots *slots, uint32_t *count);

/* Memory that is lent. The borrower owns this record, zeroed at first, and keeps it as long as the slots. */
struct loan {
    uint8_t *data;
    uint64_t bytes;
    struct lender *lender;
    struct loan *below;
    bool is_repaid;
};

/* The most that one loan can have. */
uint64_t slots_lendable_bytes(const struct slots *slots);

/* Whether a loan of `bytes` would leave the caches as they are. */
bool slots_can_spare(const struct slots *slots, uint64_t bytes);

/* Takes `bytes`, a multiple of 256, from the spare room or else the fullest cache, in which no slot may be in use,
 * filling or draining, unless it is stranded. */
bool slots_lend(struct slots *slots, struct loan *loan, uint64_t bytes);

/* The same, but never from the spare room, which the system has not been asked for yet. */
bool slots_give(struct slots *slots, struct loan *loan, uint64_t bytes);

/* The loan and the one made before it change places, in memory too. What both held is lost. */
void slots_swap_with_below(struct loan *loan);

/* The memory returns to its cache once all that was lent from there later has. Until then the record can only be lent
 * again for the same size. */
void slots_repay(struct slots *slots, struct loan *loan);

/* Moves a loan past the repaid ones just before it, if they are larger, so that those can return. The caller copies
 * its contents to the new `data` at once. */
bool slots_sink(struct slots *slots, struct loan *loan);

/* One loan at a time may come from the other end, where no later loan can keep it from returning. `bytes` is at most
 * slots_lendable_bytes(); the rest is as for slots_lend(). NULL if a stranded slot is in the way. */
uint8_t *slots_lend_front(struct slots *slots, uint64_t bytes);
void slots_repay_front(struct slots *slots);

/* The room that the caches have for experts now, and what fills it. */
struct cache_usage {
    uint64_t room_bytes, held_bytes;
};

struct cache_usage slots_usage(const struct slots *slots);
