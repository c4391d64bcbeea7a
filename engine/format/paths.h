/* Paths as values, and the names of shards. No path that they return has its links resolved: in a Hugging Face cache
 * only the links have meaningful names. */
#pragma once

#include <dirent.h>
#include <limits.h>

#include "io/base.h"

/* A path that does not fit is cut to a length that the kernel refuses, so it never names another file. */
struct file_path {
    char text[PATH_MAX + 1];
};

struct file_path path_format(const char *format, ...) PRINTF_LIKE(1);
struct file_path path_join(const char *folder, const char *name);
/* "." for a bare name. */
struct file_path path_parent(const char *path);
/* From the root, without "." and doubled or trailing slashes. */
struct file_path path_absolute(const char *path);
/* With a leading "~" replaced by the home folder, where quotes kept the shell from doing it. */
struct file_path path_expand(const char *path);
/* As one word of a shell command. */
struct file_path path_quote(const char *path);
/* What follows `folder` in `path`: "" for the folder itself, NULL for something outside it. */
const char *path_below(const char *path, const char *folder);
/* The last component. */
const char *path_name(const char *path);

/* A dangling link exists. */
bool path_exists(const char *path);
bool path_is_folder(const char *path);
/* Whether it is a link to a folder that it lies in. */
bool path_leads_back(const char *path);

/* The first line of a small regular file, less the spaces at its end; empty if there is none. */
struct file_path first_line_of(const char *path);

/* Both ignore case. */
bool has_prefix(const char *text, const char *prefix);
bool has_suffix(const char *text, const char *suffix);

/* By its name alone. Vision projectors, importance matrices and draft heads are GGUF files too, but no models. */
bool is_gguf_model(const char *path);

/* A folder's entries in natural order, less the hidden ones. One that cannot be read has none. */
struct listing {
    struct dirent **entries;
    size_t count;
};

struct listing listing_read(const char *folder);
void listing_release(struct listing *listing);

/* A path such as NAME-00003-of-00008.gguf, taken apart. It points into that path. */
struct shard_name {
    const char *path;
    int stem_length;    /* up to the number */
    int digit_count;    /* to which the number is padded */
    const char *ending; /* "-of-00008.gguf" */
    uint32_t number, count;
};

enum { SHARD_LIMIT = UINT16_MAX };

bool shard_name_parse(const char *path, struct shard_name *name);
struct file_path shard_path(const struct shard_name *name, uint32_t number);
/* `path` itself if it is no shard. */
struct file_path first_shard_path(const char *path);
