/* Recognises what failed downloads leave in a file's place, and the formats that people take for models. */
#pragma once

#include "engine/format/faults.h"
#include "engine/format/paths.h"

enum content { CONTENT_WEIGHTS, CONTENT_JSON };

/* OK if `path` is a readable file whose first bytes are nothing known to be wrong. It never blocks on a pipe. */
status debris_check(const char *path, enum content expected, struct fault *fault);

/* `path` less the ending, such as ".part", that a download tool gives a file until it is whole. */
struct file_path finished_name(const char *path);

/* Whether `path` exists, as it is or with such an ending. */
bool was_started(const char *path);
