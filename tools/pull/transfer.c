#include "tools/pull/transfer.h"

#include "io/log.h"
#include "tools/pull/digest.h"
#include "tools/pull/part.h"
#include "tools/pull/reuse.h"

struct transfer {
    struct transfers *all;
    const struct remote_file *file;
    struct part part;
    struct digest digest;
};

static status take_bytes(void *context, uint64_t position, const char *bytes, size_t size, struct error *error)
{
    (void)position;
    struct transfer *transfer = context;
    TRY(part_append(&transfer->part, bytes, size, error));
    digest_add(&transfer->digest, bytes, size);
    transfer->all->done_bytes += size;
    progress_update(&transfer->all->progress, transfer->all->done_bytes, transfer->all->total_bytes);
    return OK;
}

static void clear_progress(void *context)
{
    progress_end(&((struct transfer *)context)->all->progress);
}

/* Brings the part to the file's size, and says whether it is then the file. */
static status fill_part(struct transfer *transfer, bool *intact, struct error *error)
{
    const struct remote_file *file = transfer->file;
    const struct part *part = &transfer->part;
    *intact = false;
    if (part->size > file->size)
        return OK;
    TRY(digest_begin(&transfer->digest, error));
    TRY(digest_add_file(&transfer->digest, part->fd, part->path.text, part->size, error));

    struct file_path url = hub_file_url(transfer->all->hub, transfer->all->repo, file->path);
    struct hub_request request = {
        .url = url.text,
        .repo = transfer->all->repo,
        .file = file->path,
        .size = file->size,
        .held_bytes = part->size,
        .take = take_bytes,
        .pause = clear_progress,
        .context = transfer,
    };
    status result = part->size < file->size ? hub_get(transfer->all->hub, &request, error) : OK;
    *intact = result == OK && digest_matches(&transfer->digest);
    return request.range_refused && part->size > 0 ? OK : result;
}

static status complete_part(struct transfer *transfer, struct error *error)
{
    const struct remote_file *file = transfer->file;
    for (bool first_try = true;; first_try = false) {
        uint64_t done_before = transfer->all->done_bytes, held_before = transfer->part.size;
        unsigned retries_before = transfer->all->hub->retry_count;
        bool intact;
        TRY(fill_part(transfer, &intact, error));
        if (intact)
            break;
        clear_progress(transfer);
        TRY(part_discard(&transfer->part, error));
        bool resumed = held_before > 0 || transfer->all->hub->retry_count > retries_before;
        if (!first_try || !resumed)
            return FAIL(error,
                        "%s does not match its published checksum, and was discarded. Run the command again; if this "
                        "recurs, the mirror, a proxy or this machine's memory is at fault.",
                        file->path);
        log_line("%s could not be continued from what was there. Fetching it from the start.", file->path);
        transfer->all->total_bytes += MIN(held_before, file->size) + (transfer->all->done_bytes - done_before);
    }
    if (!file->checksum[0]) {
        clear_progress(transfer);
        log_line("%s has no published checksum, so only its size was checked.", file->path);
    }
    return part_finish(&transfer->part, error);
}

status transfer_file(struct transfers *transfers, const struct placement *placement, struct error *error)
{
    struct transfer transfer = {.all = transfers, .file = placement->file, .digest.file = placement->file};
    status result = part_open(&transfer.part, placement->at.path.text, placement->file->size, error);
    if (result == OK && transfer.part.fd >= 0 && *placement->blob.text) {
        result = reuse_blob(placement, &transfer.part, error);
        transfers->total_bytes += transfer.part.fd >= 0 ? placement_missing_bytes(placement) : 0;
    }
    if (result == OK && transfer.part.fd >= 0)
        result = complete_part(&transfer, error);
    part_close(&transfer.part);
    digest_free(&transfer.digest);
    return result;
}
