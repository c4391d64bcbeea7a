#include "cache/pages.h"

#include <stdlib.h>

status page_table_create(struct page_table *table, const struct page_sizes *counts, struct error *error)
{
    uint64_t page_count = counts->dense_count + (uint64_t)counts->layer_count * counts->expert_count + LOOSE_PAGE_COUNT;
    *table = (struct page_table){.page_count = (uint32_t)page_count, .sizes = *counts};
    table->pages = page_count < INT32_MAX ? calloc(page_count, sizeof *table->pages) : NULL;
    table->sizes.dense_bytes = calloc(2 * (size_t)counts->dense_count + counts->layer_count + 1, sizeof(uint64_t));
    if (table->pages && table->sizes.dense_bytes)
        return OK;
    page_table_free(table);
    return FAIL_NO_MEMORY(error);
}

void page_table_free(struct page_table *table)
{
    free(table->pages);
    free((void *)table->sizes.dense_bytes);
    *table = (struct page_table){0};
}

/* The same wherever the extent starts, so that experts of one shape share a size of slot. */
static uint64_t room_bytes(uint64_t extent_bytes)
{
    return align_up(extent_bytes, BLOCK_BYTES) + BLOCK_BYTES;
}

uint64_t page_room_offset(const struct page *page, unsigned extent)
{
    uint64_t offset = 0;
    for (unsigned e = 0; e < extent; e++)
        offset += room_bytes(page->extents[e].bytes);
    return offset;
}

uint64_t page_bytes(const struct page *page)
{
    uint64_t bytes = 0;
    for (unsigned e = 0; e < page->extent_count; e++)
        bytes += page->extents[e].bytes;
    return bytes;
}

void page_table_measure(struct page_table *table, uint64_t loose_extent_bytes)
{
    struct page_sizes *sizes = &table->sizes;
    uint64_t *dense_bytes = (uint64_t *)sizes->dense_bytes, *expert_bytes = dense_bytes + sizes->dense_count;
    for (page_id id = 0; id < first_loose_page(table); id++) {
        uint64_t bytes = page_room_offset(&table->pages[id], table->pages[id].extent_count);
        uint64_t *size =
            id < sizes->dense_count ? &dense_bytes[id] : &expert_bytes[(id - sizes->dense_count) / sizes->expert_count];
        *size = MAX(*size, bytes);
    }
    uint64_t *matrix_bytes = expert_bytes + sizes->layer_count;
    for (page_id first = 0, end = 0; first < sizes->dense_count;) {
        uint64_t bytes = 0;
        do
            bytes += dense_bytes[end++];
        while (end < sizes->dense_count && table->pages[end].continues_matrix);
        while (first < end)
            matrix_bytes[first++] = bytes;
    }
    sizes->matrix_bytes = matrix_bytes;
    sizes->expert_bytes = expert_bytes;
    sizes->loose_bytes = room_bytes(loose_extent_bytes);
}
