#include "engine/format/catalog.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "engine/format/paths.h"
#include "io/units.h"

status catalog_add_setting(struct catalog *catalog, const struct setting *setting, struct fault *fault)
{
    struct setting *settings = array_grow(catalog->settings, catalog->setting_count, sizeof *settings);
    if (!settings)
        return FAULT_NO_MEMORY(fault);
    catalog->settings = settings;
    settings[catalog->setting_count++] = *setting;
    return OK;
}

static status measure(struct tensor *tensor, struct stored_type type, struct fault *fault)
{
    uint64_t weight_count = 1;
    for (uint32_t i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] > SIZE_LIMIT || __builtin_mul_overflow(weight_count, tensor->shape[i], &weight_count) ||
            weight_count > SIZE_LIMIT)
            return FAULT_DAMAGED(fault, "tensor %.200s has an impossible shape.", tensor->name);
    if (tensor->offset > SIZE_LIMIT || tensor->bytes > SIZE_LIMIT)
        return FAULT_DAMAGED(fault, "tensor %.200s has an impossible place.", tensor->name);
    if (type.block_weights == 0)
        return OK;
    uint64_t row_weights = tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
    if (row_weights % type.block_weights != 0)
        return FAULT_DAMAGED(fault, "tensor %.200s has rows of %" PRIu64 " weights, but %s comes in blocks of %u.",
                             tensor->name, row_weights, type.name, type.block_weights);
    tensor->bytes = weight_count / type.block_weights * type.block_bytes;
    return OK;
}

status catalog_add_tensor(struct catalog *catalog, const struct tensor *tensor, struct stored_type type,
                          struct fault *fault)
{
    struct checkpoint *checkpoint = &catalog->checkpoint;
    struct tensor added = *tensor;
    added.type = type.block_weights > 0 ? type_named(type.name) : TYPE_COUNT;
    added.type_name = type.name;
    added.file = (uint32_t)checkpoint->file_count;
    TRY(measure(&added, type, fault));
    struct tensor *tensors = array_grow(catalog->tensors, checkpoint->tensor_count, sizeof *tensors);
    if (!tensors)
        return FAULT_NO_MEMORY(fault);
    checkpoint->tensors = catalog->tensors = tensors;
    tensors[checkpoint->tensor_count++] = added;
    return OK;
}

