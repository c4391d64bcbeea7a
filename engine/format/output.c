#include "engine/format/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The drive idles between chunks while two threads wake, which on a busy machine takes milliseconds. */
enum { CHUNK_BYTES = 32 * MIB, BUFFER_BYTES = 2 * CHUNK_BYTES, SECTOR_BYTES = 4 * KIB };

static bool is_direct(int fd)
{
    return (fcntl(fd, F_GETFL) & O_DIRECT) != 0;
}

static void *flush(void *context)
{
    struct output *output = context;
    int fd = output->fd;
    for (uint64_t at = output->flush_start; at < output->flush_end && !output->failure;) {
        ssize_t written = pwrite(fd, output->buffers + at % BUFFER_BYTES, output->flush_end - at, (off_t)at);
        int cause = written == 0 ? EIO : errno;
        if (written > 0)
            at += (uint64_t)written;
        /* Some file systems accept the flag and refuse the write. */
        else if (cause != EINTR && (cause != EINVAL || !is_direct(fd) || fcntl(fd, F_SETFL, 0) != 0))
            output->failure = cause;
    }
    if (!output->failure && !is_direct(fd)) {
        output->failure = fdatasync(fd) == 0 ? 0 : errno;
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    }
    return NULL;
}

static int await_flush(struct output *output)
{
    if (output->is_running)
        pthread_join(output->thread, NULL);
    output->is_running = false;
    return output->failure;
}

static int start_flush(struct output *output)
{
    if (await_flush(output) != 0)
        return output->failure;
    output->flush_start = output->flush_end;
    output->flush_end = output->position;
    output->is_running = pthread_create(&output->thread, NULL, flush, output) == 0;
    if (!output->is_running)
        flush(output);
    return 0;
}

int output_start(struct output *output, int fd)
{
    *output = (struct output){.fd = fd, .buffers = aligned_alloc(SECTOR_BYTES, BUFFER_BYTES)};
    fcntl(fd, F_SETFL, O_DIRECT); /* where this fails, flush() empties the cache after each chunk */
    return output->failure = output->buffers ? 0 : ENOMEM;
}

int output_put(struct output *output, const void *bytes, size_t size)
{
    int failure = 0;
    for (size_t done = 0; done < size && !failure;) {
        size_t part = MIN(size - done, CHUNK_BYTES - output->position % CHUNK_BYTES);
        memcpy(output->buffers + output->position % BUFFER_BYTES, (const char *)bytes + done, part);
        done += part;
        output->position += part;
        if (output->position % CHUNK_BYTES == 0)
            failure = start_flush(output);
    }
    return failure;
}

int output_pad(struct output *output, uint64_t alignment)
{
    int failure = 0;
    while (!failure && output->position % alignment != 0)
        failure = output_put(output, "", 1);
    return failure;
}

int output_finish(struct output *output, uint64_t file_bytes)
{
    if (await_flush(output) == 0 && output_pad(output, SECTOR_BYTES) == 0)
        start_flush(output);
    int failure = await_flush(output);
    free(output->buffers);
    if (!failure && (ftruncate(output->fd, (off_t)file_bytes) != 0 || fdatasync(output->fd) != 0))
        failure = errno;
    return failure;
}
