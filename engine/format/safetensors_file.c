#include <stdlib.h>
#include <string.h>

#include "engine/format/json.h"
#include "engine/format/safetensors.h"

static const struct stored_type dtypes[] = {
    {"BF16", 1, 2},    {"F16", 1, 2}, {"F32", 1, 4}, {"F64", 1, 8},  {"F8_E4M3", 1, 1}, {"F8_E5M2", 1, 1},
    {"F8_E8M0", 1, 1}, {"U8", 1, 1},  {"I8", 1, 1},  {"U16", 1, 2},  {"I16", 1, 2},     {"U32", 1, 4},
    {"I32", 1, 4},     {"U64", 1, 8}, {"I64", 1, 8}, {"BOOL", 1, 1}, {"C64", 1, 8},
};

const struct stored_type *safetensors_dtype(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (strcmp(name, dtypes[i].name) == 0)
            return &dtypes[i];
    return NULL;
}

static struct stored_type dtype_named(const char *name, struct pool *pool)
{
    const struct stored_type *known = safetensors_dtype(name);
    return known ? *known : (struct stored_type){.name = pool_text(pool, name)};
}

/* False unless `list` is at most `limit` integers, none negative. */
static bool read_counts(const json_t *list, size_t limit, uint64_t *counts)
{
    if (!json_is_array(list) || json_array_size(list) > limit)
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_integer(item) || json_integer_value(item) < 0)
            return false;
        counts[i] = (uint64_t)json_integer_value(item);
    }
    return true;
}

static status add_tensor(struct catalog *catalog, const char *name, const json_t *entry, struct fault *fault)
{
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    struct tensor tensor = {.name = pool_text(&catalog->pool, name), .rank = (uint32_t)json_array_size(shape)};
    uint64_t range[2] = {UINT64_MAX, 0};
    if (!dtype || !read_counts(shape, TENSOR_RANK_LIMIT, tensor.shape) ||
        !read_counts(json_object_get(entry, "data_offsets"), COUNT_OF(range), range) || range[0] > range[1])
        return FAULT_DAMAGED(fault, "tensor %.200s lacks a proper type, shape or place.", name);
    struct stored_type type = dtype_named(dtype, &catalog->pool);
    if (!tensor.name || !type.name)
        return FAULT_NO_MEMORY(fault);

    tensor.offset = range[0];
    tensor.bytes = range[1] - range[0];
    TRY(catalog_add_tensor(catalog, &tensor, type, fault));
    if (catalog->tensors[catalog->checkpoint.tensor_count - 1].bytes != tensor.bytes)
        return FAULT_DAMAGED(fault, "the size of tensor %.200s does not match its shape.", name);
    return OK;
}

static status add_tensors(struct catalog *catalog, json_t *table, struct fault *fault)
{
    const char *name;
    json_t *entry;
    json_object_foreach (table, name, entry)
        if (strcmp(name, "__metadata__") != 0)
            TRY(add_tensor(catalog, name, entry, fault));
    return OK;
}

static status read_table(struct header *header, json_t **table)
{
    uint64_t size;
    char opening;
    TRY(header_integer(header, 8, &size));
    TRY(header_read(header, &opening, 1));
    if (opening != '{' || size == 0)
        return FAULT(header->fault, CURE_REPLACE, "does not start as a safetensors file does.");
    TRY(header_expect(header, size - 1, 1));
    char *text = malloc(size);
    if (!text)
        return FAULT_NO_MEMORY(header->fault);
    text[0] = opening;
    struct error error;
    status result = header_read(header, text + 1, size - 1);
    if (result == OK && json_parse(text, size, "its header", table, &error) != OK)
        result = FAULT_DAMAGED(header->fault, "%s", error.message);
    free(text);
    return result;
}

status safetensors_read_file(struct catalog *catalog, const char *path, struct fault *fault)
{
    struct header header;
    json_t *table = NULL;
    size_t first_tensor = catalog->checkpoint.tensor_count;
    bool whole = header_open(&header, path, fault) == OK && read_table(&header, &table) == OK &&
                 add_tensors(catalog, table, fault) == OK &&
                 catalog_add_file(catalog, path, &header, first_tensor, 1) == OK;
    json_decref(table);
    header_close(&header);
    return whole ? OK : FAILED;
}
