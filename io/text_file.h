/* Reads small files whole: prompts, configs and the kernel's own. */
#pragma once

#include "io/error.h"

/* Reads `path`, which may be a pipe or "-" for standard input, into memory that the caller frees. A NUL follows the
 * last byte. Fails if there are more than `limit_bytes`, leaving `*size` above that. */
status file_read_all(const char *path, size_t limit_bytes, char **bytes, size_t *size, struct error *error);

/* As file_read_all(), for text as editors save it: a byte-order mark is dropped and UTF-16 becomes UTF-8. */
status file_read_text(const char *path, size_t limit_bytes, char **text, size_t *size, struct error *error);
