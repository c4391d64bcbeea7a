#include "engine/format/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "engine/format/debris.h"
#include "engine/format/json.h"
#include "engine/format/paths.h"
#include "engine/format/scanner.h"
#include "engine/format/series.h"
#include "engine/format/shards.h"

/* The weight files that make up the model, whether they are there or not. */
struct roster {
    json_t *names;         /* an object, for its keys */
    uint64_t weight_bytes; /* in all of them, if the index tells */
    bool wants_drafts;
    bool out_of_memory;
};

static void enrol(struct roster *roster, const char *name)
{
    if (!json_object_get(roster->names, name) && json_object_set_new_nocheck(roster->names, name, json_null()) != 0)
        roster->out_of_memory = true;
}

static void dismiss_all(struct roster *roster)
{
    json_object_clear(roster->names);
    roster->weight_bytes = 0;
}

static status enrol_mapped(struct roster *roster, struct scanner *scanner, struct fault *fault)
{
    const char *tensor, *previous = NULL;
    for (scan_enter(scanner, '{'); (tensor = scan_member(scanner));) {
        const char *name = scan_text(scanner);
        if (name && previous && strcmp(name, previous) == 0)
            continue;
        if (!name || !name[0] || name[0] == '/' || strstr(name, "../"))
            return FAULT_DAMAGED(fault, "it does not place tensor %.200s in a file of this folder.", tensor);
        enrol(roster, name);
        if (json_object_size(roster->names) > SHARD_LIMIT)
            return FAULT_DAMAGED(fault, "it names more than %d files.", SHARD_LIMIT);
        previous = name;
    }
    return OK;
}

static status scan_index(struct roster *roster, struct scanner *scanner, struct fault *fault)
{
    const char *key;
    for (scan_enter(scanner, '{'); (key = scan_member(scanner));) {
        if (strcmp(key, "weight_map") == 0) {
            TRY(enrol_mapped(roster, scanner, fault));
            continue;
        }
        json_t *value = scan_value(scanner);
        double bytes = json_number_value(json_object_get(value, "total_size"));
        if (strcmp(key, "metadata") == 0 && bytes > 0 && bytes < 0x1p60)
            roster->weight_bytes = (uint64_t)bytes;
        json_decref(value);
    }
    if (!scan_finish(scanner) || json_object_size(roster->names) == 0)
        return FAULT_DAMAGED(fault, "it has no weight_map.");
    return OK;
}

static status read_index(struct roster *roster, const char *path, struct fault *fault)
{
    char *text;
    size_t size;
    TRY(json_read_text(path, &text, &size, fault));
    status result = scan_index(roster, &(struct scanner){.at = text, .end = text + size}, fault);
    free(text);
    json_t *tree; /* if the JSON itself is at fault, the slow way says better how */
    if (result != OK && json_read_or_fault(path, &tree, fault) == OK)
        json_decref(tree);
    return result;
}

static void enrol_index(struct roster *roster, const char *path, struct faults *faults)
{
    struct fault fault;
    if (read_index(roster, path, &fault) != OK) {
        faults_add(faults, path, &fault);
        dismiss_all(roster);
    }
}

/* A file, and the others of its set if it is named as a shard. */
static void enrol_set(struct roster *roster, const char *folder, const char *file)
{
    struct shard_name name;
    if (json_object_get(roster->names, file) || !shard_name_parse(file, &name)) {
        enrol(roster, file);
        return;
    }
    /* gpt-oss counts from 0, and still up to the number after "of". */
    bool from_zero = name.number == 0 || path_exists(path_join(folder, shard_path(&name, 0).text).text);
    for (uint32_t number = from_zero ? 0 : 1; number <= name.count; number++)
        enrol(roster, shard_path(&name, number).text);
}

static void enrol_folder(struct roster *roster, const char *folder)
{
    struct listing listing = listing_read(folder);
    /* Mistral publishes each model twice, once under these names. */
    for (int with_consolidated = 0; with_consolidated <= 1 && json_object_size(roster->names) == 0;
         with_consolidated++) {
        for (size_t i = 0; i < listing.count; i++) {
            struct file_path name = finished_name(listing.entries[i]->d_name);
            if (has_suffix(name.text, SAFETENSORS_EXTENSION) && !has_prefix(name.text, "adapter_") &&
                !series_file_is_idle(path_join(folder, name.text).text, roster->wants_drafts) &&
                (with_consolidated || !has_prefix(name.text, "consolidated")))
                enrol_set(roster, folder, name.text);
        }
    }
    listing_release(&listing);
}

