/* The folders where download tools keep models. */
#pragma once

#include "engine/format/paths.h"

enum store_layout {
    STORE_NESTED, /* OWNER/REPO/ */
    STORE_HUB,    /* models--OWNER--REPO/snapshots/REVISION/ */
    STORE_FLAT,   /* OWNER_REPO_FILE, as llama.cpp named its downloads before it took to the hub's layout */
    STORE_OLLAMA, /* manifests/HOST/OWNER/NAME/TAG, which name files in blobs/ */
};

struct store {
    enum store_layout layout;
    struct file_path folder; /* absolute; it need not exist */
    const char *tool;        /* that fills it */
};

enum { STORE_LIMIT = 18, MANIFEST_DEPTH = 4 };

struct stores {
    struct store items[STORE_LIMIT];
    size_t count;
};

/* In the order in which they are searched. */
void stores_list(struct stores *stores);
/* Whether that store shares its folder with the one before. */
bool stores_repeat_folder(const struct stores *stores, size_t index);

/* OWNER/REPO, or empty. */
struct repository {
    char text[2 * NAME_MAX + 2];
};

/* Each takes a name as its layout spells it. `*file` becomes what follows the repository. */
struct repository repository_of_nested(const char *owner, const char *name);
struct repository repository_of_hub(const char *name);
struct repository repository_of_flat(const char *folder, const char *name, const char **file);

/* A repository's folder, one of its files in a flat store, or a manifest. */
struct store_entry {
    const struct store *store;
    struct repository repository; /* empty for what was put there by hand */
    const char *path;
    const char *file; /* in a flat store, the name less the repository; otherwise NULL */
};

typedef void store_visitor(void *context, const struct store_entry *entry);

void store_walk(const struct store *store, store_visitor *visit, void *context);

/* Whether `text` could be an OWNER/REPO, and so is safe to show and to paste into a shell. */
bool is_repository(const char *text);
