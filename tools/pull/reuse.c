#include "tools/pull/reuse.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "io/log.h"
#include "tools/interrupt.h"
#include "tools/progress.h"
#include "tools/pull/digest.h"
#include "tools/pull/files.h"

static status fail_to_read(const char *blob, const char *cause, struct error *error)
{
    return FAIL(error, "Cannot read %s: %s. Check the drive, or delete that file to fetch it afresh.", blob, cause);
}

/* Whatever its size: a damaged blob would otherwise come back each time that the user deletes the file. */
static status check_blob(const struct placement *placement, int fd, bool *is_whole, struct error *error)
{
    struct digest digest = {.file = placement->file};
    status result = digest_begin(&digest, error);
    if (result == OK)
        result = digest_add_file(&digest, fd, placement->blob.text, placement->file->size, error);
    *is_whole = result == OK && digest_matches(&digest);
    digest_free(&digest);
    return result;
}

static status copy_blob(const struct placement *placement, int fd, struct part *part, struct error *error)
{
    struct progress progress = progress_begin("Copying", PROGRESS_BYTES, 0);
    uint64_t size = placement->file->size;
    status result = OK;
    char buffer[256 * KIB];
    while (result == OK && part->size < size && (result = interrupt_check(error)) == OK) {
        off_t start = (off_t)part->size;
        ssize_t got = pread(fd, buffer, MIN(sizeof buffer, size - part->size), start);
        result = got > 0 ? part_append(part, buffer, (size_t)got, error)
                         : fail_to_read(placement->blob.text, got < 0 ? strerror(errno) : "it has shrunk", error);
        posix_fadvise(fd, start, sizeof buffer, POSIX_FADV_DONTNEED);
        progress_update(&progress, part->size, size);
    }
    progress_end(&progress);
    return result == OK ? part_finish(part, error) : result;
}

static status take_blob(const struct placement *placement, int fd, struct part *part, struct error *error)
{
    const char *blob = placement->blob.text;
    bool is_whole;
    TRY(check_blob(placement, fd, &is_whole, error));
    if (!is_whole) {
        log_line("The Hugging Face cache's %s is damaged, so it is fetched. Delete %s.", placement->file->path, blob);
        return OK;
    }
    TRY(part_discard(part, error));
    if (placement->blob_use == BLOB_COPIED)
        return copy_blob(placement, fd, part, error);
    TRY(make_way(part->name, error));
    /* A hard link outlasts the cache, but another user's file may not get one. */
    bool is_hard = placement->blob_use == BLOB_HARD_LINKED && link(blob, part->name) == 0;
    if (!is_hard && symlink(blob, part->name) != 0)
        return copy_blob(placement, fd, part, error);
    if (!is_hard)
        log_line("%s is a link into the Hugging Face cache, and needs %s to stay.", placement->file->path, blob);
    part_close(part);
    return OK;
}

status reuse_blob(const struct placement *placement, struct part *part, struct error *error)
{
    int fd = open(placement->blob.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_to_read(placement->blob.text, strerror(errno), error);
    status result = take_blob(placement, fd, part, error);
    close(fd);
    return result;
}
