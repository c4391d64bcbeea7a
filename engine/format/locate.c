#include "engine/format/locate.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "engine/format/debris.h"
#include "engine/format/foreign.h"
#include "engine/format/ollama.h"
#include "engine/format/origin.h"
#include "engine/format/safetensors.h"
#include "engine/format/search.h"

enum { LINK_LIMIT = 8, LISTED_LIMIT = 40 };

static void set_folder(struct location *location, const char *folder, const char *file)
{
    struct origin origin = origin_of(folder);
    bool is_revision = origin.is_hub_snapshot && strcmp(origin.root.text, folder) == 0;
    location->format = FORMAT_SAFETENSORS;
    location->name = path_format("%s", path_name(is_revision ? origin.repository.text : folder));
    location->folder = path_format("%s", folder);
    location->file = path_format("%s", file);
}

static enum format format_by_name(const char *path)
{
    if (has_suffix(path, SAFETENSORS_EXTENSION) || has_suffix(path, SAFETENSORS_INDEX_ENDING))
        return FORMAT_SAFETENSORS;
    return has_suffix(path, ".gguf") ? FORMAT_GGUF : FORMAT_COUNT;
}

/* Follows a link of the user's own until the rest of the model is in sight, and never as far as a nameless blob. */
static struct file_path follow_links(const char *path, enum format format)
{
    struct file_path at = path_format("%s", path);
    for (int hops = 0; hops < LINK_LIMIT; hops++) {
        struct file_path folder = path_parent(at.text), target = {""};
        struct shard_name shard;
        if (format == FORMAT_GGUF ? shard_name_parse(at.text, &shard)
                                  : path_exists(path_join(folder.text, CONFIG_NAME).text))
            return at;
        if (readlink(at.text, target.text, PATH_MAX) <= 0)
            break;
        at = path_absolute(target.text[0] == '/' ? target.text : path_join(folder.text, target.text).text);
    }
    return path_format("%s", path);
}

static status locate_manifest(const char *path, struct location *location, struct error *error)
{
    struct file_path blob;
    struct fault fault;
    if (ollama_find_model(path, &blob, &fault) != OK)
        return FAIL(error, "%s %s", path, fault.text);
    *location = (struct location){FORMAT_GGUF, ollama_name(path), path_parent(blob.text),
                                  path_format("%s", path_name(blob.text))};
    return OK;
}

static status locate_file(const char *path, struct location *location, struct error *error)
{
    struct fault fault;
    if (ollama_is_manifest(path))
        return locate_manifest(path, location, error);
    if (has_prefix(path_name(path), "adapter_") && format_by_name(path) != FORMAT_GGUF)
        return FAIL(error, "%s belongs to " ADAPTER_VERDICT, path);
    if (strcasecmp(path_name(path), CONFIG_NAME) == 0) {
        set_folder(location, path_parent(path).text, "");
        return OK;
    }
    enum format format = format_of_file(path);
    if (format != FORMAT_GGUF && ollama_is_blob(path) && ollama_check_blob(path, &fault) != OK)
        return FAIL(error, "%s %s", path, fault.text);
    if (format == FORMAT_COUNT)
        format = format_by_name(path);
    /* A file that claims to be no model must not be called a broken one, and so be deleted. */
    if (format == FORMAT_COUNT && !has_prefix(path_name(path), "sha256-")) {
        if (foreign_check(path, &fault) != OK)
            return FAIL(error, "%s %s", path, fault.text);
        return FAIL(error,
                    "%s is neither GGUF nor safetensors, the formats that sluice reads. Name a .gguf file, or a "
                    "folder with config.json and .safetensors files.",
                    path);
    }
    struct file_path file = follow_links(path, format), folder = path_parent(file.text);
    struct file_path name = path_format("%s", path_name(file.text));
    if (format == FORMAT_SAFETENSORS)
        set_folder(location, folder.text, name.text);
    else
        *location = (struct location){FORMAT_GGUF, name, folder, name};
    return OK;
}

static status choose(const struct search *search, const char *model, struct location *location, struct error *error)
{
    if (search->out_of_memory)
        return FAIL_NO_MEMORY(error);
    const struct candidate *candidates = search->candidates;
    if (search->count > 1) {
        error_set(error, "%s could be any of %zu models. Name one of them:", model, search->count);
        for (size_t i = 0; i < MIN(search->count, LISTED_LIMIT); i++)
            error_append(error, "\n  %s",
                         path_quote(candidates[i].name ? candidates[i].name : candidates[i].path).text);
        if (search->count > LISTED_LIMIT)
            error_append(error, "\n  and %zu more", search->count - LISTED_LIMIT);
        return FAILED;
    }
    if (path_is_folder(candidates->path))
        set_folder(location, candidates->path, "");
    else
        TRY(locate_file(candidates->path, location, error));
    if (candidates->name)
        location->name = path_format("%s", candidates->name);
    return OK;
}

/* Looks for weights in a format that sluice does not read, and says which. */
static status check_foreign_files(const char *folder, struct error *error)
{
    struct fault fault;
    struct file_path path = foreign_find(folder, true, &fault);
    if (!path.text[0])
        return OK;
    return FAIL(error, "%s holds no model that can be loaded. %s %s", folder, path_name(path.text), fault.text);
}

