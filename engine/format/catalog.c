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
    if (!catalog->setting_numbers)
        catalog->setting_numbers = json_object();
    json_t *number = json_integer((json_int_t)catalog->setting_count);
    if (json_object_set_new_nocheck(catalog->setting_numbers, setting->key, number) != 0)
        return FAULT_NO_MEMORY(fault);
    settings[catalog->setting_count++] = *setting;
    return OK;
}

static status measure(struct tensor *tensor, struct stored_type type, struct fault *fault)
{
    uint64_t weight_count = 1;
    for (uint32_t i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] > SIZE_LIMIT || __builtin_mul_overflow(weight_count, tensor->shape[i], &weight_count) ||
            weight_count > SIZE_LIMIT)
            return FAULT_DAMAGED(fault, "tensor %.200s has an impossible shape, of over 2^%d weights.", tensor->name,
                                 __builtin_ctzll(SIZE_LIMIT));
    if (tensor->offset > SIZE_LIMIT || tensor->bytes > SIZE_LIMIT)
        return FAULT_DAMAGED(fault, "tensor %.200s has an impossible place, beyond 2^%d bytes.", tensor->name,
                             __builtin_ctzll(SIZE_LIMIT));
    if (type.block_weights == 0)
        return OK;
    uint64_t row_weights = tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
    if (row_weights % type.block_weights != 0)
        return FAULT_DAMAGED(fault, "tensor %.200s has rows of %" PRIu64 " weights, but %s comes in blocks of %u.",
                             tensor->name, row_weights, type.name, type.block_weights);
    tensor->bytes = weight_count / type.block_weights * type.block_bytes;
    return OK;
}

static status append_tensor(struct catalog *catalog, const struct tensor *tensor, struct fault *fault)
{
    struct checkpoint *checkpoint = &catalog->checkpoint;
    struct tensor *tensors = array_grow(catalog->tensors, checkpoint->tensor_count, sizeof *tensors);
    if (!tensors)
        return FAULT_NO_MEMORY(fault);
    checkpoint->tensors = catalog->tensors = tensors;
    tensors[checkpoint->tensor_count] = *tensor;
    tensors[checkpoint->tensor_count++].file = (uint32_t)checkpoint->file_count;
    return OK;
}

/* Looking a type up takes longer than all else about a tensor, and one of the last few is nearly always of the same. */
static enum weight_type weight_type_of(const struct catalog *catalog, struct stored_type type)
{
    size_t count = catalog->checkpoint.tensor_count;
    for (size_t back = 1; back <= MIN(count, 4); back++)
        if (catalog->tensors[count - back].type_name == type.name)
            return catalog->tensors[count - back].type;
    return type.block_weights > 0 ? type_named(type.name) : TYPE_COUNT;
}

status catalog_add_tensor(struct catalog *catalog, const struct tensor *tensor, struct stored_type type,
                          struct fault *fault)
{
    struct tensor added = *tensor;
    added.type = weight_type_of(catalog, type);
    added.type_name = type.name;
    TRY(measure(&added, type, fault));
    return append_tensor(catalog, &added, fault);
}

