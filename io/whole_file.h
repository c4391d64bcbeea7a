/* Writes a file so that a crash at any moment leaves the old one or the new one, whole. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "io/error.h"

/* pwrite() to the last byte. Returns 0 or an errno. */
int file_write_at(int fd, const void *bytes, size_t size, uint64_t offset);

/* Creates `temporary`, which must be on the same file system and not exist, syncs it and renames it to `path`.
 * Returns 0 or an errno; on failure `path` is as it was, and nothing is left behind. */
int file_replace(const char *path, const char *temporary, mode_t mode, const void *bytes, size_t size);

/* The same for a path that a user named. A link is followed, a file that exists keeps its permissions, and a pipe or a
 * device is simply written to. */
int file_write(const char *path, const void *bytes, size_t size);
status file_write_all(const char *path, const void *bytes, size_t size, struct error *error);

/* Locks a file that was just opened as `name` in `folder`, which may be AT_FDCWD. False if another process has the
 * lock, or had it meanwhile and took the name away. */
bool file_claim(int fd, int folder, const char *name);

/* Removes a temporary file unless its writer, who has claimed it, is still alive. */
void file_remove_abandoned(int folder, const char *name);

/* A regular file that a user named and that is too large to write at once. It has a temporary name until it is whole,
 * and the next draft of that path removes a killed writer's. The functions return 0 or an errno. */
struct draft {
    FILE *file; /* NULL unless it is being written */
    char target[PATH_MAX], temporary[PATH_MAX + 32];
};

int draft_begin(struct draft *draft, const char *path);
/* On failure the target is as it was, and nothing is left behind. */
int draft_finish(struct draft *draft);
/* Does nothing to a draft that is all zeros, or finished. */
void draft_abandon(struct draft *draft);
