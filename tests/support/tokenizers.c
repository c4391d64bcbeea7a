#include "tests/support/tokenizers.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/format/json.h"
#include "engine/text/buffer.h"
#include "engine/text/byte_level.h"

enum { LIST_LIMIT = 1024, GGUF_NORMAL = 1, GGUF_CONTROL = 3, GGUF_USER_DEFINED = 4 };

json_t *text_fixture(const char *file_name)
{
    struct error error;
    char name[128];
    snprintf(name, sizeof name, "tests/engine/text/fixtures/%s", file_name);
    json_t *fixture;
    ASSERT_OK(json_read(source_path(name).text, &fixture, &error));
    return fixture;
}

static json_t *entry_with(const json_t *list, const char *key, const char *text)
{
    size_t i = 0;
    while (i < json_array_size(list) &&
           strcmp(json_string_value(json_object_get(json_array_get(list, i), key)), text) != 0)
        i++;
    cr_assert(i < json_array_size(list), "no %s is %s", key, text);
    return json_array_get(list, i);
}

json_t *tokenizer_document(const char *case_name)
{
    json_t *fixture = text_fixture("encodings.json");
    json_t *entry = entry_with(json_object_get(fixture, "cases"), "name", case_name);
    json_t *document = json_incref(json_object_get(entry, "document"));
    json_t *model =
        json_object_get(json_object_get(fixture, "models"), json_string_value(json_object_get(entry, "model")));
    json_object_update(model, json_object_get(entry, "options"));
    json_object_set(document, "model", model);
    json_decref(fixture);
    return document;
}

json_t *byte_document(const char *const *spellings, bool are_control)
{
    json_t *ids = json_object(), *added = json_array();
    for (int byte = 0; byte < 256; byte++) {
        char spelling[8] = {0};
        byte_level_spell((uint8_t)byte, spelling);
        json_object_set_new(ids, spelling, json_integer(byte));
    }
    for (int id = 256; *spellings; id++)
        json_array_append_new(added,
                              json_pack("{si ss sb}", "id", id, "content", *spellings++, "special", are_control));
    return json_pack("{s{ss sb} so s{so s[]}}", "pre_tokenizer", "type", "ByteLevel", "add_prefix_space", false,
                     "added_tokens", added, "model", "vocab", ids, "merges");
}

int32_t added_token_id(const json_t *document, const char *content)
{
    const json_t *entry = entry_with(json_object_get(document, "added_tokens"), "content", content);
    return (int32_t)json_integer_value(json_object_get(entry, "id"));
}

struct writer *folder_with_tokenizer(const json_t *document)
{
    struct writer *writer = writer_create(FORMAT_SAFETENSORS);
    writer_text(writer, "model_type", "llama");
    writer_tensor(writer, "weight", TYPE_F32, (uint64_t[]){1}, 1);
    char *text = document ? json_dumps(document, 0) : NULL;
    if (text)
        writer_file(writer, "tokenizer.json", text, strlen(text));
    free(text);
    return writer;
}

/* Returns their number. */
static size_t write_tokens(struct writer *writer, const json_t *document)
{
    struct span spellings[LIST_LIMIT];
    int32_t types[LIST_LIMIT];
    size_t count = 0, i;
    const char *spelling;
    json_t *value;
    json_object_foreach (json_object_get(json_object_get(document, "model"), "vocab"), spelling, value) {
        spellings[count] = span_of(spelling);
        types[count++] = GGUF_NORMAL;
    }
    json_array_foreach (json_object_get(document, "added_tokens"), i, value) {
        spellings[count] = span_of(json_string_value(json_object_get(value, "content")));
        types[count++] = json_is_true(json_object_get(value, "special")) ? GGUF_CONTROL : GGUF_USER_DEFINED;
    }
    writer_texts(writer, "tokenizer.ggml.tokens", spellings, count);
    writer_integers(writer, "tokenizer.ggml.token_type", types, count);
    return count;
}

static void write_merges(struct writer *writer, const json_t *merges)
{
    struct span lines[LIST_LIMIT];
    json_t *texts = json_array(), *merge;
    size_t i;
    json_array_foreach (merges, i, merge) {
        const char *left, *right;
        bool is_pair = json_unpack(merge, "[ss]", &left, &right) == 0;
        json_array_append_new(texts, is_pair ? json_sprintf("%s %s", left, right) : json_incref(merge));
        lines[i] = span_of(json_string_value(json_array_get(texts, i)));
    }
    writer_texts(writer, "tokenizer.ggml.merges", lines, json_array_size(merges));
    json_decref(texts);
}

/* Falling, and through zero. */
static void write_scores(struct writer *writer, size_t count)
{
    int32_t scores[LIST_LIMIT];
    for (size_t i = 0; i < count; i++)
        scores[i] = (int32_t)(count - i) - 150;
    writer_integers(writer, "tokenizer.ggml.scores", scores, count);
}

struct writer *gguf_with_tokenizer(const json_t *document, const char *pre)
{
    struct writer *writer = writer_create(FORMAT_GGUF);
    bool scored = strcmp(pre, "default") == 0, is_gemma = strcmp(pre, "gemma4") == 0;
    writer_text(writer, "general.architecture", "llama");
    writer_text(writer, "tokenizer.ggml.model", scored ? "llama" : is_gemma ? pre : "gpt2");
    if (!is_gemma)
        writer_text(writer, "tokenizer.ggml.pre", pre);
    writer_number(writer, "tokenizer.ggml.bos_token_id", SETTING_COUNT, added_token_id(document, "<s>"));
    size_t count = write_tokens(writer, document);
    if (scored)
        write_scores(writer, count);
    else
        write_merges(writer, json_object_get(json_object_get(document, "model"), "merges"));
    return writer;
}

struct path write_tokenizer_model(struct writer *writer, enum format format)
{
    struct error error;
    struct path path;
    int number = 0;
    do
        path = scratch_path("model%d%s", number++, format == FORMAT_GGUF ? ".gguf" : "");
    while (access(path.text, F_OK) == 0);
    ASSERT_OK(writer_finish(writer, path.text, 1, NULL, NULL, &error));
    writer_destroy(writer);
    return path;
}

status open_tokenizer_at(struct path path, struct tokenizer **tokenizer, struct error *error)
{
    struct checkpoint *checkpoint;
    cr_assert(checkpoint_open(path.text, &checkpoint, error) == OK, "%s", error->message);
    status result = tokenizer_open(checkpoint, tokenizer, error);
    checkpoint_close(checkpoint);
    return result;
}

struct tokenizer *tokenizer_at(struct path path)
{
    struct error error;
    struct tokenizer *tokenizer;
    ASSERT_OK(open_tokenizer_at(path, &tokenizer, &error));
    return tokenizer;
}

struct id_line ids_of(const struct tokenizer *tokenizer, struct span text, unsigned flags)
{
    struct error error;
    int32_t *tokens;
    size_t count, size = 0;
    ASSERT_OK(tokenizer_encode(tokenizer, text.bytes, text.size, flags, &tokens, &count, &error));
    struct id_line line = {""};
    for (size_t i = 0; i < count && size < sizeof line.text; i++)
        size += (size_t)snprintf(line.text + size, sizeof line.text - size, i ? " %d" : "%d", tokens[i]);
    cr_assert(size < sizeof line.text);
    free(tokens);
    return line;
}
