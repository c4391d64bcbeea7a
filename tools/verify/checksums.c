/* Finds each file's checksum: in a list, on the hub, or in the name of the blob that it is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/log.h"
#include "tools/pull/choosing.h"
#include "tools/pull/reference.h"
#include "tools/verify/audit.h"
#include "tools/verify/sums_file.h"

static void take_blob_name(struct item *item)
{
    struct file_path real;
    if (!realpath(item->path, real.text) || !strstr(real.text, "/blobs/"))
        return;
    const char *name = path_name(real.text);
    name += has_prefix(name, "sha256-") ? strlen("sha256-") : 0;
    if (!is_checksum(name))
        return;
    item->authority = AUTHORITY_BLOB;
    snprintf(item->checksum, sizeof item->checksum, "%.64s", name);
}

/* 0 unless the names are equal. Then it grows with the folders above them that are, and most if all of `listed` is. */
static size_t likeness(const char *path, const char *listed)
{
    const char *a = path + strlen(path), *b = listed + strlen(listed);
    size_t score = 0;
    for (; a > path && b > listed && (a[-1] == b[-1] || (a[-1] == '_' && b[-1] == '/')); a--, b--)
        score += b[-1] == '/' ? 2 : 0;
    /* llama.cpp's cache joins owner, repository and path with underscores. */
    bool is_whole = b == listed && *listed && (a[-1] == '/' || (a[-1] == '_' && has_suffix(path, ".gguf")));
    if (is_whole)
        return score + (a[-1] == '/' ? 3 : 1);
    return strcmp(path_name(path), path_name(listed)) == 0 ? MAX(score, 2) : 0;
}

/* A lone file may have been renamed: then its size tells, or that its sum stands alone. */
static bool may_be_renamed(const struct audit *audit, const struct item *item, const struct remote_file *file)
{
    bool is_lone = item->is_weights;
    EACH_ITEM (other, audit)
        is_lone &= !other->is_weights || other->original || other == audit->items;
    return is_lone && (!file->path[0] || (file->size == item->bytes && file->size != UNKNOWN_SIZE));
}

/* Greater for the likelier entry; 0 if it is not this file's. */
static size_t score_of(const struct audit *audit, const struct item *item, const struct remote_file *file)
{
    size_t score = 2 * likeness(item->original ? item->original : item->path, file->path);
    if (score == 0 && item->authority == AUTHORITY_BLOB && strcmp(item->checksum, file->checksum) == 0)
        return 2; /* Ollama's blobs have no other name */
    return score > 0 ? score : may_be_renamed(audit, item, file);
}

static status look_up(const struct audit *audit, const struct item *item, const struct repository *list,
                      const struct remote_file **found, struct error *error)
{
    const struct remote_file *rival = NULL;
    size_t best = 0;
    *found = NULL;
    for (const struct remote_file *file = list->files; file < list->files + list->count; file++) {
        size_t score = score_of(audit, item, file);
        if (score > best) {
            best = score;
            *found = file;
            rival = NULL;
        } else if (score == best && *found && strcmp(file->checksum, (*found)->checksum) != 0) {
            rival = file;
        }
    }
    if (rival && item->is_weights && best > 1)
        return FAIL(error,
                    "%s has two checksums that may be meant for %s: those of %s and %s. Name the right one with --repo "
                    "OWNER/NAME:FILE, or give --checksums a list with only that.",
                    list->name, path_name(item->path), (*found)->path, rival->path);
    if (rival)
        *found = NULL;
    return OK;
}

