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

static int name_draft(struct draft *draft, const char *path)
{
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    *draft = (struct draft){.mode = exists ? facts.st_mode & 0777 : 0666};
    if (exists && (!realpath(path, draft->target) || access(path, W_OK) != 0))
        return errno;
    if (!exists && snprintf(draft->target, sizeof draft->target, "%s", path) >= (int)sizeof draft->target)
        return ENAMETOOLONG;
    snprintf(draft->temporary, sizeof draft->temporary, "%s.%08x.tmp", draft->target, (unsigned)scramble(clock_ns()));
    return 0;
}

static int write_named(const char *path, const void *bytes, size_t size)
{
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        return fd < 0 ? errno : write_and_close(fd, bytes, size, false);
    }
    struct draft draft;
    int failure = name_draft(&draft, path);
    return failure ? failure : file_replace(draft.target, draft.temporary, draft.mode, bytes, size);
}

status file_write_all(const char *path, const void *bytes, size_t size, struct error *error)
{
    int failure = write_named(path, bytes, size);
    if (failure)
        return FAIL(error, "Cannot write %s: %s. Name a file in a folder that is writable and has room.", path,
                    strerror(failure));
    return OK;
}

int draft_begin(struct draft *draft, const char *path)
{
    int failure = name_draft(draft, path);
    if (failure)
        return failure;
    int fd = open(draft->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, draft->mode);
    if (fd < 0)
        return errno;
    draft->file = fdopen(fd, "w");
    if (draft->file)
        return 0;
    close(fd);
    unlink(draft->temporary);
    return ENOMEM;
}

int draft_finish(struct draft *draft)
{
    int failure = fflush(draft->file) == 0 && fsync(fileno(draft->file)) == 0 ? 0 : errno;
    if (fclose(draft->file) != 0 && !failure)
        failure = errno;
    draft->file = NULL;
    if (!failure && rename(draft->temporary, draft->target) != 0)
        failure = errno;
    if (failure)
        unlink(draft->temporary);
    else
        sync_folder_of(draft->target);
    return failure;
}

void draft_abandon(struct draft *draft)
{
    if (!draft->file)
        return;
    fclose(draft->file);
    draft->file = NULL;
    unlink(draft->temporary);
}
