#include "tools/place/copying.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/places.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/interrupt.h"
#include "tools/progress.h"

#define CHUNK_BYTES FETCH_LIMIT_BYTES

struct copying {
    struct block_source source;
    uint32_t file;
    const struct part_layout *layout;
    const char *path;
    int fd;
    struct weight_file readback;
    uint8_t *header, *wanted, *found;
};

typedef status chunk_step(const struct copying *copying, uint64_t at, size_t bytes, struct error *error);

struct file_path unfinished_path(const char *folder, const char *source)
{
    return path_format("%s.unfinished", part_path(folder, source).text);
}

static status fail_to_change(const char *path, struct error *error)
{
    return FAIL(error, "Cannot write %s: %s. %s", path, strerror(errno),
                errno == ENOSPC  ? "Make room and run this again, or give a smaller --to DIR:SIZE."
                : errno == EFBIG ? "Its file system takes no file this large: give a smaller --to DIR:SIZE."
                                 : "Check the drive and the folder's permissions, and run this again.");
}

static bool has_layout(int fd, const struct part_layout *layout)
{
    size_t size = layout->header_bytes;
    uint8_t *wanted = part_header(layout), *found = malloc(size);
    bool is_same = wanted && found && pread(fd, found, size, 0) == (ssize_t)size && memcmp(wanted, found, size) == 0;
    free(wanted);
    free(found);
    return is_same;
}

static status remove_if_stale(const char *path, const struct part_layout *layout, struct error *error)
{
    struct stat facts;
    if (lstat(path, &facts) != 0)
        return OK;
    int fd = S_ISREG(facts.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    bool is_ours = fd >= 0 && (facts.st_size == 0 || part_has_magic(fd)),
         is_current = is_ours && has_layout(fd, layout);
    if (fd >= 0)
        close(fd);
    if (!is_ours)
        return FAIL(error, "%s is in the way, and is no partial copy that sluice can read. Move or delete it.", path);
    if (is_current)
        return OK;
    log_line("Removing %s, which holds another choice of experts.", path);
    return unlink(path) == 0 ? OK : fail_to_change(path, error);
}

static status make_way(const char *folder, const char *source, const struct part_layout *layout, struct error *error)
{
    TRY(remove_if_stale(part_path(folder, source).text, layout, error));
    return remove_if_stale(unfinished_path(folder, source).text, layout, error);
}

/* Past the file's end come zeros. */
static status read_blocks(const struct weight_file *file, uint64_t offset, size_t bytes, uint8_t *buffer,
                          struct error *error)
{
    size_t present = MIN(bytes, file->bytes - offset);
    for (size_t done = 0; done < present;) {
        ssize_t size = pread(file->fd, buffer + done, bytes - done, (off_t)(offset + done));
        if (size <= 0)
            return FAIL(error, "Cannot read %s: %s. Check the drive, and run this again.", file->path,
                        size < 0 ? strerror(errno) : "it became shorter");
        done += (size_t)size;
    }
    memset(buffer + present, 0, bytes - present);
    weight_file_forget(file, offset, bytes);
    return OK;
}

static status read_original(void *storage, uint32_t file, uint64_t offset, size_t bytes, uint8_t *blocks,
                            struct error *error)
{
    return read_blocks(storage_original(storage, file), offset, bytes, blocks, error);
}

struct block_source source_in(const struct storage *storage)
{
    return (struct block_source){read_original, (void *)storage};
}

/* Fills `wanted` with what belongs in a stretch of the part. */
static status gather(const struct copying *copying, uint64_t at, size_t bytes, struct error *error)
{
    const struct part_layout *layout = copying->layout;
    if (at < layout->header_bytes)
        memcpy(copying->wanted, copying->header + at, MIN(bytes, layout->header_bytes - at));
    for (size_t r = 0; r < layout->range_count && layout->ranges[r].at < at + bytes; r++) {
        const struct held_range *range = &layout->ranges[r];
        uint64_t first = MAX(at, range->at), end = MIN(at + bytes, range->at + range->end - range->start);
        if (first < end)
            TRY(copying->source.read(copying->source.context, copying->file, range->start + first - range->at,
                                     end - first, copying->wanted + (first - at), error));
    }
    return OK;
}

static status write_wanted(const struct copying *copying, uint64_t at, size_t bytes, struct error *error)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t size = pwrite(copying->fd, copying->wanted + done, bytes - done, (off_t)(at + done));
        if (size < 0)
            return fail_to_change(copying->path, error);
        done += (size_t)size;
    }
    return OK;
}

static status settle(const struct copying *copying, struct error *error)
{
    if (fdatasync(copying->fd) != 0)
        return fail_to_change(copying->path, error);
    posix_fadvise(copying->fd, 0, 0, POSIX_FADV_DONTNEED);
    return OK;
}

