#include "engine/format/header.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/debris.h"
#include "io/units.h"

/* The largest published headers take a few tens of megabytes. */
enum { BUFFER_BYTES = 256 * KIB, HEADER_LIMIT_BYTES = 256 * MIB };

static status unreadable(struct header *header)
{
    return FAULT(header->fault, CURE_STATED, "cannot be read: %s. Check the drive.", strerror(errno));
}

status header_open(struct header *header, const char *path, struct fault *fault)
{
    *header = (struct header){.fault = fault, .fd = -1};
    TRY(debris_check(path, CONTENT_WEIGHTS, fault));
    struct stat facts;
    header->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (header->fd < 0 || fstat(header->fd, &facts) != 0)
        return unreadable(header);
    header->file_bytes = (uint64_t)facts.st_size;
    posix_fadvise(header->fd, 0, 0, POSIX_FADV_RANDOM);
    header->buffer = malloc(BUFFER_BYTES);
    return header->buffer ? OK : FAULT_NO_MEMORY(fault);
}

void header_close(struct header *header)
{
    if (header->fd >= 0) {
        posix_fadvise(header->fd, (off_t)header->position, BUFFER_BYTES, POSIX_FADV_DONTNEED);
        close(header->fd);
    }
    free(header->buffer);
}

status header_expect(struct header *header, uint64_t count, uint64_t item_bytes)
{
    uint64_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > HEADER_LIMIT_BYTES - header->position)
        return FAULT_DAMAGED(header->fault,
                             "its header gives an impossible length before byte %" PRIu64 "; a header may have %s.",
                             header->position, size_text(HEADER_LIMIT_BYTES).text);
    if (header->position + bytes > header->file_bytes)
        return FAULT(header->fault, CURE_FETCH,
                     "ends inside its header, with %" PRIu64 " of at least %" PRIu64
                     " bytes: the download did not finish.",
                     header->file_bytes, header->position + bytes);
    return OK;
}

static status refill(struct header *header)
{
    ssize_t got = TEMP_FAILURE_RETRY(pread(header->fd, header->buffer, BUFFER_BYTES, (off_t)header->position));
    if (got < 0)
        return unreadable(header);
    if (got == 0)
        return FAULT(header->fault, CURE_STATED, "shrank while it was read. Wait until nothing writes to it.");
    header->buffer_start = header->position;
    header->buffer_end = header->position + (uint64_t)got;
    return OK;
}

status header_read(struct header *header, void *bytes, size_t size)
{
    TRY(header_expect(header, size, 1));
    while (size > 0) {
        if (header->position == header->buffer_end)
            TRY(refill(header));
        size_t part = MIN(size, header->buffer_end - header->position);
        bytes = mempcpy(bytes, header->buffer + (header->position - header->buffer_start), part);
        header->position += part;
        size -= part;
    }
    return OK;
}

status header_integer(struct header *header, size_t size, uint64_t *value)
{
    uint64_t stored = 0;
    status result = header_read(header, &stored, size);
    *value = le64toh(stored);
    return result;
}
