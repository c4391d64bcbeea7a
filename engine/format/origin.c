#include "engine/format/origin.h"

#include <stdio.h>
#include <string.h>

#include "engine/format/json.h"
#include "engine/format/locate.h"
#include "engine/format/ollama.h"

/* How far below a repository's top a model may lie. */
enum { DEPTH_LIMIT = 2 };

/* Whether `origin->root` is a repository's top, and if so whose. */
static bool identify(struct origin *origin, const struct stores *stores)
{
    const char *root = origin->root.text;
    struct file_path parent = path_parent(root), grandparent = path_parent(parent.text);
    if (strcmp(path_name(parent.text), "snapshots") == 0)
        origin->repository = repository_of_hub(path_name(grandparent.text));
    origin->is_hub_snapshot = origin->repository.text[0] != '\0';
    if (origin->is_hub_snapshot)
        return true;

    struct file_path noted = first_line_of(path_join(root, SOURCE_FILE_NAME).text);
    if (is_repository(noted.text) && strlen(noted.text) < sizeof origin->repository.text) {
        memcpy(origin->repository.text, noted.text, strlen(noted.text) + 1);
        return true;
    }
    for (const struct store *store = stores->items; store < stores->items + stores->count; store++)
        if (store->layout == STORE_NESTED && strcmp(store->folder.text, grandparent.text) == 0)
            origin->repository = repository_of_nested(path_name(parent.text), path_name(root));
    return origin->repository.text[0] != '\0';
}

struct origin origin_of(const char *folder)
{
    struct stores stores;
    stores_list(&stores);
    struct origin origin = {.root = path_format("%s", folder)};
    for (int depth = 0; depth <= DEPTH_LIMIT; depth++, origin.root = path_parent(origin.root.text))
        if (identify(&origin, &stores))
            return origin;
    return (struct origin){.root = path_format("%s", folder)};
}

uint64_t origin_published_bytes(const char *path)
{
    struct origin origin = origin_of(path_parent(path).text);
    const char *root = origin.root.text;
    json_t *tree;
    struct fault ignored;
    if (!origin.is_hub_snapshot ||
        json_read_or_fault(path_format("%s/../../trees/%s.json", root, path_name(root)).text, &tree, &ignored) != OK)
        return 0;
    const json_t *entry = json_object_get(json_object_get(tree, "files"), path_below(path, root));
    json_int_t bytes = json_integer_value(json_object_get(entry, "size"));
    json_decref(tree);
    return (uint64_t)MAX(0, bytes);
}

/* Uploaders put each large quantization in a folder named for it: Q2_K/NAME-Q2_K-00001-of-00008.gguf. */
static bool is_quantization_folder(const char *folder, const char *file)
{
    struct shard_name name;
    return shard_name_parse(file, &name) &&
           has_suffix(path_format("%.*s", name.stem_length, file).text, path_format("-%s-", path_name(folder)).text) &&
           strpbrk(path_name(folder), "0123456789");
}

static bool is_flat_store(const char *folder)
{
    struct stores stores;
    stores_list(&stores);
    for (size_t i = 0; i < stores.count; i++)
        if (stores.items[i].layout == STORE_FLAT && strcmp(stores.items[i].folder.text, folder) == 0)
            return true;
    return false;
}

/* Files in llama.cpp's own cache have other names than in the repository, so `--to` would not find them. */
static bool append_flat_cure(const char *folder, const char *file, struct error *error)
{
    const char *rest;
    struct repository repository = repository_of_flat(folder, file, &rest);
    if (!repository.text[0] || !is_flat_store(folder))
        return false;
    /* The repository's subfolder is part of the name too, up to an underscore that nothing marks. */
    for (const char *split = strchr(rest, '_'); split; split = strchr(split + 1, '_')) {
        if (split > rest && strstr(split, path_format("-%.*s-", (int)(split - rest), rest).text)) {
            rest = split + 1;
            break;
        }
    }
    error_append(error, "\nLet llama.cpp finish its download, or fetch a copy for sluice:\n  sluice pull %s",
                 path_quote(path_format("%s:%s", repository.text, rest).text).text);
    return true;
}

void origin_append_cure(const char *folder, const char *file, struct error *error)
{
    if (file && ollama_is_blob(path_join(folder, file).text)) {
        ollama_append_fetch(path_join(folder, file).text, error);
        return;
    }
    if (file && append_flat_cure(folder, file, error))
        return;
    struct origin origin = origin_of(folder);
    bool is_known = origin.repository.text[0] != '\0';
    if (!is_known && file && is_quantization_folder(folder, file))
        origin.root = path_parent(folder);

    struct file_path model = file ? path_join(folder, file) : path_format("%s", folder);
    const char *part = path_below(model.text, origin.root.text);
    struct file_path wanted =
        path_format("%s%s%s", is_known ? origin.repository.text : "OWNER/REPO", part[0] ? ":" : "", part);
    error_append(error, "\nTo fetch only what is absent or short, run%s:\n  sluice pull %s --to %s",
                 is_known ? "" : " this, with the Hugging Face repository that the model came from for OWNER/REPO",
                 path_quote(wanted.text).text, path_quote(origin.root.text).text);
}
