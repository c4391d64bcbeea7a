/* Reads a file from front to back past the page cache, with the next reads in flight while the caller works. */
#pragma once

#include "io/drive.h"

enum { STREAM_DEPTH = 4 };
#define STREAM_PIECE_BYTES (2 * MIB)
#define STREAM_MEMORY_BYTES (STREAM_DEPTH * STREAM_PIECE_BYTES)

/* Takes each piece once, in order. All but the last have STREAM_PIECE_BYTES. */
typedef void stream_taker(void *context, uint64_t offset, const uint8_t *bytes, size_t size);

/* The drive must be idle, and is left so. `memory` has STREAM_MEMORY_BYTES, aligned to BLOCK_BYTES. Returns 0 or an
 * errno, which is ENODATA if the file has shrunk. */
int stream_file(struct drive *drive, const struct weight_file *file, uint8_t *memory, stream_taker *take,
                void *context);
