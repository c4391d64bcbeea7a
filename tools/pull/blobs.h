/* The Hugging Face caches of this machine, in which a file is a blob named for its checksum. */
#pragma once

#include "engine/format/paths.h"

/* The path of a readable blob of that name and size, under any repository; empty if there is none. It is not read. */
struct file_path blob_find(const char *checksum, uint64_t size);
