/* File names, and the changes to folders that a pull makes. */
#pragma once

#include "engine/format/paths.h"
#include "io/error.h"

#define PART_SUFFIX ".part"

void drop_final_slashes(char *path);

/* Whether the last component matches a shell pattern, in any case. */
bool name_matches(const char *path, const char *pattern);

/* An absolute path itself, or the closest folder above it that is there. */
struct file_path nearest_existing(const char *path);

/* Makes the folders up to the last slash. */
status make_parents(const char *path, struct error *error);

/* Whether the file is empty, a Git LFS pointer or a server's error page. */
bool is_download_litter(const char *path);

/* Renames `from` to the first free one of NAME.old, NAME.old2 and so on, and logs that. */
status set_aside(const char *from, const char *name, struct error *error);

/* Frees a name. A link or litter is removed, and anything else is set aside. */
status make_way(const char *path, struct error *error);

status write_small_file(const char *path, const char *text, struct error *error);

/* Fails with the cure for errno, after an attempt to change `path`. */
status fail_to_write(const char *path, struct error *error);