static int by_position(const void *left, const void *right)
{
    const struct tensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

status catalog_add_file(struct catalog *catalog, const char *path, const struct header *header, size_t first_tensor,
                        uint64_t alignment)
{
    struct checkpoint *checkpoint = &catalog->checkpoint;
    struct tensor *tensors = catalog->tensors;
    if (checkpoint->tensor_count > first_tensor)
        qsort(tensors + first_tensor, checkpoint->tensor_count - first_tensor, sizeof *tensors, by_position);
    uint64_t end = 0;
    for (size_t i = first_tensor; i < checkpoint->tensor_count; i++) {
        tensors[i].offset += align_up(header->position, alignment);
        if (tensors[i].offset < end)
            return FAULT_DAMAGED(header->fault, "tensors %.200s and %.200s overlap.", tensors[i - 1].name,
                                 tensors[i].name);
        end = tensors[i].offset + tensors[i].bytes;
    }
    uint64_t whole_bytes = align_up(end, alignment);
    if (end > header->file_bytes)
        return FAULT(header->fault, CURE_FETCH,
                     "is %s short, with %" PRIu64 " of %" PRIu64 " bytes: the download did not finish.",
                     size_text(whole_bytes - header->file_bytes).text, header->file_bytes, whole_bytes);
    /* GGUF allows a tail, and safetensors does not. */
    if (checkpoint->format == FORMAT_SAFETENSORS && header->file_bytes > MAX(end, header->position))
        return FAULT(header->fault, CURE_REPLACE, "is %s too long, as when a download resumes at the wrong place.",
                     size_text(header->file_bytes - MAX(end, header->position)).text);

    struct checkpoint_file file = {pool_text(&catalog->pool, path), header->file_bytes};
    struct checkpoint_file *files = file.path ? array_grow(catalog->files, checkpoint->file_count, sizeof file) : NULL;
    if (!files)
        return FAULT_NO_MEMORY(header->fault);
    checkpoint->files = catalog->files = files;
    files[checkpoint->file_count++] = file;
    return OK;
}

static const struct catalog *catalog_of(const struct checkpoint *checkpoint)
{
    return CONTAINER_OF(checkpoint, const struct catalog, checkpoint);
}

/* The slot that holds `name`, or the empty one where it belongs. */
static uint32_t *slot_of(const struct catalog *catalog, const char *name)
{
    for (uint64_t hash = XXH3_64bits(name, strlen(name));; hash++) {
        uint32_t *slot = &catalog->tensor_slots[hash % catalog->slot_count];
        if (*slot == 0 || strcmp(catalog->tensors[*slot - 1].name, name) == 0)
            return slot;
    }
}

void catalog_index(struct catalog *catalog, struct faults *faults)
{
    struct fault fault;
    catalog->slot_count = 2 * catalog->checkpoint.tensor_count + 1;
    catalog->tensor_slots = calloc(catalog->slot_count, sizeof *catalog->tensor_slots);
    if (!catalog->tensor_slots) {
        (void)FAULT_NO_MEMORY(&fault);
        faults_add(faults, catalog->checkpoint.name, &fault);
        return;
    }
    for (size_t i = 0; i < catalog->checkpoint.tensor_count; i++) {
        const struct tensor *tensor = &catalog->tensors[i];
        uint32_t *slot = slot_of(catalog, tensor->name);
        if (*slot == 0) {
            *slot = (uint32_t)i + 1;
            continue;
        }
        uint32_t other_file = catalog->tensors[*slot - 1].file;
        if (other_file == tensor->file)
            (void)FAULT_DAMAGED(&fault, "it has two tensors named %.200s.", tensor->name);
        else
            fault_set(&fault, CURE_STATED, "holds %.200s, and so does %s. Keep each model in a folder of its own.",
                      tensor->name, path_name(catalog->files[other_file].path));
        faults_add(faults, catalog->files[tensor->file].path, &fault);
        return;
    }
}

const struct tensor *checkpoint_tensor(const struct checkpoint *checkpoint, const char *name)
{
    uint32_t number = *slot_of(catalog_of(checkpoint), name);
    return number > 0 ? &checkpoint->tensors[number - 1] : NULL;
}

/* A setting of no kind and with no key if there is none. Models have some dozens, so a scan will do. */
static struct setting setting_of(const struct checkpoint *checkpoint, const char *key)
{
    const struct catalog *catalog = catalog_of(checkpoint);
    for (size_t i = catalog->setting_count; i-- > 0;)
        if (strcmp(catalog->settings[i].key, key) == 0)
            return catalog->settings[i];
    return (struct setting){0};
}

bool checkpoint_has(const struct checkpoint *checkpoint, const char *key)
{
    return setting_of(checkpoint, key).key != NULL;
}

bool checkpoint_number(const struct checkpoint *checkpoint, const char *key, double *value)
{
    struct setting setting = setting_of(checkpoint, key);
    if (setting.is_list || !setting.numbers)
        return false;
    *value = setting.numbers[0];
    return true;
}

const char *checkpoint_text(const struct checkpoint *checkpoint, const char *key)
{
    struct setting setting = setting_of(checkpoint, key);
    return !setting.is_list && setting.texts ? setting.texts[0].bytes : NULL;
}

const char *checkpoint_member(const struct checkpoint *checkpoint, const char *key, size_t index)
{
    const struct catalog *catalog = catalog_of(checkpoint);
    size_t length = strlen(key);
    for (size_t i = 0; i < catalog->setting_count; i++) {
        const struct setting *setting = &catalog->settings[i];
        if (setting->name_start == length + 1 && strncmp(setting->key, key, length) == 0 && index-- == 0)
            return setting->key + setting->name_start;
    }
    return NULL;
}

const struct span *checkpoint_texts(const struct checkpoint *checkpoint, const char *key, size_t *count)
{
    struct setting setting = setting_of(checkpoint, key);
    *count = setting.is_list && setting.texts ? setting.count : 0;
    return setting.is_list ? setting.texts : NULL;
}

const double *checkpoint_numbers(const struct checkpoint *checkpoint, const char *key, size_t *count)
{
    struct setting setting = setting_of(checkpoint, key);
    *count = setting.is_list && setting.numbers ? setting.count : 0;
    return setting.is_list ? setting.numbers : NULL;
}

struct file_path catalog_find_file(const struct catalog *catalog, const char *path)
{
    for (const char *const *folder = catalog->other_folders; folder && *folder && !path_exists(path); folder++) {
        struct file_path elsewhere = path_join(*folder, path_name(path));
        if (path_exists(elsewhere.text))
            return elsewhere;
    }
    return path_format("%s", path);
}
