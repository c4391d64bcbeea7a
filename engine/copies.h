/* Opens one copy of a model's file, and checks it against the original. Errors give the cause, and leave the cure to
 * the caller; after one there is nothing to close. `*logged` is as for weight_file_open(). */
#pragma once

#include "cache/storage.h"

status copy_open_original(const char *path, uint64_t bytes, bool *logged, struct copy *copy, struct error *error);
/* These two compare `sample_count` blocks, which is 2 or more, or 0 if the original is not at hand. */
status copy_open_whole(const char *path, const struct weight_file *original, unsigned sample_count, bool *logged,
                       struct copy *copy, struct error *error);
status copy_open_part(const char *path, const struct weight_file *original, uint64_t identity, unsigned sample_count,
                      bool *logged, struct copy *copy, struct error *error);
void copy_close(struct copy *copy);
