#include "io/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Processes that write one file at the same time. */
enum { WRITER_LIMIT = 100 };

int file_write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written =
            TEMP_FAILURE_RETRY(pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done)));
        if (written <= 0)
            return written < 0 ? errno : EIO;
        done += (size_t)written;
    }
    return 0;
}

static int write_and_close(int fd, const char *bytes, size_t size, bool sync)
{
    int failure = 0;
    for (size_t done = 0; done < size && !failure;) {
        ssize_t written = write(fd, bytes + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            failure = written == 0 ? EIO : errno;
    }
    if (!failure && sync && fsync(fd) != 0)
        failure = errno;
    if (close(fd) != 0 && !failure)
        failure = errno;
    return failure;
}

/* Its failure is not reported: the new file is in place by now, and a caller who tried again would apply a change
 * twice. */
static void sync_folder_of(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    fsync(folder);
    close(folder);
}

int file_replace(const char *path, const char *temporary, mode_t mode, const void *bytes, size_t size)
{
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return errno;
    int failure = write_and_close(fd, bytes, size, true);
    if (!failure && rename(temporary, path) != 0)
        failure = errno;
    if (failure)
        unlink(temporary);
    else
        sync_folder_of(path);
    return failure;
}

bool file_claim(int fd, int folder, const char *name)
{
    struct stat opened, named;
    bool is_busy = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    return !is_busy && fstat(fd, &opened) == 0 && fstatat(folder, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           opened.st_ino == named.st_ino;
}

void file_remove_abandoned(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    /* Where there are no locks, nothing tells that its writer is gone. */
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && file_claim(fd, folder, name))
        unlinkat(folder, name, 0);
    close(fd);
}

/* Takes the first name that no living writer has, and so the room of a killed one's file. Returns -1 and sets errno if
 * it cannot. */
static int create_temporary(struct draft *draft, mode_t mode)
{
    for (unsigned number = 1; number <= WRITER_LIMIT; number++) {
        snprintf(draft->temporary, sizeof draft->temporary, "%s.sluice-%u.tmp", draft->target, number);
        file_remove_abandoned(AT_FDCWD, draft->temporary);
        int fd = open(draft->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd < 0 ? errno != EEXIST : file_claim(fd, AT_FDCWD, draft->temporary))
            return fd;
        if (fd >= 0)
            close(fd);
    }
    errno = EEXIST;
    return -1;
}

int file_write(const char *path, const void *bytes, size_t size)
{
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        return fd < 0 ? errno : write_and_close(fd, bytes, size, false);
    }
    struct draft draft;
    int failure = draft_begin(&draft, path);
    if (!failure)
        failure = fwrite(bytes, 1, size, draft.file) == size ? draft_finish(&draft) : errno;
    draft_abandon(&draft);
    return failure;
}

status file_write_all(const char *path, const void *bytes, size_t size, struct error *error)
{
    int failure = file_write(path, bytes, size);
    if (failure)
        return FAIL(error, "Cannot write %s: %s. Name a file in a folder that is writable and has room.", path,
                    strerror(failure));
    return OK;
}

int draft_begin(struct draft *draft, const char *path)
{
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    *draft = (struct draft){0};
    if (exists && (!realpath(path, draft->target) || access(path, W_OK) != 0))
        return errno;
    if (!exists && snprintf(draft->target, sizeof draft->target, "%s", path) >= (int)sizeof draft->target)
        return ENAMETOOLONG;
    int fd = create_temporary(draft, exists ? facts.st_mode & 0777 : 0666);
    if (fd < 0)
        return errno;
    draft->file = fdopen(fd, "w");
    if (draft->file)
        return 0;
    unlink(draft->temporary);
    close(fd);
    return ENOMEM;
}

/* Here and below, the file is closed last: its lock guards the temporary name. */
int draft_finish(struct draft *draft)
{
    if (fflush(draft->file) != 0 || fsync(fileno(draft->file)) != 0 || rename(draft->temporary, draft->target) != 0) {
        int failure = errno;
        draft_abandon(draft);
        return failure;
    }
    fclose(draft->file);
    draft->file = NULL;
    sync_folder_of(draft->target);
    return 0;
}

void draft_abandon(struct draft *draft)
{
    if (!draft->file)
        return;
    unlink(draft->temporary);
    fclose(draft->file);
    draft->file = NULL;
}
