#include <endian.h>
#include <string.h>

#include "engine/format/draft.h"
#include "engine/format/paths.h"

struct shard {
    const struct writer *writer;
    uint32_t index, count;
};

static void put_integer(FILE *stream, size_t size, uint64_t value)
{
    value = htole64(value);
    fwrite(&value, size, 1, stream);
}

static void put_text(FILE *stream, const char *bytes, size_t size)
{
    put_integer(stream, 8, size);
    fwrite(bytes, 1, size, stream);
}

static void put_number(FILE *stream, enum gguf_kind kind, double number)
{
    if (kind == GGUF_F32)
        fwrite(&(float){(float)number}, sizeof(float), 1, stream);
    else
        put_integer(stream, gguf_kind_bytes[kind], kind == GGUF_BOOL ? number != 0 : (uint64_t)(int64_t)number);
}

static void put_setting(FILE *stream, const struct draft_setting *setting)
{
    put_text(stream, setting->key, strlen(setting->key));
    if (setting->is_list)
        put_integer(stream, 4, GGUF_LIST);
    put_integer(stream, 4, setting->kind);
    if (setting->is_list)
        put_integer(stream, 8, setting->count);
    for (size_t i = 0; i < setting->count; i++) {
        if (setting->kind == GGUF_TEXT)
            put_text(stream, setting->texts[i].bytes, setting->texts[i].size);
        else
            put_number(stream, setting->kind, setting->numbers[i]);
    }
}

static const struct draft_setting *declared_alignment(const struct writer *writer)
{
    for (size_t i = 0; i < writer->setting_count; i++)
        if (strcmp(writer->settings[i].key, GGUF_ALIGNMENT_KEY) == 0)
            return &writer->settings[i];
    return NULL;
}

static void put_settings(FILE *stream, const struct shard *shard)
{
    const struct writer *writer = shard->writer;
    const double place[] = {shard->index, shard->count, (double)writer->tensor_count};
    const struct draft_setting split[] = {
        {GGUF_SHARD_KEY, GGUF_U16, .count = 1, .numbers = &place[0]},
        {GGUF_SHARD_COUNT_KEY, GGUF_U16, .count = 1, .numbers = &place[1]},
        {GGUF_TENSOR_COUNT_KEY, GGUF_I32, .count = 1, .numbers = &place[2]},
    };
    /* Of the model's own settings, later shards need only the alignment. */
    const struct draft_setting *own = shard->index == 0 ? writer->settings : declared_alignment(writer);
    size_t own_count = shard->index == 0 ? writer->setting_count : own != NULL;
    size_t split_count = shard->count > 1 ? COUNT_OF(split) : 0;
    put_integer(stream, 8, own_count + split_count);
    for (size_t i = 0; i < own_count; i++)
        put_setting(stream, &own[i]);
    for (size_t i = 0; i < split_count; i++)
        put_setting(stream, &split[i]);
}

static status print_header(FILE *stream, const struct draft_file *file, const void *context, struct error *error)
{
    (void)error;
    const struct shard *shard = context;
    fputs(GGUF_MAGIC, stream);
    put_integer(stream, 4, GGUF_VERSION);
    put_integer(stream, 8, file->end_tensor - file->first_tensor);
    put_settings(stream, shard);
    uint64_t offset = 0;
    for (size_t i = file->first_tensor; i < file->end_tensor; i++) {
        const struct tensor *tensor = &shard->writer->tensors[i];
        put_text(stream, tensor->name, strlen(tensor->name));
        put_integer(stream, 4, tensor->rank);
        for (uint32_t axis = tensor->rank; axis-- > 0;)
            put_integer(stream, 8, tensor->shape[axis]);
        put_integer(stream, 4, tensor->type == TYPE_COUNT ? GGUF_TENSOR_I32 : type_infos[tensor->type].gguf_id);
        put_integer(stream, 8, offset);
        offset += align_up(tensor->bytes, file->alignment);
    }
    for (uint64_t size = (uint64_t)ftell(stream); size % file->alignment != 0; size++)
        fputc(0, stream);
    return OK;
}

status draft_gguf(struct writer *writer, const char *path, const size_t *bounds, uint32_t shard_count,
                  struct error *error)
{
    uint64_t alignment = GGUF_ALIGNMENT;
    const struct draft_setting *declared = declared_alignment(writer);
    if (declared)
        alignment = declared->kind == GGUF_U32 ? (uint64_t)declared->numbers[0] : 0;
    if (alignment == 0 || (alignment & (alignment - 1)) != 0)
        return MISUSE(error, "Cannot write %s: it must be a power of two.", GGUF_ALIGNMENT_KEY);

    int stem_length = (int)(strlen(path) - (has_suffix(path, ".gguf") ? strlen(".gguf") : 0));
    for (uint32_t i = 0; i < shard_count; i++) {
        struct file_path numbered = path_format("%.*s-%05u-of-%05u.gguf", stem_length, path, i + 1, shard_count);
        struct draft_file file = {shard_count > 1 ? numbered.text : path, {0}, bounds[i], bounds[i + 1], alignment};
        TRY(draft_add_file(writer, file, print_header, &(struct shard){writer, i, shard_count}, error));
    }
    return OK;
}
