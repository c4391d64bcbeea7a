/* Reads small files whole: prompts, configs and the kernel's own. */
#pragma once

#include "io/error.h"

/* Reads `path`, which may be a pipe or "-" for standard input, into memory that the caller frees. A NUL follows the
 * last byte. Fails if there are more than `limit_bytes`, leaving `*size` above that; a regular
 * file is then not read. */
status file_read_all(const char *path, size_t limit_bytes, char **bytes, size_t *size, struct error *error);

/* As file_read_all(), for text as editors save it: a byte-order mark is dropped and UTF-16 becomes UTF-8. Without
 * the mark, UTF-16 is refused. */
status file_read_text(const char *path, size_t limit_bytes, char **text, size_t *size, struct error *error);

/* Refuses text from `path` that is strewn with NULs, as UTF-16 is when it is read byte by byte. */
status text_check_narrow(const char *path, const char *text, size_t size, struct error *error);

/* How much of its start is UTF-8 without a NUL. */
size_t text_plain_bytes(const char *text, size_t size);

/* The number of the first line that is not UTF-8 text, or 0. A last character that `head -c` has cut in two may stay.
 */
size_t text_first_foreign_line(const char *text, size_t size);
