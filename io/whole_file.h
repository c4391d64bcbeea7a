/* Writes a small file so that a crash at any moment leaves the old one or the new one, whole. */
#pragma once

#include <sys/types.h>

#include "io/error.h"

/* Creates `temporary`, which must be on the same file system and not exist, syncs it and renames it to `path`.
 * Returns 0 or an errno; on failure `path` is as it was, and nothing is left behind. */
int file_replace(const char *path, const char *temporary, mode_t mode, const void *bytes, size_t size);

/* The same for a path that a user named. A link is followed, a file that exists keeps its permissions, and a pipe or a
 * device is simply written to. */
status file_write_all(const char *path, const void *bytes, size_t size, struct error *error);
