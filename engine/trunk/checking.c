/* Holds a quantized trunk against its checksum at every start. Pages that the pager pins are summed where they lie,
 * while later ones are read, so this takes no second reading and next to no time. */
#include <sys/stat.h>
#include <unistd.h>

#include "engine/trunk/crew.h"

enum { PAGES_PER_HAND = 8, FEWEST_READERS = 8 };

struct checking {
    const sluice_model *model;
    struct crew crew;
    sluice_watcher watcher;
    page_id first_page;   /* of this round */
    uint64_t paged_bytes; /* that the first half has been through */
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

static void sum_until(struct checking *checking, page_id end)
{
    team_run(checking->crew.team, sum_page, checking, end - checking->first_page);
    checking->first_page = end;
}

static bool report(const struct checking *checking, uint64_t done, uint64_t total)
{
    return !checking->watcher.progress || checking->watcher.progress(checking->watcher.context, done, total);
}

static status sum_paged(struct checking *checking, struct trunk_tally *tally, struct error *error)
{
    const sluice_model *model = checking->model;
    const struct page_table *table = &model->weights.pages;
    uint64_t total_bytes = trunk_bytes(&model->weights);
    while (checking->first_page < table->sizes.dense_count) {
        if (!report(checking, tally->bytes, total_bytes)) {
            error_set(error, "Interrupted.");
            return CANCELLED;
        }
        page_id end = checking->first_page;
        for (unsigned count = 0; count < PAGES_PER_HAND * checking->crew.size && end < table->sizes.dense_count;
             end++) {
            count += !stays_in_ram(model, end);
            tally->bytes += stays_in_ram(model, end) ? 0 : page_bytes(&table->pages[end]);
        }
        sum_until(checking, end);
        TRY(crew_collect(&checking->crew, &tally->checksum, error));
    }
    return OK;
}

status trunk_check_paged(const sluice_model *model, sluice_watcher watcher, struct trunk_tally *tally,
                         struct error *error)
{
    *tally = (struct trunk_tally){0};
    if (model->trunk.layout.count == 0 || !(model->budget.trunk_is_on_card || model->budget.ram.streamed_bytes))
        return OK;
    struct checking checking = {.model = model, .watcher = watcher};
    status result = crew_open(model, MAX(model->trunk.thread_count, FEWEST_READERS), 1, &checking.crew, error);
    if (result == OK)
        result = sum_paged(&checking, tally, error);
    crew_close(&checking.crew);
    return result;
}

static bool sum_what_has_landed(void *context, uint64_t done, uint64_t total)
{
    struct checking *checking = context;
    const sluice_model *model = checking->model;
    page_id end = checking->first_page;
    while (end < model->weights.pages.sizes.dense_count &&
           (!stays_in_ram(model, end) || pager_peek(model->pager, end, &(struct piece){0})))
        end++;
    if (end - checking->first_page >= checking->crew.size)
        sum_until(checking, end);
    return report(checking, checking->paged_bytes + done, checking->paged_bytes + total);
}

static status load_and_sum(struct checking *checking, uint64_t *checksum, struct error *error)
{
    const sluice_model *model = checking->model;
    TRY(crew_open(model, model->trunk.thread_count, 0, &checking->crew, error));
    TRY(pager_load(model->pager, sum_what_has_landed, checking, error));
    sum_until(checking, model->weights.pages.sizes.dense_count);
    return crew_collect(&checking->crew, checksum, error);
}

/* Unless another process has put a good one in its place. */
static bool drop(const struct weight_file *file)
{
    struct stat ours, there;
    bool is_there = fstat(file->fd, &ours) == 0 && stat(file->path, &there) == 0 && ours.st_ino == there.st_ino;
    return !is_there || unlink(file->path) == 0;
}

status trunk_load(const sluice_model *model, sluice_watcher watcher, struct trunk_tally paged, struct error *error)
{
    if (model->trunk.layout.count == 0)
        return pager_load(model->pager, watcher.progress, watcher.context, error);
    struct checking checking = {.model = model, .watcher = watcher, .paged_bytes = paged.bytes};
    uint64_t checksum = paged.checksum;
    status result = load_and_sum(&checking, &checksum, error);
    crew_close(&checking.crew);
    if (result != OK || checksum == model->trunk.header.checksum)
        return result;
    const struct weight_file *file = storage_original(&model->storage, trunk_file_number(model));
    if (drop(file))
        return FAIL(error, "%s is damaged and was dropped: its checksum is wrong. Start again, which makes it anew.",
                    file->path);
    return FAIL(error, "%s is damaged: its checksum is wrong. Delete it and start again, which makes it anew.",
                file->path);
}
