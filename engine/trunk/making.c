#include "engine/trunk/making.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "engine/trunk/filling.h"
#include "engine/trunk/folder.h"
#include "io/log.h"
#include "io/units.h"

enum { LOCK_RETRY_MICROSECONDS = 20000 };

/* Leaves `*flaw` alone if there is no such file. */
static status read_header(const char *path, struct trunk_header *header, const char **flaw, struct error *error)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return OK;
    if (fd < 0)
        return FAIL(error, "Cannot open %s: %s. Delete it, or name another --trunk-dir.", path, strerror(errno));
    status result = trunk_header_read(fd, path, header, flaw, error);
    close(fd);
    return result;
}

status trunk_find(const sluice_model *model, struct trunk_header *header, bool *is_whole, struct error *error)
{
    header->done_bytes = 0;
    TRY(read_header(trunk_path(model, model->trunk.choice.grade).text, header, &(const char *){NULL}, error));
    *is_whole = header->done_bytes == header->file_bytes;
    return OK;
}

static status await_lock(const sluice_model *model, int lock, sluice_watcher watcher, struct error *error)
{
    for (bool is_told = false; flock(lock, LOCK_EX | LOCK_NB) != 0; is_told = true) {
        if (errno != EWOULDBLOCK)
            return trunk_folder_refusal(model, errno, error);
        if (!is_told)
            log_line("Another process is quantizing a trunk in %s. Waiting for it.", model->trunk.folder.text);
        struct trunk_header theirs = model->trunk.header;
        read_header(trunk_unfinished_path(model, model->trunk.choice.grade).text, &theirs, &(const char *){NULL},
                    error);
        if (watcher.progress && !watcher.progress(watcher.context, theirs.done_bytes, theirs.file_bytes)) {
            error_set(error, "Interrupted.");
            return CANCELLED;
        }
        usleep(LOCK_RETRY_MICROSECONDS);
    }
    return OK;
}

status trunk_lock(const sluice_model *model, sluice_watcher watcher, int *lock, struct error *error)
{
    struct state_path path = state_join(model->trunk.folder.text, "trunk.lock");
    if (!*path.text)
        return FAIL(error, "There is no folder for the quantized trunk. Name one with --trunk-dir.");
    int failure = state_make_folders_above(path);
    *lock = failure ? -1 : open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (*lock < 0)
        return trunk_folder_refusal(model, failure ? failure : errno, error);
    status result = await_lock(model, *lock, watcher, error);
    if (result != OK)
        close(*lock);
    return result;
}

/* Leaves the file only if `header` then tells how far it has come. */
static status read_or_drop(const char *path, struct trunk_header *header, struct error *error)
{
    const char *flaw = NULL;
    TRY(read_header(path, header, &flaw, error));
    if (flaw) {
        log_line("%s was dropped: %s.", path, flaw);
        unlink(path);
    }
    return OK;
}

/* Takes all of the room at once, where the file system can. Returns 0 or an errno. */
static int begin(int fd, const struct trunk_header *header)
{
    if (fallocate(fd, 0, 0, (off_t)header->file_bytes) != 0 && errno != EOPNOTSUPP)
        return errno;
    return ftruncate(fd, (off_t)header->file_bytes) != 0 ? errno : trunk_header_write(fd, header);
}

static status fill_unfinished(const sluice_model *model, const char *path, struct trunk_header *header,
                              sluice_watcher watcher, struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return trunk_folder_refusal(model, errno, error);
    int failure = header->done_bytes == 0 ? begin(fd, header) : 0;
    if (failure)
        unlink(path);
    status result =
        failure ? trunk_folder_refusal(model, failure, error) : trunk_fill(model, fd, header, watcher, error);
    close(fd);
    return result;
}

status trunk_make(const sluice_model *model, struct trunk_header *header, sluice_watcher watcher, struct error *error)
{
    enum grade grade = model->trunk.choice.grade;
    struct file_path path = trunk_path(model, grade), unfinished = trunk_unfinished_path(model, grade);
    TRY(read_or_drop(path.text, header, error));
    header->done_bytes = header->checksum = 0;
    TRY(read_or_drop(unfinished.text, header, error));
    if (header->done_bytes > 0)
        log_line("Going on with quantizing the trunk: %s of %s are done.", size_text(header->done_bytes).text,
                 size_text(header->file_bytes).text);
    else
        log_line("Quantizing the trunk into %s (%s). This is done once.", path.text,
                 size_text(header->file_bytes).text);
    TRY(fill_unfinished(model, unfinished.text, header, watcher, error));
    return rename(unfinished.text, path.text) == 0 ? OK : trunk_folder_refusal(model, errno, error);
}
