#include "engine/format/stores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/locate.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static const struct {
    enum store_layout layout;
    const char *variable, *below, *tool;
} places[] = {
    {STORE_HUB, "HF_HUB_CACHE", "", "Hugging Face"},
    {STORE_HUB, "HUGGINGFACE_HUB_CACHE", "", "Hugging Face"},
    {STORE_HUB, "HF_HOME", "/hub", "Hugging Face"},
    {STORE_HUB, "XDG_CACHE_HOME", "/huggingface/hub", "Hugging Face"},
    {STORE_HUB, "HOME", "/.cache/huggingface/hub", "Hugging Face"},
    {STORE_HUB, "LLAMA_CACHE", "", "llama.cpp"},
    {STORE_FLAT, "LLAMA_CACHE", "", "llama.cpp"},
    {STORE_FLAT, "XDG_CACHE_HOME", "/llama.cpp", "llama.cpp"},
    {STORE_FLAT, "HOME", "/.cache/llama.cpp", "llama.cpp"},
    {STORE_NESTED, "HOME", "/.lmstudio/models", "LM Studio"},
    {STORE_NESTED, "HOME", "/.cache/lm-studio/models", "LM Studio"},
    {STORE_NESTED, "MODELSCOPE_CACHE", "/models", "ModelScope"},
    {STORE_NESTED, "HOME", "/.cache/modelscope/hub/models", "ModelScope"},
    {STORE_NESTED, "HOME", "/.cache/modelscope/hub", "ModelScope"},
    {STORE_OLLAMA, "OLLAMA_MODELS", "", "Ollama"},
    {STORE_OLLAMA, "HOME", "/.ollama/models", "Ollama"},
    {STORE_OLLAMA, NULL, "/usr/share/ollama/.ollama/models", "Ollama"},
};
_Static_assert(COUNT_OF(places) < STORE_LIMIT, "room for these and sluice's own");

status models_folder(char *path, size_t capacity, struct error *error)
{
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    bool has_data = data && data[0] == '/';
    if (!has_data && !(home && home[0]))
        return FAIL(error, "There is no home folder to keep models in. Set HOME or XDG_DATA_HOME.");
    if ((size_t)snprintf(path, capacity, "%s%s/sluice/models", has_data ? data : home,
                         has_data ? "" : "/.local/share") >= capacity)
        return FAIL(error, "The path of the folder for models is too long. Set XDG_DATA_HOME to a shorter one.");
    return OK;
}

static void add(struct stores *stores, enum store_layout layout, const char *folder, const char *tool)
{
    struct store store = {layout, path_absolute(path_expand(folder).text), tool};
    for (size_t i = 0; i < stores->count; i++)
        if (stores->items[i].layout == layout && strcmp(stores->items[i].folder.text, store.folder.text) == 0)
            return;
    stores->items[stores->count++] = store;
}

void stores_list(struct stores *stores)
{
    stores->count = 0;
    struct file_path own;
    struct error ignored;
    if (models_folder(own.text, sizeof own.text, &ignored) == OK)
        add(stores, STORE_NESTED, own.text, "sluice");
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *top = places[i].variable ? getenv(places[i].variable) : "/";
        if (top && top[0])
            add(stores, places[i].layout, path_format("%s%s", top, places[i].below).text, places[i].tool);
    }
}

bool stores_repeat_folder(const struct stores *stores, size_t index)
{
    return index > 0 && strcmp(stores->items[index].folder.text, stores->items[index - 1].folder.text) == 0;
}

bool is_repository(const char *text)
{
    size_t owner_length = strspn(text, NAME_CHARACTERS);
    if (owner_length == 0 || text[0] == '-' || text[0] == '.' || text[owner_length] != '/')
        return false;
    const char *name = text + owner_length + 1;
    return name[0] && !name[strspn(name, NAME_CHARACTERS)];
}

