#include <endian.h>
#include <float.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/draft.h"
#include "engine/format/paths.h"
#include "engine/format/safetensors.h"
#include "engine/format/series.h"

/* jansson takes a NULL wherever it takes a value, and reports it then: so trees are built first and checked once. */

static struct tensor as_listed(const struct writer *writer, struct tensor tensor)
{
    if (writer->is_colibri && (strcmp(tensor.type_name, "U8") == 0 || has_suffix(tensor.name, COLIBRI_SCALES)))
        for (; tensor.rank > 1; tensor.rank--)
            tensor.shape[0] *= tensor.shape[tensor.rank - 1];
    return tensor;
}

static status print_header(FILE *stream, const struct draft_file *file, const void *context, struct error *error)
{
    const struct writer *writer = context;
    json_t *table = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    json_int_t offset = 0;
    int failed = 0;
    for (size_t i = file->first_tensor; i < file->end_tensor; i++) {
        struct tensor tensor = as_listed(writer, writer->tensors[i]);
        json_t *shape = json_array();
        for (uint32_t axis = 0; axis < tensor.rank; axis++)
            failed |= json_array_append_new(shape, json_integer((json_int_t)tensor.shape[axis]));
        json_int_t end = offset + (json_int_t)tensor.bytes;
        failed |= json_object_set_new(
            table, tensor.name,
            json_pack("{sssos[II]}", "dtype", tensor.type_name, "shape", shape, "data_offsets", offset, end));
        offset = end;
    }
    char *text = failed ? NULL : json_dumps(table, JSON_COMPACT);
    json_decref(table);
    if (!text)
        return FAIL(error, "Cannot write %s: a tensor's name is not UTF-8, or memory is short.", file->path);
    uint64_t size = align_up(strlen(text), 8);
    fwrite(&(uint64_t){htole64(size)}, sizeof size, 1, stream);
    fprintf(stream, "%-*s", (int)size, text);
    free(text);
    return OK;
}

/* Lists the files that the writer has so far. */
static status print_index(FILE *stream, const struct draft_file *file, const void *context, struct error *error)
{
    (void)file;
    const struct writer *writer = context;
    json_t *map = json_object();
    json_int_t total_bytes = 0;
    int failed = 0;
    for (const struct draft_file *shard = writer->files; shard < writer->files + writer->file_count; shard++) {
        for (size_t i = shard->first_tensor; i < shard->end_tensor; i++) {
            failed |= json_object_set_new(map, writer->tensors[i].name, json_string(path_name(shard->path)));
            total_bytes += (json_int_t)writer->tensors[i].bytes;
        }
    }
    json_t *index = json_pack("{s{sI}so}", "metadata", "total_size", total_bytes, "weight_map", map);
    failed |= json_dumpf(index, stream, JSON_INDENT(2));
    fputc('\n', stream);
    json_decref(index);
    return failed ? FAIL_NO_MEMORY(error) : OK;
}

/* The shortest decimal that reads back as `value`. One that came from a float need only read back as that float. */
static char *spell_real(double value)
{
    bool is_float = (float)value == value;
    double rounded;
    int digits = 0;
    do {
        char text[32];
        snprintf(text, sizeof text, "%.*g", ++digits, value);
        rounded = strtod(text, NULL);
    } while ((is_float ? (float)rounded : rounded) != value);
    json_t *real = json_real(rounded);
    char *spelling = json_dumps(real, JSON_ENCODE_ANY | JSON_REAL_PRECISION(MAX(digits, DBL_DIG)));
    json_decref(real);
    return spelling;
}

static json_t *item_of(const struct draft_setting *setting, size_t index)
{
    if (setting->kind == GGUF_TEXT)
        return json_stringn(setting->texts[index].bytes, setting->texts[index].size);
    double number = setting->numbers[index];
    return setting->kind == GGUF_BOOL ? json_boolean(number != 0) : json_integer((json_int_t)number);
}

static char *spell(const struct draft_setting *setting)
{
    if (setting->kind == GGUF_F32)
        return spell_real(setting->numbers[0]);
    json_t *items = json_array();
    int failed = 0;
    for (size_t i = 0; i < setting->count; i++)
        failed |= json_array_append_new(items, item_of(setting, i));
    char *spelling = failed ? NULL : json_dumps(setting->is_list ? items : json_array_get(items, 0), JSON_ENCODE_ANY);
    json_decref(items);
    return spelling;
}