static status take_list(struct audit *audit, const struct repository *list, enum authority authority,
                        struct error *error)
{
    bool lists_weights = false, withholds = false;
    EACH_ITEM (item, audit) {
        const struct remote_file *file;
        TRY(look_up(audit, item, list, &file, error));
        if (!file)
            continue;
        lists_weights |= item->is_weights;
        bool is_other_revision = item->authority == AUTHORITY_BLOB && strcmp(item->checksum, file->checksum) != 0;
        if (is_other_revision && authority == AUTHORITY_HUB && !audit->repo_was_named)
            continue;
        item->published_bytes = file->size;
        if (authority == AUTHORITY_HUB && !(item->hub_path = pool_text(&audit->catalog.pool, file->path)))
            return FAIL_NO_MEMORY(error);
        withholds |= !file->checksum[0];
        if (file->checksum[0]) {
            item->authority = authority;
            memcpy(item->checksum, file->checksum, sizeof item->checksum);
        }
    }
    if (withholds)
        log_line("%s withholds checksums, as a gated repository does. Set HF_TOKEN to get them.", list->name);
    if (!lists_weights)
        return FAIL(error,
                    "%s does not list %s. Check that it is this model's, and that the file has its published name.",
                    list->name, path_name(audit->items->path));
    return OK;
}

/* Leaves of the repository's weights only those that `pull` would fetch for `wanted`. */
static status narrow_list(struct repository *list, const char *wanted, struct error *error)
{
    TRY(choose_files(list, wanted, "verify MODEL --repo", error));
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->files[i].chosen || !is_weights(list->files[i].path))
            list->files[kept++] = list->files[i];
        else
            free(list->files[i].path);
    }
    list->count = kept;
    return OK;
}

static status ask_hub(struct audit *audit, const char *wanted, struct error *error)
{
    const struct patience patience = {.connect_s = 8, .stall_s = 15, .first_pause_s = 1, .attempts = 3};
    struct hub hub = {0};
    struct repository list = {0};
    status result = hub_open(&hub, patience, error);
    if (result == OK)
        result = repository_list(&hub, audit->repo.text, &list, error);
    struct file_path name = path_format("%s%s%s", audit->repo.text, *wanted ? ":" : "", wanted);
    if (result == OK && *wanted)
        result = narrow_list(&list, wanted, error);
    list.name = name.text;
    if (result == OK)
        result = take_list(audit, &list, AUTHORITY_HUB, error);
    repository_free(&list);
    hub_close(&hub);
    return result;
}

static status read_list(struct audit *audit, const char *path, struct error *error)
{
    struct repository list;
    status result = sums_file_read(path_expand(path).text, &list, error);
    list.name = path;
    if (result == OK)
        result = take_list(audit, &list, AUTHORITY_LIST, error);
    repository_free(&list);
    return result;
}

static status consult(struct audit *audit, const struct arguments *arguments, struct error *error)
{
    if (arguments->checksums)
        return read_list(audit, arguments->checksums, error);
    if (arguments->repo) {
        struct reference reference;
        TRY(reference_parse(arguments->repo, &reference, error));
        audit->repo = path_format("%s", reference.repo);
        audit->repo_was_named = true;
        return ask_hub(audit, reference.file.text, error);
    }
    /* Only the published size tells a short file from one whose damaged header asks for more. */
    bool lacks_some = false;
    EACH_ITEM (item, audit)
        lacks_some |= item->is_weights && item->bytes != UNKNOWN_SIZE &&
                      (item->authority == AUTHORITY_NONE || item->verdict == VERDICT_INCOMPLETE);
    if (lacks_some && audit->repo.text[0] && ask_hub(audit, "", error) != OK)
        log_line("Going on without the checksums of %s. %s", audit->repo.text, error->message);
    return OK;
}

status audit_find_checksums(struct audit *audit, const struct arguments *arguments, struct error *error)
{
    audit_trace_origin(audit);
    EACH_ITEM (item, audit)
        take_blob_name(item);
    TRY(consult(audit, arguments, error));
    size_t kept = 0;
    EACH_ITEM (item, audit)
        if (item->is_weights || item_fails(item) || (item->authority != AUTHORITY_NONE && item->bytes != UNKNOWN_SIZE))
            audit->items[kept++] = *item;
    audit->count = kept;
    return OK;
}
