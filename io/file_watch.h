/* Tells whether an open file still holds what it did. Deleting it, or renaming another over it, does no harm: the
 * descriptor keeps the old contents. Writing to it does. Calls on one watch never overlap. */
#pragma once

#include "io/weight_file.h"

struct file_stamp {
    uint64_t bytes, written_ns, touched_ns; /* size, mtime and ctime */
};

struct file_watch {
    struct file_stamp stamp;
    uint64_t sample_hash;
    int verdict;
};

status file_watch_start(struct file_watch *watch, const struct weight_file *file, struct error *error);

/* Returns 0 if all that was read so far is of the same contents. Otherwise an errno, which is for good ENODATA once the
 * file has shrunk, and ESTALE once it has been written to. */
int file_watch_check(struct file_watch *watch, const struct weight_file *file);
