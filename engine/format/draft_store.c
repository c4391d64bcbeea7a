#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "engine/format/draft.h"
#include "engine/format/output.h"
#include "engine/format/paths.h"
#include "io/units.h"

/* Asked of the source at a time, unless one row is more. */
enum { BATCH_BYTES = MIB };

struct store {
    const struct writer *writer;
    tensor_source *source;
    void *context;
    char *buffer;
    size_t buffer_bytes;
    size_t created_count, renamed_count; /* of the writer's files */
};

static status unwritable(const char *path, int cause, struct error *error)
{
    return FAIL(error, "Cannot write %s: %s. Choose another place, or make room.", path, strerror(cause));
}

static struct file_path temporary_path(const struct draft_file *file)
{
    return path_format("%s.part", file->path);
}

static uint64_t row_bytes_of(const struct tensor *tensor)
{
    uint64_t bytes = tensor->bytes;
    for (uint32_t i = 0; i + 1 < MIN(tensor->rank, 3); i++)
        bytes /= MAX(tensor->shape[i], 1);
    return bytes;
}

static uint64_t file_bytes_of(const struct writer *writer, const struct draft_file *file)
{
    uint64_t bytes = file->head.size;
    for (size_t i = file->first_tensor; i < file->end_tensor; i++)
        bytes += align_up(writer->tensors[i].bytes, file->alignment);
    return bytes;
}

/* A failed write only stops this; output_finish() reports it. */
static status put_tensors(const struct store *store, const struct draft_file *file, struct output *output,
                          struct error *error)
{
    int failure = 0;
    for (size_t i = file->first_tensor; i < file->end_tensor && !failure; i++) {
        const struct tensor *tensor = &store->writer->tensors[i];
        failure = output_pad(output, file->alignment);
        for (uint64_t done = 0; done < tensor->bytes && !failure;) {
            size_t bytes = MIN(tensor->bytes - done, align_down(store->buffer_bytes, row_bytes_of(tensor)));
            TRY(store->source(store->context, i, done, store->buffer, bytes, error));
            failure = output_put(output, store->buffer, bytes);
            done += bytes;
        }
    }
    return OK;
}

static status fill(const struct store *store, const struct draft_file *file, int fd, struct error *error)
{
    uint64_t file_bytes = file_bytes_of(store->writer, file);
    /* Claiming the space at once keeps the file in long extents. Not every file system can. */
    if (store->source && fallocate(fd, 0, 0, (off_t)file_bytes) != 0 && errno == ENOSPC)
        return unwritable(file->path, errno, error);
    struct output output;
    status result = OK;
    if (output_start(&output, fd) == 0 && output_put(&output, file->head.bytes, file->head.size) == 0 && store->source)
        result = put_tensors(store, file, &output, error);
    int failure = output_finish(&output, file_bytes);
    return result == OK && failure ? unwritable(file->path, failure, error) : result;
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
        return unwritable(folder, errno, error);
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
            return unwritable(file->path, errno, error);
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
            return unwritable(file->path, errno, error);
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
        return unwritable(folder, errno, error);
    ++*made_count;
    return OK;
}

status draft_store(const struct writer *writer, tensor_source *source, void *context, struct error *error)
{
    struct store store = {writer, source, context, .buffer_bytes = BATCH_BYTES};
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
