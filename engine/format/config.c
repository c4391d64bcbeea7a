#include <stdio.h>
#include <string.h>

#include "engine/format/json.h"
#include "engine/format/safetensors.h"

enum { KEY_BYTES = 256 };

/* Takes a value that is no list as a list of one. */
static const json_t *item_of(const json_t *value, size_t index)
{
    return json_is_array(value) ? json_array_get(value, index) : value;
}

static status copy_numbers(struct pool *pool, const json_t *value, struct setting *setting)
{
    double *numbers = pool_take(pool, setting->count * sizeof *numbers);
    if (!numbers)
        return FAILED;
    for (size_t i = 0; i < setting->count; i++)
        numbers[i] = json_is_true(item_of(value, i)) ? 1 : json_number_value(item_of(value, i));
    setting->numbers = numbers;
    return OK;
}

static status copy_texts(struct pool *pool, const json_t *value, struct setting *setting)
{
    struct span *texts = pool_take(pool, setting->count * sizeof *texts);
    if (!texts)
        return FAILED;
    for (size_t i = 0; i < setting->count; i++) {
        texts[i].size = json_string_length(item_of(value, i));
        texts[i].bytes = pool_copy(pool, json_string_value(item_of(value, i)), texts[i].size);
        if (!texts[i].bytes)
            return FAILED;
    }
    setting->texts = texts;
    return OK;
}

static status add_value(struct catalog *catalog, const char *key, size_t name_start, const json_t *value,
                        struct fault *fault)
{
    struct pool *pool = &catalog->pool;
    struct setting setting = {.key = pool_text(pool, key), .name_start = name_start, .is_list = json_is_array(value)};
    setting.count = setting.is_list ? json_array_size(value) : 1;
    bool all_numbers = true, all_texts = true;
    for (size_t i = 0; i < setting.count; i++) {
        const json_t *item = item_of(value, i);
        all_numbers = all_numbers && (json_is_number(item) || json_is_boolean(item));
        all_texts = all_texts && json_is_string(item);
    }
    if (!setting.key || (all_numbers && copy_numbers(pool, value, &setting) != OK) ||
        (all_texts && copy_texts(pool, value, &setting) != OK))
        return FAULT_NO_MEMORY(fault);
    return catalog_add_setting(catalog, &setting, fault);
}

/* `key` holds the path to `object` in its first `length` bytes. No model asks for a key too long for it. */
static status add_members(struct catalog *catalog, json_t *object, char key[static KEY_BYTES], size_t length,
                          struct fault *fault)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        size_t end = length + strlen(name);
        if (json_is_null(value) || end >= KEY_BYTES)
            continue;
        memcpy(key + length, name, end - length + 1);
        TRY(add_value(catalog, key, length, value, fault));
        key[end] = '.';
        TRY(add_members(catalog, value, key, end + 1, fault));
    }
    return OK;
}

status config_read(struct catalog *catalog, const char *path, const char *prefix, struct fault *fault)
{
    json_t *root;
    TRY(json_read_or_fault(path, &root, fault));
    char key[KEY_BYTES];
    size_t length = (size_t)snprintf(key, sizeof key, "%s", prefix);
    status result = json_is_object(root) ? add_members(catalog, root, key, length, fault)
                                         : FAULT(fault, CURE_REPLACE, "holds JSON, but not an object of settings.");
    json_decref(root);
    return result;
}
