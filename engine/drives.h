/* Finds a model's files on the drives that the user named or `place` filled, and opens them and the drives. */
#pragma once

#include "cache/storage.h"
#include "engine/format/checkpoint.h"
#include "io/drive_spec.h"

struct drives_setup {
    const struct checkpoint *checkpoint; /* it outlives the storage */
    const struct drive_spec *specs;
    size_t spec_count;
    const char *state_folder;
    enum io_mode io;
    uint64_t identity;
    bool ignores_parts;   /* as `place` does, which makes them anew */
    bool lacks_originals; /* the checkpoint's files are only names and sizes, and there may be parts of them */
};

/* For checkpoint_open_spread(). */
struct drive_folders {
    const char *items[DRIVE_LIMIT + 1];
};

static inline struct drive_folders drive_folders(const struct drive_spec *specs, size_t count)
{
    struct drive_folders folders = {0};
    for (size_t s = 0; s < count; s++)
        folders.items[s] = specs[s].folder;
    return folders;
}

/* Folders on the same disks count as one drive, unless they have a cap. A file there that has the name of one of the
 * model's but other contents is refused; in a folder that was only noted, it is passed over with a log line. Close the
 * storage after a failure too. */
status drives_open(const struct drives_setup *setup, struct storage *storage, struct error *error);
void drives_close(struct storage *storage);

/* Adds one file that has no copies, with the number after the model's own. Call it once at most, before any reading. */
status drives_add(struct storage *storage, const struct checkpoint_file *file, const char *state_folder,
                  enum io_mode io, struct error *error);
