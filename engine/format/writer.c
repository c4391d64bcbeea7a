#include "engine/format/writer.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/draft.h"
#include "engine/format/paths.h"
#include "engine/format/safetensors.h"

struct writer *writer_create(enum format format)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (writer)
        writer->format = format;
    return writer;
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;
    free(writer->settings);
    free(writer->tensors);
    free(writer->extras);
    free(writer->files);
    pool_release(&writer->pool);
    free(writer);
}

/* Passes on what an allocation returned, and notes if it failed. */
static void *checked(struct writer *writer, void *memory)
{
    if (!memory && writer->failure == OK)
        writer->failure = FAIL_NO_MEMORY(&writer->error);
    return memory;
}

static void refuse(struct writer *writer, const char *name, const char *reason)
{
    if (writer->failure == OK)
        writer->failure = MISUSE(&writer->error, "Cannot write %s: %s.", name, reason);
}

/* A key that is declared again keeps its place and takes the new value. */
static void declare(struct writer *writer, struct draft_setting setting)
{
    setting.key = checked(writer, pool_text(&writer->pool, setting.key));
    if (writer->failure != OK)
        return;
    for (size_t i = 0; i < writer->setting_count; i++) {
        if (strcmp(writer->settings[i].key, setting.key) == 0) {
            writer->settings[i] = setting;
            return;
        }
    }
    struct draft_setting *all = checked(writer, array_grow(writer->settings, writer->setting_count, sizeof *all));
    if (all) {
        writer->settings = all;
        all[writer->setting_count++] = setting;
    }
}

void writer_number(struct writer *writer, const char *key, enum setting_kind kind, double value)
{
    static const enum gguf_kind stored[] = {
        [SETTING_COUNT] = GGUF_U32, [SETTING_REAL] = GGUF_F32, [SETTING_FLAG] = GGUF_BOOL};
    if (!isfinite(value))
        refuse(writer, key, "its value is not finite");
    if (kind == SETTING_COUNT && (value < 0 || value > UINT32_MAX || value != floor(value)))
        refuse(writer, key, "a count is a whole number from 0 to 4294967295");
    const double *copy = checked(writer, pool_copy(&writer->pool, &value, sizeof value));
    declare(writer, (struct draft_setting){key, stored[kind], .count = 1, .numbers = copy});
}

static void declare_texts(struct writer *writer, const char *key, bool is_list, const struct span *texts, size_t count)
{
    struct span *copies = checked(writer, pool_copy(&writer->pool, texts, count * sizeof *texts));
    for (size_t i = 0; copies && i < count; i++)
        copies[i].bytes = checked(writer, pool_copy(&writer->pool, texts[i].bytes, texts[i].size));
    declare(writer, (struct draft_setting){key, GGUF_TEXT, is_list, count, .texts = copies});
}

void writer_text(struct writer *writer, const char *key, const char *text)
{
    declare_texts(writer, key, false, &(struct span){text, strlen(text)}, 1);
}

void writer_texts(struct writer *writer, const char *key, const struct span *texts, size_t count)
{
    declare_texts(writer, key, true, texts, count);
}

void writer_integers(struct writer *writer, const char *key, const int32_t *values, size_t count)
{
    double *copies = checked(writer, pool_take(&writer->pool, count * sizeof *copies));
    for (size_t i = 0; copies && i < count; i++)
        copies[i] = values[i];
    declare(writer, (struct draft_setting){key, GGUF_I32, true, count, .numbers = copies});
}

static void declare_tensor(struct writer *writer, const char *name, struct stored_type type, const uint64_t *shape,
                           uint32_t rank)
{
    if (type.block_weights == 0 || rank == 0 || rank > TENSOR_RANK_LIMIT) {
        refuse(writer, name, "its type or rank is out of range");
        return;
    }
    struct tensor tensor = {checked(writer, pool_text(&writer->pool, name)), type_named(type.name), type.name,
                            .rank = rank};
    uint64_t weight_count = 1;
    for (uint32_t i = 0; i < rank; i++) {
        tensor.shape[i] = shape[i];
        if (__builtin_mul_overflow(weight_count, shape[i], &weight_count) || weight_count > SIZE_LIMIT)
            refuse(writer, name, "it is impossibly large");
    }
    tensor.bytes = weight_count / type.block_weights * type.block_bytes;
    if (shape[rank - 1] % type.block_weights != 0)
        refuse(writer, name, "its rows are not whole blocks of its type");
    if (writer->format == FORMAT_SAFETENSORS && type.block_weights > 1)
        refuse(writer, name, "safetensors files cannot hold GGUF's quantized types");
    struct tensor *all = checked(writer, array_grow(writer->tensors, writer->tensor_count, sizeof *all));
    if (all) {
        writer->tensors = all;
        all[writer->tensor_count++] = tensor;
        writer->sharded_count += !writer->is_colibri;
    }
}

