/* Several files in one input. Each starts with a line "=== NAME ZEROS", and is the bytes up to the next such line, then
 * a hole of ZEROS bytes for its weights, if any. A .safetensors file that starts with '{' gets its length in front,
 * so that a header may grow. bundle.py writes seeds in this form. */
#pragma once

#include "engine/format/checkpoint.h"
#include "engine/format/paths.h"

enum { BUNDLE_FILE_LIMIT = 8 };

struct bundle {
    struct span prelude; /* what comes before the first file */
    struct file_path files[BUNDLE_FILE_LIMIT];
    size_t file_count;
};

/* Writes the files into a folder under TMPDIR, and silences the log. */
void bundle_unpack(const uint8_t *input, size_t size, struct bundle *bundle);
void bundle_remove(const struct bundle *bundle);

/* What a user would name: a first file that is GGUF, or else the folder. */
const char *bundle_model(const struct bundle *bundle);
