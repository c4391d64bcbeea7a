/* Hands out weights, reading those that no tier holds. Call from the team's leader.
 *
 * Ask for pages, then call pager_next() until it yields nothing; there is one request at a time. With a card, pieces
 * point into its memory. Nothing here allocates after pager_create(). */
#pragma once

#include "cache/device_memory.h"
#include "cache/pages.h"
#include "io/drive.h"

/* All of this outlives the pager. */
struct pager_setup {
    struct page_table *table;
    const struct weight_file *files;
    struct drive *drive;
    const struct tier_plan *ram;
    const struct tier_plan *vram; /* NULL without a card, and `device` with it */
    const struct device_memory *device;
};

struct pager_stats {
    uint64_t read_bytes;
    uint64_t expert_hits, expert_misses; /* a hit is in any tier */
};

struct pager;

status pager_create(const struct pager_setup *setup, struct pager **result, struct error *error);
void pager_destroy(struct pager *pager);

/* Reads the pinned pages. `on_progress` gets the bytes done, and may cancel by returning false. */
status pager_load(struct pager *pager, bool (*on_progress)(void *context, uint64_t done, uint64_t total), void *context,
                  struct error *error);

/* Adds a run of dense pages to the request. */
void pager_request_dense(struct pager *pager, page_id first, uint32_t count);

/* Adds the experts that `token_count` tokens chose, top_k each, and starts the reads that they need. Returns
 * the bytes of those that no tier holds. */
uint64_t pager_request_experts(struct pager *pager, uint32_t layer, const uint32_t *choices, uint32_t token_count);

enum { PIECE_LIMIT = 64 };

struct pieces {
    struct piece items[PIECE_LIMIT];
    uint32_t count;
};

/* Waits for pieces that can be computed on, and sets the count to 0 once all were handed out. A page's late piece
 * never comes before its early one. The pieces stay put until the next call. A failure ends the request, and leaves the
 * pager fit for another. */
status pager_next(struct pager *pager, struct pieces *pieces, struct error *error);

/* Reads small extents that are not pages, outside any request, and shows each to `visit` in host memory. */
status pager_visit(struct pager *pager, const struct extent *extents, uint32_t count,
                   void (*visit)(void *context, uint32_t index, const void *bytes), void *context, struct error *error);

/* Lends memory of the fastest tier to the context, outside any request. See slots_lend(). */
void *pager_lend(struct pager *pager, uint64_t bytes);
void pager_reclaim(struct pager *pager);

bool pager_holds_expert(struct pager *pager, uint32_t layer, uint32_t expert);
struct pager_stats pager_stats(struct pager *pager);