static void enrol_model(struct roster *roster, const char *folder, const char *file, struct faults *faults)
{
    bool is_index = has_suffix(file, SAFETENSORS_INDEX_ENDING);
    struct file_path index = path_join(folder, is_index ? file : SAFETENSORS_INDEX_NAME);
    if (is_index || path_exists(index.text))
        enrol_index(roster, index.text, faults);
    if (is_index || series_of(file, &(uint32_t){0}) != SERIES_COUNT)
        file = "";
    else if (!file[0] && path_exists(path_join(folder, SAFETENSORS_SINGLE_NAME).text))
        file = SAFETENSORS_SINGLE_NAME;

    /* An index that does not know the file is left over from another form of the model. */
    if (file[0] && !json_object_get(roster->names, file)) {
        dismiss_all(roster);
        enrol_set(roster, folder, file);
    }
    if (json_object_size(roster->names) == 0)
        enrol_folder(roster, folder);
    if (json_object_size(roster->names) == 0)
        enrol(roster, SAFETENSORS_SINGLE_NAME);
}

/* Nothing lists colibri's files, so those on other drives have to be looked for. */
static void enrol_spread(struct roster *roster, const char *const *folders)
{
    const char *first = json_object_iter_key(json_object_iter(roster->names));
    uint32_t number;
    for (; first && series_of(first, &number) != SERIES_COUNT && folders && *folders; folders++) {
        struct listing listing = listing_read(*folders);
        for (size_t i = 0; i < listing.count; i++) {
            const char *name = listing.entries[i]->d_name;
            if (series_of(name, &number) != SERIES_COUNT &&
                !series_file_is_idle(path_join(*folders, name).text, roster->wants_drafts))
                enrol(roster, name);
        }
        listing_release(&listing);
    }
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

struct weight_files {
    const char *folder;
    const char **names;
};

static struct file_path path_of(const struct shards *shards, size_t index)
{
    const struct weight_files *files = shards->context;
    return path_join(files->folder, files->names[index]);
}

static status read_shard(const struct shards *shards, size_t index, struct header *header, struct catalog *own)
{
    (void)shards, (void)index;
    return safetensors_read_file(header, own);
}

static status read_weights(struct catalog *catalog, const char *folder, struct roster *roster, struct faults *faults)
{
    size_t count = 0;
    const char **names = calloc(json_object_size(roster->names) + 1, sizeof *names);
    if (!names)
        return FAILED;
    for (void *at = json_object_iter(roster->names); at; at = json_object_iter_next(roster->names, at))
        names[count++] = json_object_iter_key(at);
    qsort(names, count, sizeof *names, by_name);
    shards_read(&(struct shards){count, &(struct weight_files){folder, names}, path_of, read_shard}, catalog, faults);
    free(names);

    uint64_t seen_bytes = 0;
    for (size_t i = 0; i < catalog->checkpoint.tensor_count; i++)
        seen_bytes += catalog->tensors[i].bytes;
    if (catalog->checkpoint.file_count < count && seen_bytes < roster->weight_bytes)
        faults->absent_bytes = roster->weight_bytes - seen_bytes;
    return OK;
}

/* For the files that the tokenizer reads. Here they only join the one list of faults. */
static bool check_if_started(const char *path, enum content content, struct faults *faults)
{
    struct fault fault;
    if (!was_started(path))
        return false;
    if (debris_check(path, content, &fault) != OK)
        faults_add(faults, path, &fault);
    return true;
}

void safetensors_read(struct catalog *catalog, const char *folder, const char *file, struct faults *faults)
{
    struct fault fault;
    struct file_path config = path_join(folder, CONFIG_NAME);
    if (config_read(catalog, config.text, "", &fault) != OK)
        faults_add(faults, config.text, &fault);
    struct file_path modelopt = path_join(folder, "hf_quant_config.json");
    if (was_started(modelopt.text) && config_read(catalog, modelopt.text, "hf_quant_config.", &fault) != OK)
        faults_add(faults, modelopt.text, &fault);
    if (!check_if_started(path_join(folder, "tokenizer.json").text, CONTENT_JSON, faults))
        check_if_started(path_join(folder, "tiktoken.model").text, CONTENT_TEXT, faults);

    struct roster roster = {.names = json_object(), .wants_drafts = catalog->wants_drafts};
    enrol_model(&roster, folder, file, faults);
    enrol_spread(&roster, catalog->other_folders);
    if (roster.out_of_memory || read_weights(catalog, folder, &roster, faults) != OK) {
        (void)FAULT_NO_MEMORY(&fault);
        faults_add(faults, folder, &fault);
    }
    json_decref(roster.names);
}
