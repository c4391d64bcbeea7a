/* Reads the header of a weight file from front to back, never past the file's end, and leaves the weights behind it
 * out of the page cache. Every failure is described in `fault`. */
#pragma once

#include "engine/format/faults.h"

struct header {
    struct fault *fault;
    uint64_t file_bytes;
    uint64_t position;

    int fd;
    char *buffer;
    uint64_t buffer_start, buffer_end; /* in the file */
};

/* Fails if the file is debris. Close the header either way. */
status header_open(struct header *header, const char *path, struct fault *fault);
void header_close(struct header *header);

/* Checks that `count` things of `item_bytes` each can follow. Call it before allocating by a count from the file. */
status header_expect(struct header *header, uint64_t count, uint64_t item_bytes);

status header_read(struct header *header, void *bytes, size_t size);
/* A little-endian unsigned integer of `size` bytes. */
status header_integer(struct header *header, size_t size, uint64_t *value);
