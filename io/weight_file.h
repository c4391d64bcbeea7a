/* A model's files, open for reading past the page cache. */
#pragma once

#include "io/error.h"

/* Direct reads start, end and land on multiples of this. */
#define BLOCK_BYTES UINT64_C(4096)

struct weight_file {
    const char *path; /* the caller's, and it outlives the file */
    uint64_t bytes;
    int fd;
    bool direct;
};

/* Opens files whose `path` and `bytes` are set, trying a direct read on each. Where that is refused it falls back on
 * buffered reads, and logs so once. On failure none is left open. */
status weight_files_open(struct weight_file *files, size_t count, struct error *error);
/* One of them. `*logged` says whether the fallback has been logged. */
status weight_file_open(struct weight_file *file, bool *logged, struct error *error);
void weight_files_close(struct weight_file *files, size_t count);

/* Drops what a buffered read has left in the page cache. */
void weight_file_forget(const struct weight_file *file, uint64_t offset, uint64_t bytes);
