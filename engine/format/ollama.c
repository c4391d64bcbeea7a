#include "engine/format/ollama.h"

#include <string.h>

#include "engine/format/json.h"

#define LAYER_KIND "application/vnd.ollama.image."
#define GET_GGUF "Get a GGUF file of the same model from Hugging Face, with `sluice pull OWNER/REPO:Q4_K_M`."

static struct file_path ancestor_of(const char *path, unsigned count)
{
    struct file_path ancestor = path_format("%s", path);
    while (count-- > 0)
        ancestor = path_parent(ancestor.text);
    return ancestor;
}

bool ollama_is_store(const char *folder)
{
    return path_is_folder(path_join(folder, "manifests").text) && path_is_folder(path_join(folder, "blobs").text);
}

bool ollama_is_manifest(const char *path)
{
    return strcmp(path_name(ancestor_of(path, MANIFEST_DEPTH).text), "manifests") == 0 &&
           ollama_is_store(ancestor_of(path, MANIFEST_DEPTH + 1).text);
}

bool ollama_is_blob(const char *path)
{
    return has_prefix(path_name(path), "sha256-") && strcmp(path_name(path_parent(path).text), "blobs") == 0;
}

struct file_path ollama_name(const char *manifest)
{
    struct file_path name = path_parent(manifest), owner = path_parent(name.text);
    bool is_in_library = strcmp(path_name(owner.text), "library") == 0;
    return path_format("%s%s%s:%s", is_in_library ? "" : path_name(owner.text), is_in_library ? "" : "/",
                       path_name(name.text), path_name(manifest));
}

struct layer {
    const char *kind; /* "model", "template"; NULL if the entry makes no sense */
    struct file_path blob;
};

static struct layer layer_of(const char *manifest, json_t *entry)
{
    const char *kind, *digest;
    if (json_unpack(entry, "{ssss}", "mediaType", &kind, "digest", &digest) != 0 || !has_prefix(kind, LAYER_KIND) ||
        !has_prefix(digest, "sha256:") || strchr(digest, '/'))
        return (struct layer){0};
    return (struct layer){
        kind + strlen(LAYER_KIND),
        path_format("%s/blobs/sha256-%s", ancestor_of(manifest, MANIFEST_DEPTH + 1).text, strchr(digest, ':') + 1)};
}

status ollama_find_model(const char *manifest, struct file_path *blob, struct fault *fault)
{
    json_t *root, *entry;
    if (json_read_or_fault(manifest, &root, fault) != OK)
        return FAULT(fault, CURE_STATED,
                     "is a damaged or unreadable manifest. Check its permissions, or run `ollama pull` again.");
    bool has_tensors = false;
    size_t i;
    blob->text[0] = '\0';
    json_array_foreach (json_object_get(root, "layers"), i, entry) {
        struct layer layer = layer_of(manifest, entry);
        has_tensors |= layer.kind && strcmp(layer.kind, "tensor") == 0;
        if (layer.kind && strcmp(layer.kind, "model") == 0 && !blob->text[0])
            *blob = layer.blob;
    }
    json_decref(root);
    if (blob->text[0])
        return OK;
    if (has_tensors)
        return FAULT(fault, CURE_STATED, "is in Ollama's MLX format, with a file for each tensor. " GET_GGUF);
    return FAULT(fault, CURE_STATED, "has no weights on this machine, as with Ollama's cloud models. " GET_GGUF);
}

/* The first layer that is this blob, among those that are models or among the others. */
struct inquiry {
    const char *blob;
    bool wants_model;
    struct file_path manifest, kind; /* empty if there is none */
};

static void seek_blob(void *context, const struct store_entry *manifest)
{
    struct inquiry *inquiry = context;
    json_t *root, *entry;
    struct fault ignored;
    if (inquiry->manifest.text[0] || json_read_or_fault(manifest->path, &root, &ignored) != OK)
        return;
    size_t i;
    json_array_foreach (json_object_get(root, "layers"), i, entry) {
        struct layer layer = layer_of(manifest->path, entry);
        if (layer.kind && (strcmp(layer.kind, "model") == 0) == inquiry->wants_model &&
            strcmp(layer.blob.text, inquiry->blob) == 0) {
            inquiry->manifest = path_format("%s", manifest->path);
            inquiry->kind = path_format("%s", layer.kind);
        }
    }
    json_decref(root);
}

static struct inquiry inquire(const char *blob, bool wants_model)
{
    struct inquiry inquiry = {.blob = blob, .wants_model = wants_model};
    store_walk(&(struct store){STORE_OLLAMA, ancestor_of(blob, 2), "Ollama"}, seek_blob, &inquiry);
    return inquiry;
}

status ollama_check_blob(const char *blob, struct fault *fault)
{
    struct inquiry found = inquire(blob, false);
    if (!found.manifest.text[0])
        return OK;
    return FAULT(fault, CURE_STATED, "is a %.40s layer of Ollama's %s, not the model. Name its manifest: %s",
                 found.kind.text, ollama_name(found.manifest.text).text, path_quote(found.manifest.text).text);
}

void ollama_append_fetch(const char *blob, struct error *error)
{
    struct file_path manifest = inquire(blob, true).manifest, name = {"NAME"};
    struct file_path host = path_format("%s/", path_name(ancestor_of(manifest.text, MANIFEST_DEPTH - 1).text));
    if (manifest.text[0])
        name = path_format("%s%s", strcmp(host.text, "registry.ollama.ai/") == 0 ? "" : host.text,
                           ollama_name(manifest.text).text);
    error_append(error, "\nThis file is Ollama's. Once it is deleted, this fetches it again:\n  ollama pull %s",
                 path_quote(name.text).text);
}

bool ollama_append_cure(const struct checkpoint *checkpoint, struct error *error)
{
    if (checkpoint->file_count != 1 || !ollama_is_blob(checkpoint->files[0].path))
        return false;
    error_append(error, "\nOllama publishes some models in a layout of its own. " GET_GGUF);
    return true;
}
