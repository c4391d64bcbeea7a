#include "io/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/clock.h"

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

static int write_named(const char *path, const void *bytes, size_t size)
{
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    if (exists && !S_ISREG(facts.st_mode)) {
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        return fd < 0 ? errno : write_and_close(fd, bytes, size, false);
    }
    char resolved[PATH_MAX], temporary[PATH_MAX + 32];
    if (exists && (!realpath(path, resolved) || access(path, W_OK) != 0))
        return errno;
    const char *target = exists ? resolved : path;
    snprintf(temporary, sizeof temporary, "%s.%08x.tmp", target, (unsigned)scramble(clock_ns()));
    return file_replace(target, temporary, exists ? facts.st_mode & 0777 : 0666, bytes, size);
}

status file_write_all(const char *path, const void *bytes, size_t size, struct error *error)
{
    int failure = write_named(path, bytes, size);
    if (failure)
        return FAIL(error, "Cannot write %s: %s. Name a file in a folder that is writable and has room.", path,
                    strerror(failure));
    return OK;
}