/* For a folder in which no weights were found. */
static status locate_remains(const char *folder, struct location *location, struct error *error)
{
    if (access(folder, R_OK | X_OK) != 0)
        return FAIL(error, "Cannot look into %s: %s. Check its permissions.", folder, strerror(errno));
    if (path_exists(path_join(folder, "adapter_config.json").text))
        return FAIL(error, "%s holds " ADAPTER_VERDICT, folder);
    TRY(check_foreign_files(folder, error));
    if (was_started(path_join(folder, CONFIG_NAME).text)) {
        set_folder(location, folder, "");
        return OK;
    }
    error_set(error, "%s holds no model: there is no .gguf or .safetensors file in it.", folder);
    struct repository repository = repository_of_hub(path_name(folder));
    if (repository.text[0])
        error_append(error, " To download it, run:\n  sluice pull %s", repository.text);
    else if (origin_of(folder).repository.text[0])
        origin_append_cure(folder, NULL, error);
    else
        error_append(error, " Name another folder, or download a model with `sluice pull`.");
    return FAILED;
}

static status locate_folder(const char *folder, struct location *location, struct error *error)
{
    struct search search = {.wanted = ""};
    struct file_path parent = path_parent(folder);
    bool holds_blobs = strcmp(path_name(folder), "blobs") == 0 && ollama_is_store(parent.text);
    search_folder(&search, holds_blobs ? parent.text : folder);
    status result = search.count > 0 || search.out_of_memory
                        ? choose(&search, folder, location, error)
                        : locate_remains(current_snapshot(folder).text, location, error);
    search_release(&search);
    return result;
}

static status report_nowhere(const char *model, const char *name, const struct stores *stores, struct error *error)
{
    error_set(error, "%s is no file or folder, and no model of that name was found in:", model);
    for (size_t i = 0; i < stores->count; i++)
        if (!stores_repeat_folder(stores, i))
            error_append(error, "\n  %s", stores->items[i].folder.text);
    error_append(error, "\n`sluice list` shows what is there. To download from Hugging Face, run");
    if (strchr(name, '/'))
        error_append(error, ":\n  sluice pull %s", path_quote(model).text);
    else if (strcmp(name, model) != 0) /* NAME:TAG is Ollama's form, and no repository has its tags */
        error_append(error, " `sluice pull OWNER/REPO:Q4_K_M`. What `ollama pull %s` fetches is found too.",
                     path_quote(model).text);
    else
        error_append(error, " this, with its publisher for OWNER:\n  sluice pull OWNER/%s", name);
    return FAILED;
}

/* `model` is `name`, or `name:wanted`. The first store that has it settles the matter. */
static status locate_name(const char *model, const char *name, const char *wanted, struct location *location,
                          struct error *error)
{
    struct stores stores;
    stores_list(&stores);
    struct search search = {.wanted = wanted};
    for (size_t i = 0; i < stores.count && search.count == 0; i++)
        search_store(&search, &stores.items[i], name);
    status result = FAILED;
    if (search.count > 0 || search.out_of_memory)
        result = choose(&search, model, location, error);
    else if (wanted[0] || check_foreign_files(search.barren.text, error) == OK)
        result = report_nowhere(model, name, &stores, error);
    search_release(&search);
    return result;
}

/* Whether there is a trace of the file, or of any shard of its set. */
static bool has_trace(const char *path)
{
    struct shard_name name;
    if (!shard_name_parse(path, &name))
        return was_started(path) || ollama_is_blob(path); /* a manifest names it */
    for (uint32_t number = 1; number <= name.count; number++)
        if (path_exists(shard_path(&name, number).text))
            return true;
    return was_started(path);
}

/* Ollama lists what it fetched from elsewhere under the host's name. */
static const char *without_host(const char *name)
{
    static const char *const hosts[] = {"hf.co/", "huggingface.co/", "registry.ollama.ai/"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        if (has_prefix(name, hosts[i]))
            return name + strlen(hosts[i]);
    return name;
}

status locate(const char *model, struct location *location, struct error *error)
{
    if (!model[0])
        return MISUSE(error, "The model's name is empty. Name a GGUF file, a folder, or something that was pulled.");
    struct file_path path = path_absolute(path_expand(model).text), finished = finished_name(path.text);
    if (path_is_folder(path.text))
        return locate_folder(path.text, location, error);
    int cause = errno;
    if (has_trace(finished.text))
        return locate_file(finished.text, location, error);

    struct file_path whole = path_format("%s", without_host(model));
    while (has_suffix(whole.text, "/"))
        whole.text[strlen(whole.text) - 1] = '\0';
    struct file_path name = path_format("%.*s", (int)strcspn(whole.text, ":"), whole.text);
    const char *colon = strchr(whole.text, ':');
    bool is_name = is_repository(name.text) || is_repository(path_join("OWNER", name.text).text);
    if (is_name && model[0] != '/' && format_by_name(name.text) == FORMAT_COUNT)
        return locate_name(whole.text, name.text, colon ? colon + 1 : "", location, error);
    if (strstr(model, "://"))
        return FAIL(error, "%s is an address. Download the model with `sluice pull OWNER/REPO`, and name it so.",
                    model);
    if (cause == ENOENT || cause == ENOTDIR)
        return FAIL(error, "%s does not exist. Check the path, or download a model with `sluice pull`.", model);
    return FAIL(error, "Cannot open %s: %s. Check the path and its permissions.", model, strerror(cause));
}
