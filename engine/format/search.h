/* Gathers the models that lie in a folder, or that a name may stand for. */
#pragma once

#include "engine/format/pool.h"
#include "engine/format/stores.h"

struct candidate {
    const char *path; /* a safetensors folder, a manifest, or a GGUF file or first shard, whole, there or not */
    const char *name; /* NULL, unless the path says nothing */
};

/* Starts zeroed but for its wishes. Of the models that match, it keeps those that match best. */
struct search {
    const char *wanted;      /* a path, a file's name or a quantization; "" for any model */
    bool wants_all;          /* also those that a name passes over: older revisions, tags, GGUF beside safetensors */
    struct file_path barren; /* the first repository of the name that was sought to have no model; or empty */
    struct candidate *candidates;
    size_t count;
    unsigned best_match;
    bool out_of_memory;
    struct pool pool;
};

void search_folder(struct search *search, const char *folder);
void search_entry(struct search *search, const struct store_entry *entry);
/* `name` is OWNER/REPO or REPO, in any case. */
void search_store(struct search *search, const struct store *store, const char *name);
void search_release(struct search *search);

/* The current snapshot if `folder` is a repository in a Hugging Face cache, or else the folder itself. */
struct file_path current_snapshot(const char *folder);
