#include "engine/format/search.h"

#include <stdlib.h>
#include <string.h>

#include "engine/format/debris.h"
#include "engine/format/foreign.h"
#include "engine/format/ollama.h"
#include "engine/format/safetensors.h"

/* Enough for OWNER/REPO/QUANTIZATION below the folder that was named. */
enum { DEPTH_LIMIT = 3 };

enum match { MATCH_NONE, MATCH_PART, MATCH_EXACT };

static void offer(struct search *search, enum match match, const char *path, const char *name)
{
    if (match == MATCH_NONE || match < search->best_match)
        return;
    if (match > search->best_match)
        search->count = 0;
    search->best_match = match;
    for (size_t i = 0; i < search->count; i++)
        if (strcmp(search->candidates[i].path, path) == 0)
            return;
    struct candidate candidate = {pool_text(&search->pool, path), name ? pool_text(&search->pool, name) : NULL};
    struct candidate *all = candidate.path ? array_grow(search->candidates, search->count, sizeof *all) : NULL;
    if (!all) {
        search->out_of_memory = true;
        return;
    }
    search->candidates = all;
    all[search->count++] = candidate;
}

void search_release(struct search *search)
{
    free(search->candidates);
    pool_release(&search->pool);
}

/* `part` is a model's path within its repository. Q4_K does not match Q4_K_M, nor F16 BF16. */
static enum match match_part(const char *part, const char *wanted)
{
    struct file_path first = first_shard_path(wanted);
    if (!wanted[0] || strcasecmp(part, first.text) == 0 || strcasecmp(path_name(part), first.text) == 0)
        return MATCH_EXACT;
    for (const char *at = part; (at = strcasestr(at, first.text)); at++)
        if ((at == part || strchr("/-._", at[-1])) && strchr("/-.", at[strlen(first.text)]))
            return MATCH_PART;
    return MATCH_NONE;
}

static void offer_gguf(struct search *search, const char *path, const char *part)
{
    struct file_path file = first_shard_path(finished_name(path).text);
    struct file_path name = first_shard_path(finished_name(part).text);
    /* A projector that is asked for is found, to be explained. */
    bool is_asked_for = is_named_as_projector(name.text) && is_named_as_projector(search->wanted);
    bool is_in_disguise =
        has_foreign_extension(path) && !is_named_as_projector(path) && format_of_file(path) == FORMAT_GGUF;
    if (is_gguf_model(name.text) || is_asked_for || is_in_disguise)
        offer(search, match_part(name.text, search->wanted), file.text, NULL);
}

static bool holds_safetensors(const struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++) {
        struct file_path name = finished_name(listing->entries[i]->d_name);
        if ((has_suffix(name.text, SAFETENSORS_EXTENSION) || has_suffix(name.text, SAFETENSORS_INDEX_ENDING)) &&
            !has_prefix(name.text, "adapter_"))
            return true;
    }
    return false;
}

static enum match match_safetensors(const char *folder, const char *top, const char *wanted)
{
    struct file_path named = path_join(top, wanted);
    bool names_a_file = (has_suffix(wanted, SAFETENSORS_EXTENSION) || has_suffix(wanted, ".json")) &&
                        strcmp(path_parent(named.text).text, folder) == 0;
    return names_a_file ? MATCH_EXACT : match_part(path_below(folder, top), wanted);
}

struct file_path current_snapshot(const char *folder)
{
    struct file_path revision = first_line_of(path_join(folder, "refs/main").text);
    struct file_path snapshot = path_format("%s/snapshots/%s", folder, revision.text);
    return revision.text[0] && path_is_folder(snapshot.text) ? snapshot : path_format("%s", folder);
}

static void scan(struct search *search, const char *folder, const char *top, unsigned depth);

