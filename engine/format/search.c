#include "engine/format/search.h"

#include <stdlib.h>
#include <string.h>

#include "engine/format/debris.h"
#include "engine/format/json.h"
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
    if (is_gguf_model(name.text))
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
    if (search->count != count_before)
        return;
    struct listing listing = listing_read(snapshots.text);
    for (size_t i = 0; i < listing.count; i++) {
        struct file_path snapshot = path_join(snapshots.text, listing.entries[i]->d_name);
        scan(search, snapshot.text, snapshot.text, depth);
    }
    listing_release(&listing);
}

static void scan(struct search *search, const char *folder, const char *top, unsigned depth)
{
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
    for (size_t i = 0; i < listing.count && !is_settled; i++) {
        struct file_path path = path_join(folder, listing.entries[i]->d_name);
        const char *part = path_below(path.text, top);
        if (!path_is_folder(path.text))
            offer_gguf(search, path.text, part ? part : path.text);
        else if (depth < DEPTH_LIMIT)
            scan(search, path.text, top, depth + 1);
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

static void offer_manifest(struct search *search, const struct store *store, const char *path)
{
    const char *tag = path_name(path), *wanted = search->wanted;
    enum match match = strcasecmp(tag, wanted[0] ? wanted : "latest") == 0 ? MATCH_EXACT
                       : wanted[0]                                         ? MATCH_NONE
                                                                           : MATCH_PART;
    json_t *manifest, *layer;
    struct fault ignored;
    if (json_read_or_fault(path, &manifest, &ignored) != OK)
        return;
    size_t i;
    json_array_foreach (json_object_get(manifest, "layers"), i, layer) {
        const char *kind, *digest;
        if (json_unpack(layer, "{ssss}", "mediaType", &kind, "digest", &digest) == 0 &&
            has_suffix(kind, ".image.model") && has_prefix(digest, "sha256:") && !strchr(digest, '/'))
            offer(search, match, path_format("%s/blobs/sha256-%s", store->folder.text, strchr(digest, ':') + 1).text,
                  path_format("%s:%s", path_name(path_parent(path).text), tag).text);
    }
    json_decref(manifest);
}

/* Takes an entry at the depth where the store's layout names a repository. */
static void visit(struct search *search, const struct store *store, const char *name, const char *path)
{
    struct file_path parent = path_parent(path), grandparent = path_parent(parent.text);
    const char *entry = path_name(path), *file;
    switch (store->layout) {
    case STORE_NESTED:
    case STORE_HUB:
        if (answers_to(store->layout == STORE_HUB ? repository_of_hub(entry)
                                                  : repository_of_nested(path_name(parent.text), entry),
                       name))
            search_folder(search, path);
        break;
    case STORE_FLAT:
        if (answers_to(repository_of_flat(parent.text, entry, &file), name))
            offer_gguf(search, path, file);
        break;
    case STORE_OLLAMA:
        if (answers_to(repository_of_nested(path_name(grandparent.text), path_name(parent.text)), name))
            offer_manifest(search, store, path);
        break;
    }
}

static void descend(struct search *search, const struct store *store, const char *name, const char *folder,
                    unsigned depth)
{
    struct listing listing = listing_read(folder);
    for (size_t i = 0; i < listing.count; i++) {
        struct file_path path = path_join(folder, listing.entries[i]->d_name);
        if (depth > 1)
            descend(search, store, name, path.text, depth - 1);
        else
            visit(search, store, name, path.text);
    }
    listing_release(&listing);
}

void search_store(struct search *search, const struct store *store, const char *name)
{
    if (store->layout == STORE_OLLAMA)
        descend(search, store, name, path_join(store->folder.text, "manifests").text, 4);
    else
        descend(search, store, name, store->folder.text, store->layout == STORE_NESTED ? 2 : 1);
}
