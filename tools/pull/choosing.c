#include "tools/pull/choosing.h"

#include <stdlib.h>
#include <string.h>

#include "io/units.h"
#include "tools/pull/files.h"

#define SHARD_PATTERN "*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].gguf"

typedef bool matcher(const char *path, const char *wanted);

bool is_gguf(const char *path)
{
    return has_suffix(path, ".gguf");
}

static bool is_safetensors(const char *path)
{
    return has_suffix(path, ".safetensors");
}

bool is_weights(const char *path)
{
    return is_gguf(path) || is_safetensors(path);
}

static size_t folder_length(const char *path)
{
    return (size_t)(path_name(path) - path);
}

static bool are_neighbours(const char *a, const char *b)
{
    return folder_length(a) == folder_length(b) && strncmp(a, b, folder_length(a)) == 0;
}

/* ---- Safetensors: a model is a folder ---- */

static bool is_companion(const char *path)
{
    static const char *const patterns[] = {
        "*config.json",
        "params.json",
        "*.safetensors.index.json",
        "tokenizer*.json",
        "special_tokens_map.json",
        "added_tokens.json",
        "vocab.json",
        "merges.txt",
        "tekken.json",
        "*.model",
        "*.tiktoken",
        "*.jinja",
        "chat_template.json",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (name_matches(path, patterns[i]))
            return true;
    return false;
}

/* Mistral publishes the same weights a second time under this name. */
static bool is_consolidated(const char *path)
{
    return name_matches(path, "consolidated*");
}

static void choose_folder(struct repository *repository, const char *weights)
{
    for (struct remote_file *file = repository->files; file < repository->files + repository->count; file++)
        if (is_safetensors(file->path) || name_matches(file->path, "*.safetensors.index.json"))
            file->chosen =
                are_neighbours(file->path, weights) && is_consolidated(file->path) == is_consolidated(weights);
        else
            file->chosen = are_neighbours(file->path, weights) && is_companion(file->path);
}

/* A weights file directly in `folder`, which is empty for the top; NULL if there is none. */
static const char *find_safetensors(const struct repository *repository, const char *folder, bool *has_config)
{
    const char *found = NULL;
    *has_config = false;
    for (size_t i = 0, length = strlen(folder); i < repository->count; i++) {
        const char *path = repository->files[i].path;
        if (folder_length(path) != length + (length > 0) || strncasecmp(path, folder, length) != 0)
            continue;
        *has_config |= name_matches(path, "config.json");
        if (is_safetensors(path) && (!found || is_consolidated(found)))
            found = path;
    }
    return found;
}

/* ---- GGUF: a model is a file or a set of shards ---- */

/* Of a GGUF file's path, without its shard number and extension. */
static size_t stem_length(const char *path)
{
    return strlen(path) - strlen(name_matches(path, SHARD_PATTERN) ? "-00001-of-00002.gguf" : ".gguf");
}

/* 0 for a model in one file. */
static size_t shard_count(const char *path)
{
    return name_matches(path, SHARD_PATTERN) ? strtoul(path + stem_length(path) + strlen("-00001-of-"), NULL, 10) : 0;
}

static bool same_model(const char *a, const char *b)
{
    if (!is_gguf(a) || !is_gguf(b))
        return strcmp(a, b) == 0;
    return stem_length(a) == stem_length(b) && strncmp(a, b, stem_length(a)) == 0 && shard_count(a) == shard_count(b);
}

/* ---- What FILE may be ---- */

static bool has_path(const char *path, const char *wanted)
{
    return strcmp(path, wanted) == 0;
}

static bool has_name(const char *path, const char *wanted)
{
    return strcasecmp(path_name(path), wanted) == 0 || strcasecmp(path, wanted) == 0;
}

static bool lies_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return is_gguf_model(path) && (length == 0 || (strncasecmp(path, folder, length) == 0 && path[length] == '/'));
}

/* An underscore may come before a tag but not after it: Q4_K is not in Q4_K_M. */
static bool has_tag(const char *path, const char *tag)
{
    if (!*tag || !is_gguf_model(path))
        return false;
    for (const char *at = path; (at = strcasestr(at, tag)); at++)
        if ((at == path || strchr("-_./ ", at[-1])) && at[strlen(tag)] && strchr("-./ ", at[strlen(tag)]))
            return true;
    return false;
}

