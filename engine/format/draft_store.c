#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "engine/format/draft.h"
#include "engine/format/paths.h"
#include "io/units.h"

/* The drive works on the last WINDOW_BYTES while the source makes the next chunk. No more than that stays cached. */
enum { CHUNK_BYTES = 4 * MIB, WINDOW_BYTES = 64 * MIB };

struct store {
    const struct writer *writer;
    tensor_source *source;
    void *context;
    char *buffer;
    size_t buffer_bytes;
    size_t created_count, renamed_count; /* of the writer's files */
};

struct output {
    const char *path;
    int fd;
    uint64_t position, queued_bytes, dropped_bytes;
};

static status unwritable(const char *path, struct error *error)
{
    return FAIL(error, "Cannot write %s: %s. Choose another place, or make room.", path, strerror(errno));
}

static struct file_path temporary_path(const struct draft_file *file)
{
    return path_format("%s.part", file->path);
}

static uint64_t row_bytes_of(const struct tensor *tensor)
{
    return type_bytes(tensor->type, tensor->shape[tensor->rank - 1]);
}

static uint64_t file_bytes_of(const struct writer *writer, const struct draft_file *file)
{
    uint64_t bytes = file->head.size;
    for (size_t i = file->first_tensor; i < file->end_tensor; i++)
        bytes += align_up(writer->tensors[i].bytes, file->alignment);
    return bytes;
}

static status write_behind(struct output *output, struct error *error)
{
    uint64_t end = align_down(output->position, CHUNK_BYTES);
    if (end == output->queued_bytes)
        return OK;
    sync_file_range(output->fd, (off_t)output->queued_bytes, (off_t)(end - output->queued_bytes),
                    SYNC_FILE_RANGE_WRITE);
    output->queued_bytes = end;
    if (end <= output->dropped_bytes + WINDOW_BYTES)
        return OK;
    off_t start = (off_t)output->dropped_bytes, bytes = (off_t)(end - WINDOW_BYTES) - start;
    /* A write error is reported only once, and may be reported here. */
    if (sync_file_range(output->fd, start, bytes, SYNC_FILE_RANGE_WRITE_AND_WAIT) != 0 &&
        (errno == EIO || errno == ENOSPC))
        return unwritable(output->path, error);
    posix_fadvise(output->fd, start, bytes, POSIX_FADV_DONTNEED);
    output->dropped_bytes += (uint64_t)bytes;
    return OK;
}

static status put(struct output *output, const char *bytes, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(pwrite(output->fd, bytes + done, size - done, (off_t)output->position));
        if (written <= 0)
            return unwritable(output->path, error);
        done += (size_t)written;
        output->position += (uint64_t)written;
    }
    return write_behind(output, error);
}

static status put_tensor(const struct store *store, struct output *output, size_t index, struct error *error)
{
    const struct tensor *tensor = &store->writer->tensors[index];
    for (uint64_t done = 0; done < tensor->bytes;) {
        size_t bytes = MIN(tensor->bytes - done, align_down(store->buffer_bytes, row_bytes_of(tensor)));
        TRY(store->source(store->context, index, done, store->buffer, bytes, error));
        TRY(put(output, store->buffer, bytes, error));
        done += bytes;
    }
    return OK;
}

static status fill(const struct store *store, const struct draft_file *file, int fd, struct error *error)
{
    struct output output = {.path = file->path, .fd = fd};
    off_t file_bytes = (off_t)file_bytes_of(store->writer, file);
    /* Claiming the space at once keeps the file in long extents. Not every file system can. */
    if (store->source && fallocate(fd, 0, 0, file_bytes) != 0 && errno == ENOSPC)
        return unwritable(file->path, error);
    if (ftruncate(fd, file_bytes) != 0)
        return unwritable(file->path, error);
    TRY(put(&output, file->head.bytes, file->head.size, error));
    for (size_t i = file->first_tensor; store->source && i < file->end_tensor; i++) {
        TRY(put_tensor(store, &output, i, error));
        output.position = align_up(output.position, file->alignment);
    }
    if (fdatasync(fd) != 0)
        return unwritable(file->path, error);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return OK;
}

static status check_room(const struct store *store, const char *folder, struct error *error)
{
    const struct writer *writer = store->writer;
    uint64_t needed_bytes = 0;
    for (const struct draft_file *file = writer->files; file < writer->files + writer->file_count; file++) {
        struct file_path temporary = temporary_path(file);
        if (path_exists(file->path) || path_exists(temporary.text))
            return FAIL(error, "%s already exists, and is not overwritten. Delete it, or choose another name.",
                        path_exists(file->path) ? file->path : temporary.text);
        needed_bytes += store->source ? file_bytes_of(writer, file) : file->head.size;
    }
    struct statvfs drive;
    if (statvfs(folder, &drive) != 0)
        return unwritable(folder, error);
    uint64_t free_bytes = (uint64_t)drive.f_bavail * drive.f_frsize;
    if (drive.f_blocks > 0 && needed_bytes > free_bytes)
        return FAIL(error, "The model takes %s, and %s has %s free. Make room, or choose another drive.",
                    size_text(needed_bytes).text, folder, size_text(free_bytes).text);
    return OK;
}

static status write_files(struct store *store, struct error *error)
{
    const struct writer *writer = store->writer;
    while (store->created_count < writer->file_count) {
        const struct draft_file *file = &writer->files[store->created_count];
        int fd = open(temporary_path(file).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0)
            return unwritable(file->path, error);
        store->created_count++;
        status result = fill(store, file, fd, error);
        close(fd);
        TRY(result);
    }
    for (; store->renamed_count < writer->file_count; store->renamed_count++) {
        const struct draft_file *file = &writer->files[store->renamed_count];
        struct file_path temporary = temporary_path(file);
        if (renameat2(AT_FDCWD, temporary.text, AT_FDCWD, file->path, RENAME_NOREPLACE) != 0 &&
            (errno == EEXIST || rename(temporary.text, file->path) != 0))
            return unwritable(file->path, error);
    }
    return OK;
}

/* `*made_count` counts the folders that were not there. */
static status make_folders(const char *folder, unsigned *made_count, struct error *error)
{
    if (path_exists(folder))
        return OK;
    struct file_path parent = path_parent(folder);
    if (strcmp(parent.text, folder) != 0)
        TRY(make_folders(parent.text, made_count, error));
    if (mkdir(folder, 0777) != 0)
        return unwritable(folder, error);
    ++*made_count;
    return OK;
}

status draft_store(const struct writer *writer, tensor_source *source, void *context, struct error *error)
{
    struct store store = {writer, source, context, .buffer_bytes = CHUNK_BYTES};
    for (size_t i = 0; source && i < writer->tensor_count; i++)
        store.buffer_bytes = MAX(store.buffer_bytes, row_bytes_of(&writer->tensors[i]));
    struct file_path folder = path_absolute(path_parent(writer->files[0].path).text);
    unsigned made_count = 0;
    status result = make_folders(folder.text, &made_count, error);
    if (result == OK)
        result = check_room(&store, folder.text, error);
    if (result == OK) {
        store.buffer = malloc(store.buffer_bytes);
        result = store.buffer ? write_files(&store, error) : FAIL_NO_MEMORY(error);
        free(store.buffer);
    }
    if (result == OK)
        return OK;
    for (size_t i = 0; i < store.created_count; i++)
        unlink(i < store.renamed_count ? writer->files[i].path : temporary_path(&writer->files[i]).text);
    for (; made_count > 0; folder = path_parent(folder.text))
        made_count -= rmdir(folder.text) == 0 || path_exists(folder.text);
    return result;
}
