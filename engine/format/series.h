/* The names of the files in a folder that colibri converted: out-00000.safetensors and on, with no total and no index.
 * Further series count for themselves: out-idx-00000 has an indexer, and out-mtp-00000 a layer that drafts. */
#pragma once

#include "engine/format/paths.h"

#define COLIBRI_SCALES ".qs" /* ends the name of a tensor of scales there */

enum series { SERIES_MAIN, SERIES_INDEXER, SERIES_DRAFT, SERIES_COUNT };

/* SERIES_COUNT for any other file. */
enum series series_of(const char *path, uint32_t *number);
struct file_path series_name(enum series series, uint32_t number);

/* Whether there is no need to read the file: it drafts and the model is wanted, or the other way round; or it is empty,
 * as where all that its source held was left out. If it should not be empty, its tensors will be missed. */
bool series_file_is_idle(const char *path, bool wants_drafts);

bool series_is_in_folder(enum series series, const char *folder);
