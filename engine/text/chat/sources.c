#include "engine/text/chat/sources.h"

#include <stdlib.h>

#include "engine/format/json.h"
#include "engine/format/paths.h"
#include "engine/text/chat/built_in.h"
#include "engine/text/chat/values.h"
#include "io/text_file.h"

enum { SOURCE_LIMIT_BYTES = 4 << 20 };

/* The first that is found counts. */
static status keep(char **source, const char *text, struct error *error)
{
    if (*source || !text || !*text)
        return OK;
    *source = strdup(text);
    return *source ? OK : FAIL_NO_MEMORY(error);
}

/* Jinja reads CR LF as LF, and what else looks at the source should see the same. */
static void drop_carriage_returns(char *text)
{
    char *kept = text;
    for (; *text; text++)
        if (text[0] != '\r' || text[1] != '\n')
            *kept++ = *text;
    *kept = '\0';
}

static status keep_file(char **source, const char *path, struct error *error)
{
    char *text;
    size_t size;
    TRY(file_read_text(path, SOURCE_LIMIT_BYTES, &text, &size, error));
    status result = OK;
    if (strlen(text) < size)
        result = FAIL(error, "%s is not text. Name a Jinja chat template.", path);
    drop_carriage_returns(text);
    if (result == OK)
        result = keep(source, text, error);
    free(text);
    return result;
}

/* A text, or a list of texts with names. */
static status keep_entry(struct sources *sources, const json_t *entry, struct error *error)
{
    TRY(keep(&sources->plain, json_string_value(entry), error));
    for (size_t i = 0; i < json_array_size(entry); i++) {
        const json_t *named = json_array_get(entry, i);
        if (text_is(named, "name", "default"))
            TRY(keep(&sources->plain, text_at(named, "template").bytes, error));
        if (text_is(named, "name", "tool_use"))
            TRY(keep(&sources->for_tools, text_at(named, "template").bytes, error));
    }
    return keep(&sources->plain, text_at(json_array_get(entry, 0), "template").bytes, error);
}

static status keep_config(struct sources *sources, const char *path, struct error *error)
{
    json_t *root;
    TRY(json_read(path, &root, error));
    status result = keep_entry(sources, json_object_get(root, "chat_template"), error);
    json_decref(root);
    return result;
}

static status search_folder(const char *folder, struct sources *sources, struct error *error)
{
    struct file_path path = path_join(folder, "additional_chat_templates/tool_use.jinja");
    if (path_exists(path.text))
        TRY(keep_file(&sources->for_tools, path.text, error));
    path = path_join(folder, "chat_template.jinja");
    if (path_exists(path.text))
        TRY(keep_file(&sources->plain, path.text, error));
    static const char *const configs[] = {"chat_template.json", "tokenizer_config.json"};
    for (size_t i = 0; i < COUNT_OF(configs) && !sources->plain; i++) {
        path = path_join(folder, configs[i]);
        if (path_exists(path.text))
            TRY(keep_config(sources, path.text, error));
    }
    return OK;
}

static const char *built_in_for_model(const struct checkpoint *checkpoint, const struct tokenizer *tokenizer)
{
    if (tokenizer)
        return built_in_template(tokenizer);
    struct error unused;
    struct tokenizer *opened;
    const char *source = tokenizer_open(checkpoint, &opened, &unused) == OK ? built_in_template(opened) : NULL;
    tokenizer_close(opened);
    return source;
}

status sources_of_model(const struct checkpoint *checkpoint, const struct tokenizer *tokenizer, struct sources *sources,
                        struct error *error)
{
    if (checkpoint->format == FORMAT_GGUF) {
        TRY(keep(&sources->plain, checkpoint_text(checkpoint, "tokenizer.chat_template"), error));
        TRY(keep(&sources->for_tools, checkpoint_text(checkpoint, "tokenizer.chat_template.tool_use"), error));
    } else {
        TRY(search_folder(checkpoint->folder, sources, error));
    }
    TRY(keep(&sources->plain, sources->for_tools, error));
    return sources->plain ? OK : keep(&sources->plain, built_in_for_model(checkpoint, tokenizer), error);
}

status sources_of_file(const char *path, struct sources *sources, struct error *error)
{
    TRY(has_suffix(path, ".json") ? keep_config(sources, path, error) : keep_file(&sources->plain, path, error));
    if (!sources->plain)
        return FAIL(error, "%s holds no chat template. Name a file with the Jinja source of one.", path);
    return OK;
}

void sources_free(struct sources *sources)
{
    free(sources->plain);
    free(sources->for_tools);
    *sources = (struct sources){0};
}

static const struct {
    const char *variable, *gguf_key;
} specials[] = {
    {"bos_token", "tokenizer.ggml.bos_token_id"},       {"eos_token", "tokenizer.ggml.eos_token_id"},
    {"unk_token", "tokenizer.ggml.unknown_token_id"},   {"pad_token", "tokenizer.ggml.padding_token_id"},
    {"sep_token", "tokenizer.ggml.seperator_token_id"}, {"cls_token", "tokenizer.ggml.cls_token_id"},
    {"mask_token", "tokenizer.ggml.mask_token_id"},
};

static void put_gguf_specials(const struct checkpoint *checkpoint, json_t *variables)
{
    size_t count = 0;
    const struct span *tokens = checkpoint_texts(checkpoint, "tokenizer.ggml.tokens", &count);
    for (size_t i = 0; tokens && i < COUNT_OF(specials); i++) {
        double id;
        if (!checkpoint_number(checkpoint, specials[i].gguf_key, &id) || !(id >= 0 && id < (double)count))
            continue;
        /* A token that is not UTF-8 is left out. */
        json_object_set_new(variables, specials[i].variable,
                            json_stringn(tokens[(size_t)id].bytes, tokens[(size_t)id].size));
    }
}

static status put_config_specials(const char *path, json_t *variables, struct error *error)
{
    json_t *root = NULL;
    status result = path_exists(path) ? json_read(path, &root, error) : OK;
    for (size_t i = 0; result == OK && i < COUNT_OF(specials); i++) {
        const json_t *token = json_object_get(root, specials[i].variable);
        if (json_is_object(token))
            token = json_object_get(token, "content");
        if (json_is_string(token))
            result = put(variables, specials[i].variable, shared(token), error);
    }
    json_decref(root);
    return result;
}

status special_tokens_of(const struct checkpoint *checkpoint, json_t *variables, struct error *error)
{
    if (checkpoint->format == FORMAT_GGUF) {
        put_gguf_specials(checkpoint, variables);
        return OK;
    }
    TRY(put_config_specials(path_join(checkpoint->folder, "special_tokens_map.json").text, variables, error));
    return put_config_specials(path_join(checkpoint->folder, "tokenizer_config.json").text, variables, error);
}