/* Yields one file of each model that matches. Start with `*index` at 0. */
static const char *next_match(const struct repository *repository, matcher *matches, const char *wanted, size_t *index)
{
    while (*index < repository->count && !matches(repository->files[*index].path, wanted))
        ++*index;
    if (*index == repository->count)
        return NULL;
    const char *path = repository->files[*index].path;
    while (*index < repository->count && same_model(path, repository->files[*index].path))
        ++*index;
    return path;
}

static size_t count_matches(const struct repository *repository, matcher *matches, const char *wanted)
{
    size_t count = 0;
    for (size_t index = 0; next_match(repository, matches, wanted, &index);)
        count++;
    return count;
}

/* The last word of the model's name if that picks it alone, and otherwise its path. */
static struct file_path shortest_name(const struct repository *repository, const char *path)
{
    if (!is_gguf_model(path))
        return path_format("%s", path);
    size_t end = stem_length(path), start = end;
    while (start > 0 && !strchr("-./ ", path[start - 1]))
        start--;
    struct file_path tag = path_format("%.*s", (int)(end - start), path + start);
    return count_matches(repository, has_tag, tag.text) == 1 ? tag : path_format("%s", path);
}

static status offer_matches(const struct repository *repository, matcher *matches, const char *wanted,
                            const char *command, struct error *error)
{
    const char *path;
    for (size_t index = 0; (path = next_match(repository, matches, wanted, &index));) {
        uint64_t bytes = 0;
        for (size_t i = 0; i < repository->count; i++)
            bytes += same_model(path, repository->files[i].path) ? repository->files[i].size : 0;
        struct file_path operand = path_format("%s:%s", repository->name, shortest_name(repository, path).text);
        error_append(error, "\n  %10s  sluice %s %s", size_text(bytes).text, command, path_quote(operand.text).text);
    }
    return FAILED;
}

static status choose_model(struct repository *repository, const char *path, struct error *error)
{
    if (is_safetensors(path)) {
        choose_folder(repository, path);
        return OK;
    }
    size_t count = 0;
    for (struct remote_file *file = repository->files; file < repository->files + repository->count; file++) {
        file->chosen = same_model(path, file->path);
        count += file->chosen;
    }
    if (count < shard_count(path))
        return FAIL(error, "%s has only %zu of the %zu shards of %.*s: its upload is unfinished. Try again later.",
                    repository->name, count, shard_count(path), (int)stem_length(path), path);
    return OK;
}

static status fail_to_find(const struct repository *repository, const char *wanted, const char *command,
                           struct error *error)
{
    bool has_config;
    bool has_safetensors = find_safetensors(repository, "", &has_config) != NULL;
    if (!has_safetensors && count_matches(repository, lies_under, "") == 0)
        return FAIL(error,
                    "%s has no GGUF file, and no safetensors files at its top. Name the subfolder that holds them "
                    "after a colon, or look for a GGUF copy of the model.",
                    repository->name);
    error_set(error, "%s has no file, folder or quantization \"%s\". It offers:", repository->name, wanted);
    if (has_safetensors)
        error_append(error, "\n safetensors  sluice %s %s", command, repository->name);
    return offer_matches(repository, lies_under, "", command, error);
}

status choose_files(struct repository *repository, const char *wanted, const char *command, struct error *error)
{
    static matcher *const readings[] = {has_path, has_name, lies_under, has_tag};
    bool has_config;
    const char *weights = find_safetensors(repository, wanted, &has_config);
    if (weights && (has_config || count_matches(repository, lies_under, wanted) == 0))
        return choose_model(repository, weights, error);

    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        size_t index = 0, count = count_matches(repository, readings[i], wanted);
        if (count == 1)
            return choose_model(repository, next_match(repository, readings[i], wanted, &index), error);
        if (count > 1) {
            error_set(error, "%s%s%s holds %zu models. Choose one:", repository->name, *wanted ? ":" : "", wanted,
                      count);
            return offer_matches(repository, readings[i], wanted, command, error);
        }
    }
    return fail_to_find(repository, wanted, command, error);
}
