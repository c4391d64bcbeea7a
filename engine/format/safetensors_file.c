#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/safetensors.h"
#include "engine/format/scanner.h"
#include "io/units.h"

static const struct stored_type dtypes[] = {
    {"BF16", 1, 2},    {"F16", 1, 2}, {"F32", 1, 4}, {"F64", 1, 8},  {"F8_E4M3", 1, 1}, {"F8_E5M2", 1, 1},
    {"F8_E8M0", 1, 1}, {"U8", 1, 1},  {"I8", 1, 1},  {"U16", 1, 2},  {"I16", 1, 2},     {"U32", 1, 4},
    {"I32", 1, 4},     {"U64", 1, 8}, {"I64", 1, 8}, {"BOOL", 1, 1}, {"C64", 1, 8},
};

const struct stored_type *safetensors_dtype(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (name[0] == dtypes[i].name[0] && strcmp(name, dtypes[i].name) == 0)
            return &dtypes[i];
    return NULL;
}

static struct stored_type dtype_named(const char *name, struct pool *pool)
{
    const struct stored_type *known = safetensors_dtype(name);
    return known ? *known : (struct stored_type){.name = pool_text(pool, name)};
}

/* A list of at most `limit` counts. Returns how many. */
static uint32_t scan_counts(struct scanner *scanner, uint32_t limit, uint64_t *counts)
{
    uint32_t length = 0;
    for (scan_enter(scanner, '['); scan_item(scanner);) {
        if (length < limit)
            counts[length++] = scan_count(scanner);
        else
            scanner->failed = true;
    }
    return length;
}

static status add_tensor(struct catalog *catalog, const char *name, struct scanner *scanner, struct fault *fault)
{
    struct tensor tensor = {.name = pool_text(&catalog->tensor_pool, name), .rank = UINT32_MAX};
    const char *dtype = NULL;
    uint64_t range[2] = {0};
    bool has_range = false;
    scan_enter(scanner, '{');
    for (const char *key; (key = scan_member(scanner));) {
        if (strcmp(key, "dtype") == 0)
            dtype = scan_text(scanner);
        else if (strcmp(key, "shape") == 0)
            tensor.rank = scan_counts(scanner, TENSOR_RANK_LIMIT, tensor.shape);
        else if (strcmp(key, "data_offsets") == 0)
            has_range = scan_counts(scanner, COUNT_OF(range), range) == COUNT_OF(range);
        else
            json_decref(scan_value(scanner));
    }
    if (scanner->failed || !dtype || tensor.rank == UINT32_MAX || !has_range || range[0] > range[1])
        return FAULT_DAMAGED(fault, "tensor %.200s lacks a proper type, place or shape of up to %d dimensions.", name,
                             TENSOR_RANK_LIMIT);
    struct stored_type type = dtype_named(dtype, &catalog->tensor_pool);
    if (!tensor.name || !type.name)
        return FAULT_NO_MEMORY(fault);

    tensor.offset = range[0];
    tensor.bytes = range[1] - range[0];
    TRY(catalog_add_tensor(catalog, &tensor, type, fault));
    if (catalog->tensors[catalog->checkpoint.tensor_count - 1].bytes != tensor.bytes)
        return FAULT_DAMAGED(fault, "the size of tensor %.200s does not match its shape.", name);
    return OK;
}

static status add_tensors(struct catalog *catalog, struct scanner *scanner, struct header *header)
{
    scan_enter(scanner, '{');
    for (const char *name; (name = scan_member(scanner));) {
        if (strcmp(name, "__metadata__") == 0)
            json_decref(scan_value(scanner));
        else
            TRY(add_tensor(catalog, name, scanner, header->fault));
    }
    if (!scan_finish(scanner))
        return FAULT_DAMAGED(header->fault, "its header is not valid JSON, from byte %" PRIu64 " on.",
                             header->position - (uint64_t)(scanner->end - scanner->at));
    return OK;
}

static status read_table(struct header *header, struct catalog *catalog)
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
    status result = header_read(header, text + 1, size - 1);
    if (result == OK)
        result = add_tensors(catalog, &(struct scanner){.at = text, .end = text + size}, header);
    free(text);
    return result;
}

status safetensors_read_file(struct header *header, struct catalog *catalog)
{
    uint64_t end;
    TRY(read_table(header, catalog));
    TRY(catalog_check_places(catalog, header, 1, &end));
    if (header->file_bytes > end)
        return FAULT(header->fault, CURE_REPLACE, "is %s too long, as when a download resumes at the wrong place.",
                     size_text(header->file_bytes - end).text);
    return OK;
}
