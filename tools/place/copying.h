/* Writes each part under a name of its own, reads all of it back, and only then renames it. */
#pragma once

#include "engine/cluster/depot.h"
#include "engine/part.h"

struct file_path unfinished_path(const char *folder, const char *source);

/* Reads from the originals in an open storage. */
struct block_source source_in(const struct storage *storage);

/* Keeps others from filling it, until the caller closes `*fd`. */
status lock_folder(const char *folder, int *fd, struct error *error);

struct filling {
    const char *folder;
    int folder_fd;                     /* from lock_folder() */
    const struct checkpoint *files;    /* the model's, of which only the names count */
    const struct part_layout *layouts; /* one for each */
    struct block_source source;
    const char *state_folder; /* where the folder is noted */
};

/* Removes the folder's parts of those files unless they have these layouts, and fails on a file of such a name that
 * sluice did not write. What is there already is kept, checked and mended. Stops at Ctrl-C, if that is held. */
status fill_folder(const struct filling *filling, struct error *error);
