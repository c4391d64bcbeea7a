/* Hands out weights, reading those that no tier holds. Call from the team's leader.
 *
 * Ask for pages, then call pager_next() until it yields nothing; there is one request at a time. With cards, the
 * pager also decides which processor computes on each page. Only pager_create() and pager_restart() allocate. */
#pragma once

#include "cache/device_memory.h"
#include "cache/dispatch.h"
#include "cache/slots.h"
#include "policy/prefetch.h"
#include "policy/pressure.h"
#include "policy/split.h"

struct card_setup {
    const struct tier_plan *plan;
    struct device_memory device;
    struct split_rates rates;
};

/* All that this points to outlives the pager. */
struct pager_setup {
    struct page_table *table;
    struct storage *storage;
    const struct tier_plan *ram;
    struct card_setup cards[CARD_LIMIT];
    unsigned card_count;
    bool trunk_is_on_card; /* the first, which is then home to the activations and the context; else the CPU is */
    struct keeping keeping;
    struct numa_choice numa;
};

struct pager_stats {
    uint64_t read_bytes, wasted_bytes;
    uint64_t expert_hits, expert_misses; /* a hit is in any tier; what was read on a guess is a miss */
    uint64_t guessed_count;              /* the misses that a guess had started */
    uint64_t sent_bytes;                 /* to cards */
    uint64_t cpu_expert_bytes;           /* of the experts that came on the CPU, once for each request */
};

struct pager;

status pager_create(const struct pager_setup *setup, struct pager **result, struct error *error);
void pager_destroy(struct pager *pager);

/* Reads the pinned pages, fills the cards' caches, and has idle drive time fill RAM's, hottest first. `on_progress`
 * gets the bytes done, and may cancel by returning false. */
status pager_load(struct pager *pager, bool (*on_progress)(void *context, uint64_t done, uint64_t total), void *context,
                  struct error *error);

/* Empties the expert caches, and goes on as if they had been created this way. */
status pager_restart(struct pager *pager, const struct keeping *keeping, struct error *error);

/* Requests belong between these two. The first pass has the drives to itself, and a large batch borrows slots from the
 * cache to read ahead into. */
void pager_begin_pass(struct pager *pager, uint32_t token_count);
void pager_end_pass(struct pager *pager);

/* The `token_count` of the latest pass. */
uint32_t pager_batch_rows(const struct pager *pager);

/* For a caller with nothing to do, between passes: notes what has landed, and stocks any room that the cache has
 * gained. Returns about how many bytes are still on their way. */
uint64_t pager_idle(struct pager *pager);

/* Adds a dense matrix's pages to the request. Returns how many, from the first, will come at home; the others come on
 * the CPU. A `token_count` of 0 brings them all home. */
uint32_t pager_request_dense(struct pager *pager, page_id first, uint32_t count, uint32_t token_count);

/* Adds the experts that `token_count` tokens chose, top_k each, and starts the reads that they need. Returns the bytes
 * of the misses. */
uint64_t pager_request_experts(struct pager *pager, uint32_t layer, const uint32_t *choices, uint32_t token_count);

/* Where one of those will come; ELSEWHERE if it is foreign. */
unsigned pager_processor_of(const struct pager *pager, uint32_t expert);

/* Whether the home is a card that has every expert of a layer. Operations on them may then be queued without a request,
 * until the pager is next called for anything else. */
bool pager_holds_layer(struct pager *pager, uint32_t layer);

/* For such a layer: gives its first expert, and how many bytes after that one each lies. Returns whether `offsets` had
 * anything else. */
bool pager_locate_layer(struct pager *pager, uint32_t layer, struct piece *first, int64_t *offsets);

/* Counts the choices that were computed on that way, and tells the policies. Call it later, outside any request. */
void pager_note_experts(struct pager *pager, uint32_t layer, const uint32_t *choices, uint32_t token_count);

/* Whether it would pay to guess at a layer's choices with a router of that size. */
bool pager_wants_guess(struct pager *pager, struct guess guess, uint64_t router_bytes);

/* Reads what is absent of those guesses while the drives are idle, unless guesses have been too often wrong. Guess at
 * the nearer layer first. */
void pager_guess(struct pager *pager, struct guess guess, const uint32_t *guesses);

enum { PIECE_LIMIT = 64 };

struct pieces {
    struct piece items[PIECE_LIMIT];
    uint32_t count;
};

/* How many pieces in a row, from that one on, are on its processor. */
static inline uint32_t pieces_alike(const struct pieces *pieces, uint32_t first)
{
    uint32_t end = first + 1;
    while (end < pieces->count && pieces->items[end].processor == pieces->items[first].processor)
        end++;
    return end - first;
}

/* Waits for pieces that can be computed on, and sets the count to 0 once all were handed out. A page's late piece
 * never comes before its early one, and the cards' pieces come before the CPU's. The pieces stay put until the next
 * call. A failure ends the request, and leaves the pager fit for another. */
status pager_next(struct pager *pager, struct pieces *pieces, struct error *error);

/* Ends the request early. */
void pager_abandon(struct pager *pager);

/* Fails, naming the drive, while reads that have timed out hold on to slots. Ask it when a loan is refused. */
status pager_check_stall(struct pager *pager, struct error *error);

/* A dense page without a request, if it is pinned at home. */
bool pager_peek(struct pager *pager, page_id page, struct piece *piece);

/* Reads small extents that are not pages, outside any request, and shows each to `visit` in host memory. */
status pager_visit(struct pager *pager, const struct extent *extents, uint32_t count,
                   void (*visit)(void *context, uint32_t index, const void *bytes), void *context, struct error *error);

/* Lends memory at home, outside any request. See slots_lend() and slots_lend_front(). */
bool pager_lend(struct pager *pager, struct loan *loan, uint64_t bytes);
void pager_repay(struct pager *pager, struct loan *loan);
bool pager_sink(struct pager *pager, struct loan *loan);
uint64_t pager_lendable_bytes(struct pager *pager);
uint8_t *pager_lend_front(struct pager *pager, uint64_t bytes);
void pager_repay_front(struct pager *pager);
void pager_usage(struct pager *pager, struct cache_usage *ram, struct cache_usage *vram);

/* Gives cache memory back to a system that is short of it, or takes it again, and logs that. Call between passes, about
 * once a second. It fills in the reading's last two fields itself. `margin_bytes` is what the plan left to the system.
 */
void pager_be_neighbourly(struct pager *pager, struct pressure_reading reading, uint64_t margin_bytes);

/* The fastest tier that has an expert whole. */
enum residence { RESIDENCE_DRIVE, RESIDENCE_RAM, RESIDENCE_CARD };
enum residence pager_residence(struct pager *pager, uint32_t layer, uint32_t expert);

static inline bool pager_holds_expert(struct pager *pager, uint32_t layer, uint32_t expert)
{
    return pager_residence(pager, layer, expert) != RESIDENCE_DRIVE;
}

struct pager_stats pager_stats(struct pager *pager);

/* For reader_prefer(), reader_watch() and reader_drive_stats(). */
struct reader *pager_reader(struct pager *pager);