/* jansson prints all reals of a tree with one precision, so the leaves of this one are strings of finished JSON. */
static status nest(json_t *object, const char *key, const char *spelling)
{
    size_t length = strcspn(key, ".");
    json_t *member = json_object_getn(object, key, length);
    if (!key[length])
        return !member && json_object_set_new(object, key, json_string(spelling)) == 0 ? OK : FAILED;
    if (!member && json_object_setn_new(object, key, length, member = json_object()) != 0)
        return FAILED;
    return nest(member, key + length + 1, spelling);
}

static int print_nested(FILE *stream, json_t *value, int indent)
{
    if (json_is_string(value))
        return fputs(json_string_value(value), stream) < 0;
    int failed = 0;
    const char *key, *separator = "";
    json_t *member;
    fputc('{', stream);
    json_object_foreach (value, key, member) {
        fprintf(stream, "%s\n%*s", separator, indent + 2, "");
        json_t *name = json_string(key);
        failed |= json_dumpf(name, stream, JSON_ENCODE_ANY);
        json_decref(name);
        fputs(": ", stream);
        failed |= print_nested(stream, member, indent + 2);
        separator = ",";
    }
    fprintf(stream, "\n%*s}", indent, "");
    return failed;
}

static status print_config(FILE *stream, const struct draft_file *file, const void *context, struct error *error)
{
    const struct writer *writer = context;
    json_t *root = json_object();
    status result = root ? OK : FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < writer->setting_count && result == OK; i++) {
        char *spelling = spell(&writer->settings[i]);
        if (nest(root, writer->settings[i].key, spelling) != OK)
            result = MISUSE(error, "Cannot write %s to %s: it clashes with another key, or is not UTF-8.",
                            writer->settings[i].key, file->path);
        free(spelling);
    }
    if (result == OK && print_nested(stream, root, 0) != 0)
        result = FAIL_NO_MEMORY(error);
    fputc('\n', stream);
    json_decref(root);
    return result;
}

static status print_extra(FILE *stream, const struct draft_file *file, const void *context, struct error *error)
{
    (void)file;
    const struct span *bytes = context;
    return fwrite(bytes->bytes, 1, bytes->size, stream) == bytes->size ? OK : FAIL_NO_MEMORY(error);
}

static status add_text_file(struct writer *writer, const char *folder, const char *name, head_printer *print,
                            const void *context, struct error *error)
{
    struct file_path path = path_join(folder, name);
    return draft_add_file(writer, (struct draft_file){.path = path.text}, print, context, error);
}

static status add_weight_file(struct writer *writer, const char *folder, const char *name, size_t first_tensor,
                              size_t end_tensor, struct error *error)
{
    struct file_path path = path_join(folder, name);
    return draft_add_file(writer, (struct draft_file){path.text, {0}, first_tensor, end_tensor, 1}, print_header,
                          writer, error);
}

static struct file_path shard_file_name(const struct writer *writer, uint32_t index, uint32_t count)
{
    if (writer->is_colibri)
        return series_name(SERIES_MAIN, writer->first_number + index);
    return count > 1 ? path_format("model-%05u-of-%05u" SAFETENSORS_EXTENSION, index + 1, count)
                     : path_format(SAFETENSORS_SINGLE_NAME);
}

status draft_safetensors(struct writer *writer, const char *folder, const size_t *bounds, uint32_t shard_count,
                         struct error *error)
{
    for (uint32_t i = 0; i < shard_count; i++)
        TRY(add_weight_file(writer, folder, shard_file_name(writer, i, shard_count).text, bounds[i], bounds[i + 1],
                            error));
    if (writer->sharded_count < writer->tensor_count)
        TRY(add_weight_file(writer, folder, series_name(SERIES_INDEXER, 0).text, writer->sharded_count,
                            writer->tensor_count, error));
    if (shard_count > 1 && !writer->is_colibri)
        TRY(add_text_file(writer, folder, SAFETENSORS_INDEX_NAME, print_index, writer, error));
    for (size_t i = 0; i < writer->extra_count; i++)
        TRY(add_text_file(writer, folder, writer->extras[i].path, print_extra, &writer->extras[i].head, error));
    return add_text_file(writer, folder, CONFIG_NAME, print_config, writer, error);
}
