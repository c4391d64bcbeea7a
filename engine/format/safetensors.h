/* Folders as transformers saves them: config.json, safetensors files and, if these are several, mostly an index. Each
 * file is a length, a JSON header of that length, and the weights. */
#pragma once

#include "engine/format/catalog.h"

#define SAFETENSORS_EXTENSION ".safetensors"
#define SAFETENSORS_SINGLE_NAME "model.safetensors"
#define SAFETENSORS_INDEX_ENDING ".safetensors.index.json"
#define SAFETENSORS_INDEX_NAME "model" SAFETENSORS_INDEX_ENDING
#define CONFIG_NAME "config.json"

/* Reads the model in `folder`. `file`, unless it is empty, names a weight file or index there that belongs to it. */
void safetensors_read(struct catalog *catalog, const char *folder, const char *file, struct faults *faults);

/* The two parts of that: one weight file, and a JSON file as settings with dotted keys that start with `prefix`. */
status safetensors_read_file(struct header *header, struct catalog *catalog);
status config_read(struct catalog *catalog, const char *path, const char *prefix, struct fault *fault);

/* NULL if there is no such dtype. */
const struct stored_type *safetensors_dtype(const char *name);