void writer_tensor(struct writer *writer, const char *name, enum weight_type type, const uint64_t *shape, uint32_t rank)
{
    struct type_info info = type < GGUF_TYPE_COUNT ? type_infos[type] : (struct type_info){0};
    declare_tensor(writer, name, (struct stored_type){info.name, info.block_weights, info.block_bytes}, shape, rank);
}

void writer_part(struct writer *writer, const char *name, const char *dtype, const uint64_t *shape, uint32_t rank)
{
    const struct stored_type *type =
        writer->format == FORMAT_SAFETENSORS || strcmp(dtype, "I32") == 0 ? safetensors_dtype(dtype) : NULL;
    declare_tensor(writer, name, type ? *type : (struct stored_type){0}, shape, rank);
}

void writer_as_colibri(struct writer *writer, uint32_t first_number)
{
    writer->is_colibri = true;
    writer->first_number = first_number;
}

void writer_file(struct writer *writer, const char *name, const void *bytes, size_t size)
{
    if (writer->format != FORMAT_SAFETENSORS)
        refuse(writer, name, "a GGUF model has no further files");
    struct draft_file extra = {.path = checked(writer, pool_text(&writer->pool, name)),
                               .head = {checked(writer, pool_copy(&writer->pool, bytes, size)), size}};
    struct draft_file *all = checked(writer, array_grow(writer->extras, writer->extra_count, sizeof *all));
    if (all) {
        writer->extras = all;
        all[writer->extra_count++] = extra;
    }
}

status draft_add_file(struct writer *writer, struct draft_file file, head_printer *print, const void *context,
                      struct error *error)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return FAIL_NO_MEMORY(error);
    status result = print(stream, &file, context, error);
    bool printed = !ferror(stream);
    printed = fclose(stream) == 0 && printed;
    file.head = (struct span){printed ? pool_copy(&writer->pool, text, size) : NULL, size};
    file.path = pool_text(&writer->pool, file.path);
    free(text);
    TRY(result);
    struct draft_file *all =
        file.head.bytes && file.path ? array_grow(writer->files, writer->file_count, sizeof *all) : NULL;
    if (!all)
        return FAIL_NO_MEMORY(error);
    writer->files = all;
    all[writer->file_count++] = file;
    return OK;
}

static void check_names(struct writer *writer)
{
    json_t *seen = json_object();
    for (size_t i = 0; i < writer->tensor_count && writer->failure == OK; i++) {
        if (json_object_get(seen, writer->tensors[i].name))
            refuse(writer, writer->tensors[i].name, "two tensors have that name");
        if (json_object_set_new_nocheck(seen, writer->tensors[i].name, json_null()) != 0)
            checked(writer, NULL);
    }
    json_decref(seen);
}

/* Gives the shards about equal bytes, and each at least one tensor. */
static void divide(const struct writer *writer, uint32_t shard_count, size_t *bounds)
{
    uint64_t total_bytes = 0, placed_bytes = 0;
    for (size_t i = 0; i < writer->sharded_count; i++)
        total_bytes += writer->tensors[i].bytes;
    size_t next = bounds[0] = 0;
    for (uint32_t shard = 1; shard < shard_count; shard++) {
        do
            placed_bytes += writer->tensors[next++].bytes;
        while (writer->sharded_count - next > shard_count - shard &&
               placed_bytes + writer->tensors[next].bytes / 2 < total_bytes / shard_count * shard);
        bounds[shard] = next;
    }
    bounds[shard_count] = writer->sharded_count;
}

status writer_finish(struct writer *writer, const char *path, uint32_t shard_count, tensor_source *source,
                     void *context, struct error *error)
{
    check_names(writer);
    if (writer->failure != OK) {
        *error = writer->error;
        return writer->failure;
    }
    size_t shard_limit = MIN(MAX(1, writer->sharded_count), SHARD_LIMIT);
    if (shard_count == 0 || shard_count > shard_limit)
        return MISUSE(error, "This model cannot be cut into %u shards. Ask for 1 to %zu.", shard_count, shard_limit);
    size_t *bounds = pool_take(&writer->pool, (shard_count + 1) * sizeof *bounds);
    if (!bounds)
        return FAIL_NO_MEMORY(error);
    divide(writer, shard_count, bounds);
    writer->file_count = 0;
    TRY((writer->format == FORMAT_GGUF ? draft_gguf : draft_safetensors)(writer, path, bounds, shard_count, error));
    return draft_store(writer, source, context, error);
}
