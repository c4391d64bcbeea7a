#include "io/weight_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/log.h"

/* Some file systems accept O_DIRECT and then refuse the first read. Returns 0 or the reason. */
static int open_direct(struct weight_file *file)
{
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_DIRECT);
    if (file->fd < 0)
        return errno;
    alignas(BLOCK_BYTES) uint8_t block[BLOCK_BYTES];
    if (pread(file->fd, block, sizeof block, 0) >= 0)
        return 0;
    int reason = errno;
    close(file->fd);
    return reason;
}

status weight_file_open(struct weight_file *file, bool *logged, struct error *error)
{
    int refusal = open_direct(file);
    file->direct = refusal == 0;
    if (!file->direct) {
        file->fd = open(file->path, O_RDONLY | O_CLOEXEC);
        if (file->fd < 0)
            return FAIL(error, "Cannot open %s: %s. %s", file->path, strerror(errno),
                        errno == EMFILE ? "Raise the limit on open files (ulimit -n)."
                                        : "Check that it is still there, and its permissions.");
        posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);
        if (!*logged)
            log_line("Direct I/O is refused for %s (%s): using buffered reads, which are slower.", file->path,
                     strerror(refusal));
        *logged = true;
    }
    struct stat info;
    if (fstat(file->fd, &info) == 0 && (uint64_t)info.st_size == file->bytes)
        return OK;
    close(file->fd);
    return FAIL(error, "%s changed while the model was being opened. Let whatever writes it finish, then start again.",
                file->path);
}

status weight_files_open(struct weight_file *files, size_t count, struct error *error)
{
    bool logged = false;
    for (size_t i = 0; i < count; i++) {
        if (weight_file_open(&files[i], &logged, error) != OK) {
            weight_files_close(files, i);
            return FAILED;
        }
    }
    return OK;
}

void weight_files_close(struct weight_file *files, size_t count)
{
    for (size_t i = 0; i < count; i++)
        close(files[i].fd);
}

void weight_file_forget(const struct weight_file *file, uint64_t offset, uint64_t bytes)
{
    if (!file->direct)
        posix_fadvise(file->fd, (off_t)offset, (off_t)bytes, POSIX_FADV_DONTNEED);
}