/* From the first `length` bytes of `text`, where `separator` stands for the slash. */
static struct repository split_at(const char *text, size_t length, const char *separator)
{
    struct repository repository = {""};
    const char *split = memmem(text, length, separator, strlen(separator));
    if (split) {
        const char *name = split + strlen(separator);
        snprintf(repository.text, sizeof repository.text, "%.*s/%.*s", (int)(split - text), text,
                 (int)(text + length - name), name);
    }
    return is_repository(repository.text) ? repository : (struct repository){""};
}

struct repository repository_of_nested(const char *owner, const char *name)
{
    struct file_path both = path_join(owner, name);
    /* ModelScope spells a dot with three underscores. */
    for (char *at = both.text; (at = strstr(at, "___"));) {
        *at++ = '.';
        memmove(at, at + 2, strlen(at + 2) + 1);
    }
    return split_at(both.text, strlen(both.text), "/");
}

struct repository repository_of_hub(const char *name)
{
    if (!has_prefix(name, "models--"))
        return (struct repository){""};
    name += strlen("models--");
    return split_at(name, strlen(name), "--");
}

/* llama.cpp keeps a file manifest=OWNER=REPO=TAG.json for each download. */
static struct repository repository_by_manifest(const char *folder, const char *name)
{
    struct repository found = {""};
    struct listing listing = listing_read(folder);
    for (size_t i = 0; i < listing.count; i++) {
        const char *entry = listing.entries[i]->d_name;
        if (!has_prefix(entry, "manifest="))
            continue;
        const char *tag = strrchr(entry, '=') + 1, *start = entry + strlen("manifest=");
        struct repository repository = split_at(start, (size_t)MAX(0, tag - start - 1), "=");
        struct file_path prefix = path_format("%s_", repository.text);
        prefix.text[strcspn(prefix.text, "/")] = '_';
        if (strlen(repository.text) > strlen(found.text) && has_prefix(name, prefix.text))
            found = repository;
    }
    listing_release(&listing);
    return found;
}

struct repository repository_of_flat(const char *folder, const char *name, const char **file)
{
    struct repository repository = repository_by_manifest(folder, name);
    const char *split = strchr(name, '_');
    if (!repository.text[0] && split) {
        /* A repository's name may have underscores of its own, but it nearly always ends in GGUF. */
        const char *marker = strcasestr(split, "GGUF_"), *end = strchr(marker ? marker : split + 1, '_');
        repository = split_at(name, end ? (size_t)(end - name) : 0, "_");
    }
    *file = repository.text[0] ? name + strlen(repository.text) + 1 : name;
    return repository;
}

/* Takes a path at the depth where the store's layout names a repository. */
static struct store_entry entry_at(const struct store *store, const char *path)
{
    struct store_entry entry = {.store = store, .path = path};
    struct file_path parent = path_parent(path), grandparent = path_parent(parent.text);
    switch (store->layout) {
    case STORE_NESTED:
        entry.repository = repository_of_nested(path_name(parent.text), path_name(path));
        break;
    case STORE_HUB:
        entry.repository = repository_of_hub(path_name(path));
        break;
    case STORE_FLAT:
        entry.repository = repository_of_flat(parent.text, path_name(path), &entry.file);
        break;
    case STORE_OLLAMA:
        entry.repository = repository_of_nested(path_name(grandparent.text), path_name(parent.text));
        break;
    }
    return entry;
}

static void descend(const struct store *store, const char *folder, unsigned depth, store_visitor *visit, void *context)
{
    struct listing listing = listing_read(folder);
    for (size_t i = 0; i < listing.count; i++) {
        struct file_path path = path_join(folder, listing.entries[i]->d_name);
        if (path_leads_back(path.text))
            continue;
        if (depth > 1) {
            descend(store, path.text, depth - 1, visit, context);
            continue;
        }
        struct store_entry entry = entry_at(store, path.text);
        visit(context, &entry);
    }
    listing_release(&listing);
}

void store_walk(const struct store *store, store_visitor *visit, void *context)
{
    if (store->layout == STORE_OLLAMA)
        descend(store, path_join(store->folder.text, "manifests").text, MANIFEST_DEPTH, visit, context);
    else
        descend(store, store->folder.text, store->layout == STORE_NESTED ? 2 : 1, visit, context);
}
