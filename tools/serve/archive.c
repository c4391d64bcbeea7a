#include "tools/serve/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "io/log.h"
#include "io/state.h"

status archive_prepare(const char *folder, struct error *error)
{
    if (!folder)
        return OK;
    struct state_path inside = state_join(folder, ".");
    int cause = state_make_folders_above(inside);
    if (!cause && access(inside.text, W_OK | X_OK) != 0)
        cause = errno;
    return cause
               ? FAIL(error, "Cannot write in %s: %s. Give --log-requests a writable folder.", folder, strerror(cause))
               : OK;
}

struct record record_begin(const char *folder, const char *id)
{
    struct record record = {.folder = folder};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t size = strftime(record.stem, sizeof record.stem, "%Y%m%d-%H%M%S", gmtime_r(&now.tv_sec, &(struct tm){0}));
    snprintf(record.stem + size, sizeof record.stem - size, "-%03ld-%s", now.tv_nsec / 1000000, id);
    return record;
}

static int append(const char *path, const char *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    ssize_t written;
    for (; size > 0 && (written = write(fd, bytes, size)) > 0; size -= (size_t)written)
        bytes += written;
    int cause = size > 0 ? errno : 0;
    close(fd);
    return cause;
}

void record_add(struct record *record, const char *suffix, const void *bytes, size_t size)
{
    if (!record->folder || size == 0)
        return;
    char name[128];
    snprintf(name, sizeof name, "%s.%s", record->stem, suffix);
    struct state_path path = state_join(record->folder, name);
    int cause = append(path.text, bytes, size);
    if (cause) {
        log_line("Cannot write %s: %s. The request is served all the same.", path.text, strerror(cause));
        record->folder = NULL;
    }
}
