/* Lists a model's files, whole or not, with what their headers show. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/gguf.h"
#include "engine/format/origin.h"
#include "engine/format/safetensors.h"
#include "io/log.h"
#include "tools/verify/audit.h"

#define NO_FILE UINT32_MAX

void item_judge(struct item *item, enum verdict verdict, const char *format, ...)
{
    char detail[sizeof item->detail]; /* the earlier one may be among the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    memcpy(item->detail, detail, sizeof detail);
    item->verdict = verdict;
}

/* The one that has this path, added if it is new. NULL if memory is short. */
static struct item *item_at(struct audit *audit, const char *path, bool is_weights)
{
    EACH_ITEM (item, audit)
        if (strcmp(item->path, path) == 0)
            return item;
    path = pool_text(&audit->catalog.pool, path);
    struct item *items = path ? array_grow(audit->items, audit->count, sizeof *items) : NULL;
    audit->out_of_memory |= !items;
    if (!items)
        return NULL;
    struct stat facts;
    bool is_readable = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && access(path, R_OK) == 0;
    audit->items = items;
    items[audit->count] = (struct item){.path = path,
                                        .bytes = is_readable ? (uint64_t)facts.st_size : UNKNOWN_SIZE,
                                        .is_weights = is_weights,
                                        .published_bytes = UNKNOWN_SIZE};
    return &items[audit->count++];
}

static void note_fault(void *context, const char *path, const struct fault *fault)
{
    static const enum verdict verdicts[] = {
        [CURE_FETCH] = VERDICT_INCOMPLETE, [CURE_REPLACE] = VERDICT_DAMAGED, [CURE_STATED] = VERDICT_UNUSABLE};
    struct audit *audit = context;
    struct item *item =
        item_at(audit, path, audit->location.format == FORMAT_GGUF || has_suffix(path, SAFETENSORS_EXTENSION));
    if (item)
        item_judge(item, verdicts[fault->cure], "%s", fault->text);
    /* What could be read of this file's tensors would count as the next file's. */
    struct catalog *catalog = &audit->catalog;
    for (size_t i = catalog->checkpoint.tensor_count;
         i-- > 0 && catalog->tensors[i].file == catalog->checkpoint.file_count;)
        catalog->tensors[i].file = NO_FILE;
}

static void read_headers(struct audit *audit)
{
    const char *folders[REPEAT_LIMIT + 1] = {0};
    for (size_t i = 0; i < audit->drive_count; i++)
        folders[i] = audit->drives[i].folder;
    const struct location *location = &audit->location;
    struct catalog *catalog = &audit->catalog;
    struct faults faults = {.listen = note_fault, .listener = audit};
    catalog->other_folders = folders;
    if (location->format == FORMAT_GGUF)
        gguf_read(catalog, path_join(location->folder.text, location->file.text).text, &faults);
    else
        safetensors_read(catalog, location->folder.text, location->file.text, &faults);
    catalog->other_folders = NULL;

    const struct checkpoint *checkpoint = &catalog->checkpoint;
    for (size_t file = 0, next = 0; file < checkpoint->file_count; file++) {
        while (next < checkpoint->tensor_count && checkpoint->tensors[next].file == NO_FILE)
            next++;
        size_t first = next;
        while (next < checkpoint->tensor_count && checkpoint->tensors[next].file == file)
            next++;
        struct item *item = item_at(audit, checkpoint->files[file].path, true);
        if (item && next > first) {
            item->tensors = &checkpoint->tensors[first];
            item->tensor_count = next - first;
        }
    }
}

static bool is_other_file(const char *path, const char *original)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(original, &b) == 0 && (a.st_dev != b.st_dev || a.st_ino != b.st_ino);
}

/* A run reads from these too. */
static void add_copies(struct audit *audit, size_t index)
{
    const struct item original = audit->items[index];
    for (size_t i = 0; i < audit->drive_count && original.is_weights; i++) {
        struct file_path path = path_join(audit->drives[i].folder, path_name(original.path));
        struct item *copy = is_other_file(path.text, original.path) ? item_at(audit, path.text, true) : NULL;
        if (!copy)
            continue;
        copy->original = original.path;
        copy->tensors = original.tensors;
        copy->tensor_count = original.tensor_count;
        if (copy->bytes == UNKNOWN_SIZE)
            item_judge(copy, VERDICT_UNUSABLE, "cannot be read. Check its permissions.");
        else if (copy->bytes != original.bytes && !item_fails(&original))
            item_judge(copy, VERDICT_DAMAGED, "is not as long as its original.");
    }
}

static void report_idle_drives(const struct audit *audit)
{
    for (const struct drive_spec *drive = audit->drives; drive < audit->drives + audit->drive_count; drive++) {
        bool holds_any = false;
        EACH_ITEM (item, audit)
            holds_any |= path_exists(path_join(drive->folder, path_name(item->path)).text);
        if (!holds_any)
            log_line("%s holds no shard or whole copy of the model, so nothing there is checked.", drive->folder);
    }
}

/* Configs, tokenizers and templates. Only those that have a checksum will stay. */
static void add_companions(struct audit *audit)
{
    static const char *const endings[] = {".json", ".txt", ".model", ".jinja", ".tiktoken"};
    const char *folder = audit->location.folder.text;
    struct listing listing = listing_read(folder);
    for (size_t i = 0; i < listing.count; i++)
        for (size_t e = 0; e < COUNT_OF(endings); e++)
            if (has_suffix(listing.entries[i]->d_name, endings[e]))
                item_at(audit, path_join(folder, listing.entries[i]->d_name).text, false);
    listing_release(&listing);
}

static int weights_first(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->is_weights != b->is_weights)
        return b->is_weights - a->is_weights;
    if (!a->original != !b->original)
        return a->original ? 1 : -1;
    return strverscmp(path_name(a->path), path_name(b->path));
}

status audit_list_files(struct audit *audit, const struct arguments *arguments, struct error *error)
{
    for (; audit->drive_count < arguments->drives.count; audit->drive_count++) {
        struct drive_spec *drive = &audit->drives[audit->drive_count];
        TRY(drive_spec_parse(arguments->drives.items[audit->drive_count], drive, error));
        if (drive->bytes_per_s > 0)
            log_line("verify reads at full speed: the rate of %s is skipped.", drive->folder);
    }
    TRY(locate(arguments->operand, &audit->location, error));
    read_headers(audit);
    for (size_t i = audit->count; i-- > 0;)
        add_copies(audit, i);
    report_idle_drives(audit);
    if (audit->location.format == FORMAT_SAFETENSORS)
        add_companions(audit);
    if (audit->out_of_memory || audit->count == 0)
        return FAIL_NO_MEMORY(error);
    qsort(audit->items, audit->count, sizeof *audit->items, weights_first);
    return OK;
}

void audit_trace_origin(struct audit *audit)
{
    const char *folder = audit->location.folder.text, *file = audit->location.file.text;
    struct repository repository = origin_of(folder).repository;
    struct stores stores;
    stores_list(&stores);
    audit->is_renamed = has_prefix(file, "sha256-");
    for (const struct store *store = stores.items; store < stores.items + stores.count; store++) {
        if (store->layout == STORE_FLAT && strcmp(store->folder.text, folder) == 0) {
            repository = repository_of_flat(folder, file, &(const char *){0});
            audit->is_renamed = repository.text[0] != '\0';
        }
    }
    audit->repo = path_format("%s", repository.text);
}

void audit_release(struct audit *audit)
{
    catalog_release(&audit->catalog);
    free(audit->items);
}
