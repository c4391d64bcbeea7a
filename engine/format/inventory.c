#include "engine/format/inventory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/format/debris.h"
#include "engine/format/foreign.h"
#include "engine/format/locate.h"
#include "engine/format/ollama.h"
#include "engine/format/safetensors.h"
#include "engine/format/search.h"

static void count_file(struct holding *holding, const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0 && lstat(path, &facts) != 0)
        return;
    holding->bytes += S_ISREG(facts.st_mode) ? (uint64_t)facts.st_size : 0;
    holding->identity += scramble(scramble(facts.st_dev) + facts.st_ino);
}

/* `file` is a first shard's name, or NULL for all safetensors. Unfinished files count. */
static void count_files(struct holding *holding, const char *folder, const char *file)
{
    struct listing listing = listing_read(folder);
    for (size_t i = 0; i < listing.count; i++) {
        struct file_path name = finished_name(listing.entries[i]->d_name);
        if (file ? strcmp(first_shard_path(name.text).text, file) == 0 : has_suffix(name.text, SAFETENSORS_EXTENSION))
            count_file(holding, path_join(folder, listing.entries[i]->d_name).text);
    }
    listing_release(&listing);
}

/* The last word of a file's name that is like Q4_K_M or BF16, with any UD- before it; or empty. */
static struct file_path quantization_in(const char *name)
{
    static const char *const kinds[] = {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"};
    struct file_path found = {""};
    for (const char *word = name; *word; word += strcspn(word, "-."), word += strspn(word, "-.")) {
        const char *start = word - name >= 3 && has_prefix(word - 3, "UD-") ? word - 3 : word;
        for (size_t i = 0; i < COUNT_OF(kinds); i++)
            if (has_prefix(word, kinds[i]) && isdigit((unsigned char)word[strlen(kinds[i])]))
                found = path_format("%.*s", (int)(word + strcspn(word, "-.") - start), start);
    }
    return found;
}

static bool leads_to(const char *name, const struct location *wanted)
{
    struct location location;
    struct error ignored;
    return locate(name, &location, &ignored) == OK && strcmp(location.folder.text, wanted->folder.text) == 0 &&
           strcmp(location.file.text, wanted->file.text) == 0;
}

/* Another store, a second revision or a folder of the user's may claim a name, so each is tried. */
static struct file_path choose_name(const struct store_entry *entry, const char *path)
{
    const char *repository = entry->repository.text;
    bool is_ollama = entry->store->layout == STORE_OLLAMA;
    struct file_path top = current_snapshot(entry->path),
                     last_resort = path_format("%s", is_ollama ? entry->path : path);
    const char *part = entry->file ? entry->file : path_below(path, top.text);
    struct file_path file = path_format("%s", path_name(entry->file ? entry->file : path));
    struct file_path quantization = path_is_folder(path) ? (struct file_path){""} : quantization_in(file.text);
    const struct file_path names[] = {
        is_ollama              ? ollama_name(entry->path)
        : quantization.text[0] ? path_format("%s:%s", repository, quantization.text)
                               : path_format("%s", repository),
        path_format("%s:%s", repository, is_ollama ? path_name(entry->path) : file.text),
        path_format("%s:%s", repository, part ? part : ""),
    };
    struct location location;
    struct error ignored;
    if (locate(path, &location, &ignored) != OK)
        return is_ollama ? names[0] : path_format("%s", repository[0] ? repository : path);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (leads_to(names[i].text, &location))
            return names[i];
    return last_resort;
}

static void add(struct inventory *inventory, const struct store_entry *entry, struct holding holding)
{
    for (size_t i = 0; i < inventory->count; i++)
        if (holding.identity ? inventory->holdings[i].identity == holding.identity
                             : strcmp(inventory->holdings[i].path, holding.path) == 0)
            return;
    holding.name = pool_text(&inventory->pool, choose_name(entry, holding.path).text);
    holding.path = pool_text(&inventory->pool, holding.path);
    holding.tool = entry->store->tool;
    struct holding *all =
        holding.name && holding.path ? array_grow(inventory->holdings, inventory->count, sizeof *all) : NULL;
    if (!all) {
        inventory->out_of_memory = true;
        return;
    }
    inventory->holdings = all;
    all[inventory->count++] = holding;
}

static void add_model(struct inventory *inventory, const struct store_entry *entry, const char *path)
{
    struct holding holding = {.path = path};
    if (path_is_folder(path))
        count_files(&holding, path, NULL);
    else if (!ollama_is_manifest(path))
        count_files(&holding, path_parent(path).text, path_name(first_shard_path(path).text));
    add(inventory, entry, holding);
}

/* For a repository without a model that sluice reads. Many hold only a tokenizer, and those are left out. */
static void add_remains(struct inventory *inventory, const struct store_entry *entry)
{
    struct holding holding = {.path = entry->path, .is_only_begun = true};
    struct file_path blobs = path_join(entry->path, "blobs");
    struct listing listing = listing_read(blobs.text);
    for (size_t i = 0; i < listing.count; i++)
        if (has_suffix(listing.entries[i]->d_name, ".incomplete"))
            count_file(&holding, path_join(blobs.text, listing.entries[i]->d_name).text);
    listing_release(&listing);
    struct fault ignored;
    struct file_path foreign = foreign_find(current_snapshot(entry->path).text, false, &ignored);
    if (holding.identity)
        add(inventory, entry, holding);
    else if (foreign.text[0] && !is_named_as_projector(foreign.text))
        add_model(inventory, entry, foreign.text);
}

static void add_entry(void *context, const struct store_entry *entry)
{
    struct inventory *inventory = context;
    if (entry->store->layout == STORE_HUB && !entry->repository.text[0])
        return; /* a data set */
    struct search search = {.wanted = "", .wants_all = true};
    search_entry(&search, entry);
    inventory->out_of_memory |= search.out_of_memory;
    for (size_t i = 0; i < search.count; i++)
        add_model(inventory, entry, search.candidates[i].path);
    if (search.count == 0)
        add_remains(inventory, entry);
    search_release(&search);
}

status inventory_take(struct inventory *inventory, struct error *error)
{
    struct stores stores;
    stores_list(&stores);
    for (size_t i = 0; i < stores.count; i++)
        store_walk(&stores.items[i], add_entry, inventory);
    return inventory->out_of_memory ? FAIL_NO_MEMORY(error) : OK;
}

void inventory_release(struct inventory *inventory)
{
    free(inventory->holdings);
    pool_release(&inventory->pool);
}
