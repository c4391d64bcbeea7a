#include "tools/pull/part.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/text_file.h"
#include "io/whole_file.h"
#include "tools/pull/files.h"

static const uint64_t WINDOW_BYTES = 16 * MIB;

/* Makes `path` the part's file. The one before stays locked until this one is. */
static status take_file(struct part *part, const char *path, int flags, struct error *error)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0666);
    if (fd < 0)
        return fail_to_write(path, error);
    struct stat opened;
    if (!file_claim(fd, AT_FDCWD, path) || fstat(fd, &opened) != 0) {
        close(fd);
        return FAIL(error, "Another pull is fetching %s. Wait for it to end, or stop it.", part->name);
    }
    if (path != part->path.text && rename(path, part->path.text) != 0) {
        status result = fail_to_write(part->path.text, error);
        close(fd);
        return result;
    }
    if (part->fd >= 0)
        close(part->fd);
    part->fd = fd;
    part->size = (uint64_t)opened.st_size;
    return OK;
}

static status adopt(struct part *part, uint64_t size, struct error *error)
{
    TRY(part_discard(part, error));
    char note[32];
    snprintf(note, sizeof note, "%" PRIu64 "\n", size);
    TRY(write_small_file(part->note_path.text, note, error));
    status result = take_file(part, part->name, 0, error);
    if (result != OK)
        unlink(part->note_path.text);
    return result;
}

status part_open(struct part *part, const char *name, uint64_t full_size, struct error *error)
{
    *part = (struct part){.name = name, .fd = -1};
    part->path = path_format("%s" PART_SUFFIX, name);
    part->note_path = path_format("%s" PART_SUFFIX ".adopted", name);
    TRY(make_parents(name, error));
    TRY(take_file(part, part->path.text, O_CREAT, error));
    if (part->size == 0)
        unlink(part->note_path.text); /* left behind when its part was deleted */

    struct stat info;
    if (lstat(name, &info) != 0 || !S_ISREG(info.st_mode) || is_download_litter(name))
        return OK;
    uint64_t size = (uint64_t)info.st_size;
    if (size == full_size)
        part_close(part);
    return size > part->size && size < full_size ? adopt(part, size, error) : OK;
}

void part_close(struct part *part)
{
    if (part->fd < 0)
        return;
    if (part->size == 0)
        unlink(part->path.text);
    close(part->fd);
    part->fd = -1;
}

/* Starts to write the window that has just filled, and drops those before it, which have had time to land. */
static status write_behind(const struct part *part, struct error *error)
{
    off_t newest = (off_t)(align_down(part->size, WINDOW_BYTES) - WINDOW_BYTES);
    sync_file_range(part->fd, newest, (off_t)WINDOW_BYTES, SYNC_FILE_RANGE_WRITE);
    if (newest == 0)
        return OK;
    /* A write error is reported once: here, and then no more by fdatasync(). */
    if (sync_file_range(part->fd, 0, newest, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) != 0 &&
        (errno == EIO || errno == ENOSPC || errno == EDQUOT))
        return fail_to_write(part->path.text, error);
    posix_fadvise(part->fd, 0, newest, POSIX_FADV_DONTNEED);
    return OK;
}

status part_append(struct part *part, const void *bytes, size_t size, struct error *error)
{
    uint64_t window = part->size / WINDOW_BYTES;
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(part->fd, (const char *)bytes + done, size - done, (off_t)part->size);
        if (written < 0)
            return fail_to_write(part->path.text, error);
        done += (size_t)written;
        part->size += (uint64_t)written;
    }
    return part->size / WINDOW_BYTES > window ? write_behind(part, error) : OK;
}

status part_discard(struct part *part, struct error *error)
{
    uint64_t adopted_bytes = 0;
    if (access(part->note_path.text, F_OK) == 0) {
        char *note;
        size_t size;
        TRY(file_read_all(part->note_path.text, KIB, &note, &size, error));
        adopted_bytes = strtoull(note, NULL, 10);
        free(note);
    }
    part->size = MIN(part->size, adopted_bytes);
    if (ftruncate(part->fd, (off_t)part->size) != 0)
        return fail_to_write(part->path.text, error);
    if (part->size == 0)
        return OK;
    TRY(set_aside(part->path.text, part->name, error));
    unlink(part->note_path.text);
    return take_file(part, part->path.text, O_CREAT, error);
}

status part_finish(struct part *part, struct error *error)
{
    if (fdatasync(part->fd) != 0)
        return fail_to_write(part->path.text, error);
    posix_fadvise(part->fd, 0, 0, POSIX_FADV_DONTNEED);
    TRY(make_way(part->name, error));
    unlink(part->note_path.text); /* now, as no pull comes back to a file that is whole */
    if (rename(part->path.text, part->name) != 0)
        return fail_to_write(part->name, error);
    close(part->fd);
    part->fd = -1;
    return OK;
}
