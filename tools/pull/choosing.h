/* Picks the files of one model from a listing. */
#pragma once

#include "tools/pull/listing.h"

/* Sets `chosen` on at least one file, all in one folder. `wanted` is a path, a file name, a subfolder, a quantization
 * or empty. Where that leaves a choice, the message lists the models with `sluice COMMAND` for each. */
status choose_files(struct repository *repository, const char *wanted, const char *command, struct error *error);

bool is_gguf(const char *path);
bool is_weights(const char *path);
