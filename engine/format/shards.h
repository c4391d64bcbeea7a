/* Reads the headers of a model's weight files together, with a result that is the same as if it went one by one. */
#pragma once

#include "engine/format/catalog.h"

/* The functions are called from several threads at once. */
struct shards {
    size_t count;
    const void *context;
    /* Where a file belongs, counted from 0. */
    struct file_path (*path_of)(const struct shards *shards, size_t index);
    /* Fills an empty catalog with what one open file holds, and ends with catalog_check_places(). */
    status (*read)(const struct shards *shards, size_t index, struct header *header, struct catalog *own);
};

/* Adds the files and their tensors, and the first one's settings. Of a file that has a fault, it adds only the tensors
 * that could be read. */
void shards_read(const struct shards *shards, struct catalog *catalog, struct faults *faults);