static int by_position(const void *left, const void *right)
{
    const struct tensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static void sort_unless_sorted(struct tensor *tensors, size_t count)
{
    size_t sorted_count = 1;
    while (sorted_count < count && by_position(&tensors[sorted_count - 1], &tensors[sorted_count]) <= 0)
        sorted_count++;
    if (sorted_count < count)
        qsort(tensors, count, sizeof *tensors, by_position);
}

status catalog_check_places(struct catalog *catalog, const struct header *header, uint64_t alignment, uint64_t *end)
{
    struct tensor *tensors = catalog->tensors;
    sort_unless_sorted(tensors, catalog->checkpoint.tensor_count);
    uint64_t start = align_up(header->position, alignment);
    *end = header->position;
    for (size_t i = 0; i < catalog->checkpoint.tensor_count; i++) {
        tensors[i].offset += start;
        if (i > 0 && tensors[i].offset < *end)
            return FAULT_DAMAGED(header->fault, "tensors %.200s and %.200s overlap.", tensors[i - 1].name,
                                 tensors[i].name);
        *end = tensors[i].offset + tensors[i].bytes;
    }
    uint64_t whole_bytes = align_up(*end, alignment);
    if (*end > header->file_bytes)
        return FAULT(header->fault, CURE_FETCH,
                     "is %s short, with %" PRIu64 " of %" PRIu64 " bytes: the download did not finish.",
                     size_text(whole_bytes - header->file_bytes).text, header->file_bytes, whole_bytes);
    return OK;
}

status catalog_take_settings(struct catalog *catalog, struct catalog *own, struct fault *fault)
{
    pool_absorb(&catalog->pool, &own->pool);
    for (size_t i = 0; i < own->setting_count; i++)
        TRY(catalog_add_setting(catalog, &own->settings[i], fault));
    return OK;
}

status catalog_take_tensors(struct catalog *catalog, struct catalog *own, struct fault *fault)
{
    pool_absorb(&catalog->tensor_pool, &own->tensor_pool);
    for (size_t i = 0; i < own->checkpoint.tensor_count; i++)
        TRY(append_tensor(catalog, &own->tensors[i], fault));
    return OK;
}

status catalog_add_file(struct catalog *catalog, struct checkpoint_file file, struct fault *fault)
{
    struct checkpoint *checkpoint = &catalog->checkpoint;
    file.path = pool_text(&catalog->pool, file.path);
    struct checkpoint_file *files = file.path ? array_grow(catalog->files, checkpoint->file_count, sizeof file) : NULL;
    if (!files)
        return FAULT_NO_MEMORY(fault);
    checkpoint->files = catalog->files = files;
    files[checkpoint->file_count++] = file;
    return OK;
}

static const struct catalog *catalog_of(const struct checkpoint *checkpoint)
{
    return CONTAINER_OF(checkpoint, const struct catalog, checkpoint);
}

/* With the hash at hand, a search fetches no tensor or name but the one that it finds. */
struct tensor_slot {
    uint32_t hash;
    uint32_t number; /* counted from 1 */
};

static uint32_t hash_of(const char *name, size_t length)
{
    return (uint32_t)XXH3_64bits(name, length);
}

/* The slot that holds `name`, or the empty one where it belongs. The loader tries several endings for each weight, so
 * the first places tried depend only on what comes before the last dot: that makes it one cache miss for them all. */
static struct tensor_slot *slot_of(const struct catalog *catalog, const char *name, uint32_t *hash)
{
    enum { NEAR_STEP_COUNT = 8 };
    size_t length = strlen(name);
    const char *dot = memrchr(name, '.', length);
    uint32_t stem_hash = hash_of(name, dot ? (size_t)(dot - name) : length);
    *hash = hash_of(name, length);
    for (size_t step = 0;; step++) {
        size_t at = ((step < NEAR_STEP_COUNT ? stem_hash : *hash) + step) & (catalog->slot_count - 1);
        struct tensor_slot *slot = &catalog->tensor_slots[at];
        if (slot->number == 0 || (slot->hash == *hash && strcmp(catalog->tensors[slot->number - 1].name, name) == 0))
            return slot;
    }
}

void catalog_index(struct catalog *catalog, struct faults *faults)
{
    struct fault fault;
    catalog->slot_count = 1;
    while (catalog->slot_count < 2 * catalog->checkpoint.tensor_count)
        catalog->slot_count *= 2;
    catalog->tensor_slots = calloc(catalog->slot_count, sizeof *catalog->tensor_slots);
    if (!catalog->tensor_slots) {
        (void)FAULT_NO_MEMORY(&fault);
        faults_add(faults, catalog->checkpoint.name, &fault);
        return;
    }
    for (size_t i = 0; i < catalog->checkpoint.tensor_count; i++) {
        const struct tensor *tensor = &catalog->tensors[i];
        uint32_t hash;
        struct tensor_slot *slot = slot_of(catalog, tensor->name, &hash);
        if (slot->number == 0) {
            *slot = (struct tensor_slot){hash, (uint32_t)i + 1};
            continue;
        }
        uint32_t other_file = catalog->tensors[slot->number - 1].file;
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
    uint32_t number = checkpoint->tensor_count > 0 ? slot_of(catalog_of(checkpoint), name, &(uint32_t){0})->number : 0;
    return number > 0 ? &checkpoint->tensors[number - 1] : NULL;
}

void checkpoint_forget_tensors(struct checkpoint *checkpoint)
{
    struct catalog *catalog = CONTAINER_OF(checkpoint, struct catalog, checkpoint);
    free(catalog->tensors);
    free(catalog->tensor_slots);
    pool_release(&catalog->tensor_pool);
    checkpoint->tensors = catalog->tensors = NULL;
    checkpoint->tensor_count = 0;
    catalog->tensor_slots = NULL;
}

void catalog_release(struct catalog *catalog)
{
    checkpoint_forget_tensors(&catalog->checkpoint);
    free(catalog->files);
    free(catalog->settings);
    json_decref(catalog->setting_numbers);
    pool_release(&catalog->pool);
}

/* A setting of no kind and with no key if there is none. */
static struct setting setting_of(const struct checkpoint *checkpoint, const char *key)
{
    const struct catalog *catalog = catalog_of(checkpoint);
    const json_t *number = json_object_get(catalog->setting_numbers, key);
    return number ? catalog->settings[json_integer_value(number)] : (struct setting){0};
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

const char *checkpoint_member(const struct checkpoint *checkpoint, const char *key, size_t *cursor)
{
    const struct catalog *catalog = catalog_of(checkpoint);
    size_t length = strlen(key);
    while (*cursor < catalog->setting_count) {
        const struct setting *setting = &catalog->settings[(*cursor)++];
        if (setting->name_start == length + 1 && strncmp(setting->key, key, length) == 0)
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
