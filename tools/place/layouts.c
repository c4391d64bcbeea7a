#include "tools/place/layouts.h"

#include <stdlib.h>

/* Counts the chosen extents of a file, and lists them too unless `ranges` is NULL. */
static size_t list_extents(const struct page_table *table, const uint32_t *holders, unsigned bit, uint32_t file,
                           struct held_range *ranges)
{
    size_t count = 0;
    for (page_id id = expert_page(table, 0, 0); id < first_loose_page(table); id++, holders++) {
        const struct page *page = &table->pages[id];
        for (unsigned e = 0; e < page->extent_count && *holders >> bit & 1; e++) {
            struct extent extent = page->extents[e];
            if (extent.file == file && ranges)
                ranges[count] = (struct held_range){.start = extent.offset, .end = extent.offset + extent.bytes};
            count += extent.file == file;
        }
    }
    return count;
}

status lay_out_parts(const struct page_table *table, const uint32_t *holders, unsigned bit,
                     const struct checkpoint *files, uint64_t identity, struct part_layout *layouts,
                     struct error *error)
{
    for (uint32_t file = 0; file < files->file_count; file++) {
        struct part_layout *layout = &layouts[file];
        *layout = (struct part_layout){.identity = identity, .source_bytes = files->files[file].bytes};
        layout->ranges = calloc(list_extents(table, holders, bit, file, NULL) + 1, sizeof *layout->ranges);
        if (!layout->ranges)
            return FAIL_NO_MEMORY(error);
        layout->range_count = list_extents(table, holders, bit, file, layout->ranges);
        part_lay_out(layout);
    }
    return OK;
}
