/* What sluice remembers between runs: small files in one folder, which several processes may share. Losing any of them
 * costs only speed, so nothing here fails: trouble is logged, and the caller goes on without. */
#pragma once

#include <limits.h>

#include "io/error.h"

/* What is wrong with a payload whose checksum is right, such as "it has another shape"; NULL if nothing is. */
typedef const char *state_checker(const void *context, const void *payload, size_t size);

/* A kind of file, and the thing that it is about. */
struct state_key {
    const char *folder; /* from state_folder() */
    const char *kind;   /* "census": up to 8 letters, the file's magic and the name of its subfolder */
    uint32_t version;   /* of the payload's format */
    uint64_t identity;
    state_checker *check; /* optional: a payload that fails it counts as damaged */
    const void *check_context;
};

struct state_path {
    char text[PATH_MAX];
};

/* `chosen` is --state-dir; NULL gives sluice's folder in the XDG cache, or "" without a home. It need not exist. */
struct state_path state_folder(const char *chosen);

/* Empty if `folder` is, or if it is too long: cut short, it would name something else. */
struct state_path state_join(const char *folder, const char *name);

/* Whether a path from a payload is absolute, and short enough to be one. */
bool state_path_is_sound(const char *path);

/* Those that are missing, for their owner alone. Returns 0 or an errno. */
int state_make_folders_above(struct state_path path);

struct state_path state_file(const struct state_key *key);

/* The payload, which the caller frees, or NULL. A damaged file is dropped with a log line; one of a later version is
 * left alone. */
void *state_load(const struct state_key *key, size_t *size);

/* As state_load(), but a file that is unreadable or of a later version is an error instead of a log line. */
status state_read(const struct state_key *key, void **payload, size_t *size, struct error *error);

/* Makes the new payload from the stored one, which is NULL if there is none. state_update() frees the result, and takes
 * NULL for a lack of memory. */
typedef void *state_merger(void *context, const void *stored, size_t stored_size, size_t *size);

/* Loads, merges and stores under a lock, by way of a temporary file that is synced and renamed. Fails, for a caller
 * who cares to say so, if the disk is full or read-only, the file is of a later version, or another process keeps
 * the lock for seconds. A failure leaves the file as it was. */
status state_update(const struct state_key *key, state_merger *merge, void *context, struct error *error);

/* Removes the file, whatever its version. It need not exist. */
status state_remove(const struct state_key *key, struct error *error);
