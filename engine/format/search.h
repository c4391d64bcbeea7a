/* Gathers the models that lie in a folder, or that a name may stand for. */
#pragma once

#include "engine/format/pool.h"
#include "engine/format/stores.h"

struct candidate {
    const char *path; /* a safetensors folder, or a GGUF file or first shard, which need not be whole or there */
    const char *name; /* NULL, unless the path says nothing */
};

/* Starts zeroed but for `wanted`. Of the models that match, it keeps those that match best. */
struct search {
    const char *wanted; /* a path, a file's name or a quantization; "" for any model */
    struct candidate *candidates;
    size_t count;
    unsigned best_match;
    bool out_of_memory;
    struct pool pool;
};

void search_folder(struct search *search, const char *folder);
/* `name` is OWNER/REPO or REPO, in any case. */
void search_store(struct search *search, const struct store *store, const char *name);
void search_release(struct search *search);

/* The current snapshot if `folder` is a repository in a Hugging Face cache, or else the folder itself. */
struct file_path current_snapshot(const char *folder);