/* Files that were fetched before the repository last changed lie in older snapshots. */
static void scan_snapshots(struct search *search, const char *folder, unsigned depth)
{
    size_t count_before = search->count;
    struct file_path snapshots = path_join(folder, "snapshots"), current = current_snapshot(folder);
    if (strcmp(current.text, folder) != 0)
        scan(search, current.text, current.text, depth);
    if (search->count != count_before && !search->wants_all)
        return;
    struct listing listing = listing_read(snapshots.text);
    for (size_t i = 0; i < listing.count; i++) {
        struct file_path snapshot = path_join(snapshots.text, listing.entries[i]->d_name);
        scan(search, snapshot.text, snapshot.text, depth);
    }
    listing_release(&listing);
}

static void offer_manifest_path(void *search, const struct store_entry *entry)
{
    offer(search, MATCH_EXACT, entry->path, NULL);
}

static void scan(struct search *search, const char *folder, const char *top, unsigned depth)
{
    if (ollama_is_store(folder)) {
        store_walk(&(struct store){STORE_OLLAMA, path_format("%s", folder), "Ollama"}, offer_manifest_path, search);
        return;
    }
    if (depth <= DEPTH_LIMIT && repository_of_hub(path_name(folder)).text[0] &&
        path_is_folder(path_join(folder, "snapshots").text)) {
        scan_snapshots(search, folder, depth + 1);
        return;
    }
    struct listing listing = listing_read(folder);
    enum match match = holds_safetensors(&listing) ? match_safetensors(folder, top, search->wanted) : MATCH_NONE;
    offer(search, match, folder, NULL);
    /* What else such a folder holds is the same model in other forms. */
    bool is_settled = match != MATCH_NONE && path_exists(path_join(folder, CONFIG_NAME).text);
    for (size_t i = 0; i < listing.count && (!is_settled || search->wants_all); i++) {
        struct file_path path = path_join(folder, listing.entries[i]->d_name);
        const char *part = path_below(path.text, top);
        if (path_is_folder(path.text)) {
            if (depth < DEPTH_LIMIT && !is_settled && !path_leads_back(path.text))
                scan(search, path.text, top, depth + 1);
        } else if (ollama_is_manifest(path.text)) {
            offer(search, MATCH_EXACT, path.text, NULL);
        } else {
            offer_gguf(search, path.text, part ? part : path.text);
        }
    }
    listing_release(&listing);
}

void search_folder(struct search *search, const char *folder)
{
    scan(search, folder, folder, 0);
}

static bool answers_to(struct repository repository, const char *name)
{
    return repository.text[0] &&
           strcasecmp(strchr(name, '/') ? repository.text : path_name(repository.text), name) == 0;
}

static void offer_manifest(struct search *search, const char *path)
{
    const char *wanted = search->wanted;
    enum match match = strcasecmp(path_name(path), wanted[0] ? wanted : "latest") == 0 ? MATCH_EXACT
                       : wanted[0]                                                     ? MATCH_NONE
                                                                                       : MATCH_PART;
    struct file_path blob;
    struct fault ignored;
    /* Tags that share their weights are one model. A manifest without any is left for its finder to explain. */
    offer(search, match, ollama_find_model(path, &blob, &ignored) == OK ? blob.text : path, ollama_name(path).text);
}

void search_entry(struct search *search, const struct store_entry *entry)
{
    if (entry->store->layout == STORE_OLLAMA) {
        offer_manifest(search, entry->path);
    } else if (!path_is_folder(entry->path)) {
        offer_gguf(search, entry->path, entry->file ? entry->file : path_name(entry->path));
    } else if (entry->store->layout != STORE_FLAT) {
        search_folder(search, entry->path);
        if (search->count == 0 && !search->barren.text[0])
            search->barren = current_snapshot(entry->path);
    }
}

struct quest {
    struct search *search;
    const char *name;
};

static void search_if_named(void *context, const struct store_entry *entry)
{
    const struct quest *quest = context;
    if (answers_to(entry->repository, quest->name))
        search_entry(quest->search, entry);
}

void search_store(struct search *search, const struct store *store, const char *name)
{
    store_walk(store, search_if_named, &(struct quest){search, name});
}
