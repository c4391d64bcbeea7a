/* The page table. Every weight that is computed on is a page: a few file extents that share a slot.
 *
 * Pages are numbered by kind: dense ones in the order in which a token uses them, then experts by layer, then loose
 * pages, which the pager aims at whatever small extent is needed once. */
#pragma once

#include "io/weight_file.h"
#include "policy/tier_plan.h"

typedef uint32_t page_id;

/* The most extents are those of an expert's three matrices, each with its scales. */
enum { PAGE_EXTENT_LIMIT = 6, LOOSE_PAGE_COUNT = 64 };

struct extent {
    uint64_t offset;
    uint32_t bytes, file;
};

/* A page can be computed on in two pieces: the early extents, such as gate and up, and then the late ones. */
enum stage { STAGE_EARLY, STAGE_LATE, STAGE_COUNT };

struct page {
    struct extent extents[PAGE_EXTENT_LIMIT];
    uint8_t extent_count, early_count;
    bool continues_matrix; /* of the dense page before it */
};

/* Processors are numbered: the CPU, then the cards. A foreign expert is computed on none of them. */
enum { ON_CPU, CARD_LIMIT = 8, PROCESSOR_LIMIT = 1 + CARD_LIMIT, ELSEWHERE = PROCESSOR_LIMIT };

static inline unsigned card_processor(unsigned card)
{
    return 1 + card;
}

/* Part of a page, in the memory of the processor that is to compute on it. */
struct piece {
    page_id page;
    enum stage stage;
    unsigned processor;
    const uint8_t *extents[PAGE_EXTENT_LIMIT]; /* those of this stage and earlier ones may be read */
};

struct page_table {
    struct page *pages;
    uint32_t page_count;
    struct page_sizes sizes;
    const bool *foreign; /* [layer][expert]: another machine serves it, so it is never read here; NULL if none is */
};

/* Makes a table of empty pages with the counts in `counts`. Fill them, then call page_table_measure(). */
status page_table_create(struct page_table *table, const struct page_sizes *counts, struct error *error);
void page_table_free(struct page_table *table);

/* Completes `sizes`. Loose extents will have up to `loose_extent_bytes`. */
void page_table_measure(struct page_table *table, uint64_t loose_extent_bytes);

static inline page_id expert_page(const struct page_table *table, uint32_t layer, uint32_t expert)
{
    return table->sizes.dense_count + layer * table->sizes.expert_count + expert;
}

static inline bool expert_is_foreign(const struct page_table *table, uint32_t layer, uint32_t expert)
{
    return table->foreign && table->foreign[(size_t)layer * table->sizes.expert_count + expert];
}

static inline page_id first_loose_page(const struct page_table *table)
{
    return table->page_count - LOOSE_PAGE_COUNT;
}

static inline enum stage last_stage(const struct page *page)
{
    return page->early_count < page->extent_count ? STAGE_LATE : STAGE_EARLY;
}

static inline enum stage stage_of_extent(const struct page *page, unsigned extent)
{
    return extent < page->early_count ? STAGE_EARLY : STAGE_LATE;
}

/* The weights alone, without padding. */
uint64_t page_bytes(const struct page *page);

/* Where in a slot the room for an extent starts: on a block, with space for all blocks that enclose it in its file. For
 * `extent_count` it gives the size of the slot. */
uint64_t page_room_offset(const struct page *page, unsigned extent);
