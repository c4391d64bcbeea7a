/* Fills a new file from front to back, past the page cache. The drive takes one chunk while the caller makes the next.
 * Functions return 0 or an errno. */
#pragma once

#include <pthread.h>

#include "io/base.h"

struct output {
    int fd;
    char *buffers; /* two chunks, used in turn */
    uint64_t position;

    /* The chunk on its way to the drive. The thread owns these while it runs. */
    pthread_t thread;
    bool is_running;
    uint64_t flush_start, flush_end;
    int failure;
};

/* The descriptor stays the caller's. Call output_finish() whatever happens. */
int output_start(struct output *output, int fd);
int output_put(struct output *output, const void *bytes, size_t size);
/* Adds zeros up to a multiple of `alignment`. */
int output_pad(struct output *output, uint64_t alignment);
/* Writes the rest, leaves a hole up to `file_bytes`, and waits until the drive has it all. */
int output_finish(struct output *output, uint64_t file_bytes);
