/* Holds a quantized trunk against its checksum at every start. Pages that the pager pins are summed where they lie, so
 * no byte is read twice. */
#include <sys/stat.h>
#include <unistd.h>

#include "engine/trunk/crew.h"

enum { PAGES_PER_HAND = 8 };

struct checking {
    const sluice_model *model;
    struct crew crew;
    page_id first_page; /* of this round */
};

static bool stays_in_ram(const sluice_model *model, page_id page)
{
    return !model->budget.trunk_is_on_card && model->budget.ram.pinned[page];
}

static uint64_t row_bytes_at(const sluice_model *model, struct extent extent)
{
    return stored_bytes(&trunk_matrix_at(&model->trunk.layout, extent.offset)->to, 1);
}

static void sum_from_drive(const struct checking *checking, struct extent extent, unsigned member)
{
    uint64_t row_bytes = row_bytes_at(checking->model, extent);
    uint64_t run_bytes = align_down(checking->crew.buffer_bytes, row_bytes);
    for (uint64_t done = 0; done < extent.bytes; done += run_bytes) {
        struct extent run = {extent.offset + done, (uint32_t)MIN(run_bytes, extent.bytes - done), extent.file};
        const uint8_t *rows = crew_read(&checking->crew, member, 0, &checking->model->storage, run);
        if (rows)
            checking->crew.hands[member].checksum += trunk_checksum(rows, run.bytes, row_bytes, run.offset);
    }
}

/* Before there is a pager this takes the pages that it will not pin, and afterwards the others. */
static void sum_page(void *context, uint32_t index, unsigned member)
{
    const struct checking *checking = context;
    const sluice_model *model = checking->model;
    page_id id = checking->first_page + index;
    const struct page *page = &model->weights.pages.pages[id];
    struct piece piece;
    bool is_due =
        model->pager ? stays_in_ram(model, id) && pager_peek(model->pager, id, &piece) : !stays_in_ram(model, id);
    for (unsigned e = 0; is_due && e < page->extent_count; e++) {
        struct extent extent = page->extents[e];
        if (extent.file == trunk_file_number(model) && model->pager)
            checking->crew.hands[member].checksum +=
                trunk_checksum(piece.extents[e], extent.bytes, row_bytes_at(model, extent), extent.offset);
        else if (extent.file == trunk_file_number(model))
            sum_from_drive(checking, extent, member);
    }
}

static status sum_rounds(struct checking *checking, sluice_watcher watcher, uint64_t *checksum, struct error *error)
{
    const sluice_model *model = checking->model;
    uint32_t page_count = model->weights.pages.sizes.dense_count, round_count = PAGES_PER_HAND * checking->crew.size;
    for (; checking->first_page < page_count; checking->first_page += round_count) {
        if (watcher.progress && !watcher.progress(watcher.context, 0, model->budget.ram.pinned_bytes + 1)) {
            error_set(error, "Interrupted.");
            return CANCELLED;
        }
        team_run(checking->crew.team, sum_page, checking, MIN(round_count, page_count - checking->first_page));
        TRY(crew_collect(&checking->crew, checksum, error));
    }
    return OK;
}

static status sum_pages(const sluice_model *model, sluice_watcher watcher, uint64_t *checksum, struct error *error)
{
    if (model->trunk.layout.count == 0)
        return OK;
    struct checking checking = {.model = model};
    status result = crew_open(model, model->pager ? 0 : 1, &checking.crew, error);
    if (result == OK)
        result = sum_rounds(&checking, watcher, checksum, error);
    crew_close(&checking.crew);
    return result;
}

status trunk_check_paged(const sluice_model *model, sluice_watcher watcher, uint64_t *checksum, struct error *error)
{
    *checksum = 0;
    return sum_pages(model, watcher, checksum, error);
}

/* Unless another process has put a good one in its place. */
static bool drop(const struct weight_file *file)
{
    struct stat ours, there;
    bool is_there = fstat(file->fd, &ours) == 0 && stat(file->path, &there) == 0 && ours.st_ino == there.st_ino;
    return !is_there || unlink(file->path) == 0;
}

status trunk_check_pinned(const sluice_model *model, uint64_t checksum, struct error *error)
{
    TRY(sum_pages(model, (sluice_watcher){0}, &checksum, error));
    if (checksum == model->trunk.header.checksum)
        return OK;
    const struct weight_file *file = storage_original(&model->storage, trunk_file_number(model));
    if (drop(file))
        return FAIL(error, "%s is damaged and was dropped: its checksum is wrong. Start again, which makes it anew.",
                    file->path);
    return FAIL(error, "%s is damaged: its checksum is wrong. Delete it and start again, which makes it anew.",
                file->path);
}