/* One chunk goes to the drive while the next is read, and then leaves the page cache. */
static status copy_chunk(const struct copying *copying, uint64_t at, size_t bytes, struct error *error)
{
    TRY(gather(copying, at, bytes, error));
    TRY(write_wanted(copying, at, bytes, error));
    sync_file_range(copying->fd, (off_t)at, (off_t)bytes, SYNC_FILE_RANGE_WRITE);
    if (at >= CHUNK_BYTES) {
        off_t earlier = (off_t)(at - CHUNK_BYTES);
        sync_file_range(copying->fd, earlier, CHUNK_BYTES, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
        posix_fadvise(copying->fd, earlier, CHUNK_BYTES, POSIX_FADV_DONTNEED);
    }
    return OK;
}

/* A crash can leave wrong bytes in what was copied before it, so a chunk that differs gets a second chance. */
static status verify_chunk(const struct copying *copying, uint64_t at, size_t bytes, struct error *error)
{
    TRY(gather(copying, at, bytes, error));
    TRY(read_blocks(&copying->readback, at, bytes, copying->found, error));
    if (memcmp(copying->wanted, copying->found, bytes) == 0)
        return OK;
    TRY(write_wanted(copying, at, bytes, error));
    TRY(settle(copying, error));
    TRY(gather(copying, at, bytes, error));
    TRY(read_blocks(&copying->readback, at, bytes, copying->found, error));
    if (memcmp(copying->wanted, copying->found, bytes) != 0)
        return FAIL(error, "%s does not read back as it was written. Check both drives, or use another.",
                    copying->path);
    log_line("Mended %s, which differed from the original.", copying->path);
    return OK;
}

static status for_chunks(const struct copying *copying, const char *label, uint64_t at, chunk_step *step,
                         struct error *error)
{
    uint64_t end = copying->layout->file_bytes;
    struct progress progress = progress_begin(label, PROGRESS_BYTES, at);
    status result = OK;
    for (; at < end && result == OK; at += CHUNK_BYTES) {
        progress_update(&progress, at, end);
        result = interrupt_check(error);
        if (result == OK)
            result = step(copying, at, MIN(CHUNK_BYTES, end - at), error);
    }
    progress_end(&progress);
    if (result == CANCELLED)
        error_append(error, " The same command resumes the copy.");
    return result;
}

static status copy_and_verify(struct copying *copying, struct error *error)
{
    if (!copying->header || !copying->wanted || !copying->found)
        return FAIL_NO_MEMORY(error);
    uint64_t file_bytes = copying->layout->file_bytes;
    off_t size = lseek(copying->fd, 0, SEEK_END);
    if (size < 0 || ((uint64_t)size > file_bytes && ftruncate(copying->fd, (off_t)file_bytes) != 0))
        return fail_to_change(copying->path, error);
    uint64_t kept_bytes = (uint64_t)size >= file_bytes ? file_bytes : align_down((uint64_t)size, BLOCK_BYTES);
    if (kept_bytes > 0)
        log_line("Resuming %s: %s of %s are there.", copying->path, size_text(kept_bytes).text,
                 size_text(file_bytes).text);
    TRY(for_chunks(copying, "Copying", kept_bytes, copy_chunk, error));
    TRY(settle(copying, error));

    copying->readback = (struct weight_file){.path = copying->path, .bytes = file_bytes};
    TRY(weight_files_open(&copying->readback, 1, error));
    status result = for_chunks(copying, "Verifying", 0, verify_chunk, error);
    weight_files_close(&copying->readback, 1);
    return result;
}

static status write_part(const struct filling *filling, uint32_t file, struct error *error)
{
    const struct part_layout *layout = &filling->layouts[file];
    const char *source = filling->files->files[file].path;
    struct file_path path = part_path(filling->folder, source), unfinished = unfinished_path(filling->folder, source);
    if (rename(path.text, unfinished.text) != 0 && errno != ENOENT)
        return fail_to_change(path.text, error);
    int fd = open(unfinished.text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return fail_to_change(unfinished.text, error);
    struct copying copying = {
        .source = filling->source,
        .file = file,
        .layout = layout,
        .path = unfinished.text,
        .fd = fd,
        .header = part_header(layout),
        .wanted = aligned_alloc(BLOCK_BYTES, CHUNK_BYTES),
        .found = aligned_alloc(BLOCK_BYTES, CHUNK_BYTES),
    };
    status result = copy_and_verify(&copying, error);
    free(copying.header);
    free(copying.wanted);
    free(copying.found);
    close(fd);
    TRY(result);
    return rename(unfinished.text, path.text) == 0 ? OK : fail_to_change(path.text, error);
}

static status fill_and_note(const struct filling *filling, struct error *error)
{
    const char *folder = filling->folder;
    for (uint32_t f = 0; f < filling->files->file_count; f++)
        TRY(make_way(folder, filling->files->files[f].path, &filling->layouts[f], error));
    for (uint32_t f = 0; f < filling->files->file_count; f++)
        if (filling->layouts[f].range_count > 0)
            TRY(write_part(filling, f, error));
    if (places_note(filling->state_folder, filling->layouts->identity, folder, error) == OK)
        log_line("Filled and verified %s. Later runs find it by themselves.", folder);
    else
        log_line("Filled and verified %s, but later runs need --drive to find it. %s", folder, error->message);
    return OK;
}

status fill_folder(const struct filling *filling, struct error *error)
{
    status result = fill_and_note(filling, error);
    fsync(filling->folder_fd);
    return result;
}

status lock_folder(const char *folder, int *fd, struct error *error)
{
    *fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd < 0)
        return FAIL(error, "Cannot open %s: %s. Name another folder with --to.", folder, strerror(errno));
    if (flock(*fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return OK;
    close(*fd);
    *fd = -1;
    return FAIL(error, "Another `sluice place` is filling %s. Wait for it to end.", folder);
}
