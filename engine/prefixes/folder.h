/* The names of records in their folder. A name tells its node, so listing the folder yields the tree; a file's time is
 * that of its last use. Files of other names are never touched. */
#pragma once

#include "engine/prefixes/tree.h"
#include "io/state.h"

struct filed {
    struct node node;
    uint64_t series; /* the first half of its root */
    uint64_t bytes;
};

struct state_path folder_path(const char *folder, const struct filed *filed);

/* Replaces the tree's nodes with a `struct filed` for each record, of any series, and returns their bytes. No use is
 * later than `latest_ns`. What killed writers have left is removed. */
uint64_t folder_list(const char *folder, uint64_t latest_ns, struct tree *tree);

/* When a name in it last changed; 0 if it is absent. */
uint64_t folder_changed_ns(const char *folder);

/* Creates a file under a temporary name, which is safe from folder_list() while it is open. Returns -1 and sets errno
 * if it cannot. */
int folder_begin_file(const char *folder, struct state_path *path);

void folder_note_use(const char *path, uint64_t used_ns);
void folder_sync(const char *folder);
