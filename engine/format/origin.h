/* Where a model's files were downloaded from, as far as their place tells, and so how to fetch them again. */
#pragma once

#include "engine/format/stores.h"
#include "io/error.h"

struct origin {
    struct repository repository; /* empty if it is unknown */
    struct file_path root;        /* the folder that stands for the repository's top */
    bool is_hub_snapshot;
};

/* Paths are absolute here. */
struct origin origin_of(const char *folder);

/* The size of a file as published, where the Hugging Face cache has noted it, or else 0. */
uint64_t origin_published_bytes(const char *path);

/* Ends a message with the command that fetches the model in `folder`. `file` is its GGUF file there, or NULL. */
void origin_append_cure(const char *folder, const char *file, struct error *error);
