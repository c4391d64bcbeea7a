/* The one way in for JSON. It accepts what Python writes and editors save, which jansson alone does not: a byte-order
 * mark, NaN and Infinity (read as null), lone surrogates (as U+FFFD), NUL in strings, and huge integers (as reals).
 * jansson cannot read a NUL in a key, so there it becomes U+FFFD too. */
#pragma once

#include <jansson.h>

#include "engine/format/faults.h"

/* `name` stands for the text in messages. The caller owns the result. */
status json_parse(const char *text, size_t size, const char *name, json_t **root, struct error *error);

/* Reads a file that came with a model. If it is what a failed download leaves, the message says so. */
status json_read(const char *path, json_t **root, struct error *error);

/* The same for a file of `folder` that a model may lack, which leaves `*root` NULL. */
status json_read_optional(const char *folder, const char *name, json_t **root, struct error *error);

/* As json_read(), for a caller that reports several files at once. */
status json_read_or_fault(const char *path, json_t **root, struct fault *fault);

/* Its first half: the file as UTF-8, which the caller frees. */
status json_read_text(const char *path, char **text, size_t *size, struct fault *fault);
