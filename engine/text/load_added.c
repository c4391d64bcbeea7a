/* The added tokens that tokenizer.json and tokenizer_config.json list, and the names by which they refer to tokens. */
#include <stdlib.h>

#include "engine/text/json_values.h"
#include "engine/text/loaders.h"

int32_t tokenizer_token_named(const struct tokenizer *tokenizer, const json_t *name)
{
    return vocabulary_find(&tokenizer->vocabulary,
                           span_of_json(json_is_object(name) ? json_object_get(name, "content") : name));
}

status tokenizer_start_with(struct tokenizer *tokenizer, const json_t *name, struct error *error)
{
    tokenizer->first_token = tokenizer_token_named(tokenizer, name);
    if (tokenizer->first_token == NO_TOKEN && name && !json_is_null(name))
        return FAIL(error, "The token that must start a text is not in the vocabulary." DAMAGED);
    return OK;
}

status cover_id(int64_t id, struct span spelling, size_t *count, struct error *error)
{
    if (id < 0 || id >= TOKEN_COUNT_LIMIT)
        return FAIL(error, "The id of \"%.*s\" is not a number from 0 to %d." DAMAGED, SPAN_SHOWN(spelling),
                    TOKEN_COUNT_LIMIT - 1);
    *count = MAX(*count, (size_t)id + 1);
    return OK;
}

status added_entries_gather(json_t *entries, const json_t *config, size_t *count, struct error *error)
{
    const char *key;
    json_t *entry;
    json_object_foreach (json_object_get(config, "added_tokens_decoder"), key, entry) {
        char *end;
        long long id = strtoll(key, &end, 10);
        if (end == key || *end || !json_is_object(entry))
            return FAIL(error, "\"%.80s\" under added_tokens_decoder in tokenizer_config.json is no token." DAMAGED,
                        key);
        if (json_object_set_new(entry, "id", json_integer(id)) != 0 || json_array_append(entries, entry) != 0)
            return FAIL_NO_MEMORY(error);
    }
    size_t i;
    json_array_foreach (entries, i, entry) {
        const json_t *id = json_object_get(entry, "id");
        TRY(cover_id(json_is_integer(id) ? json_integer_value(id) : NO_TOKEN,
                     span_of_json(json_object_get(entry, "content")), count, error));
    }
    return OK;
}

static status define_added(struct tokenizer *tokenizer, const json_t *entry, struct error *error)
{
    struct vocabulary *vocabulary = &tokenizer->vocabulary;
    struct added_token added = {
        .text = span_of_json(json_object_get(entry, "content")),
        .token = (int32_t)json_integer_value(json_object_get(entry, "id")),
        .is_control = flag_at(entry, "special"),
        .strips_left = flag_at(entry, "lstrip"),
        .strips_right = flag_at(entry, "rstrip"),
    };
    if (vocabulary_is(vocabulary, added.token, TOKEN_CONTROL) || vocabulary_is(vocabulary, added.token, TOKEN_USER))
        return OK;
    if (flag_at(entry, "single_word"))
        return FAIL(error,
                    "The added token \"%.*s\" is single_word, which is not supported. Use a GGUF file of the model.",
                    SPAN_SHOWN(added.text));
    TRY(vocabulary_define(vocabulary, added.token, added.is_control ? TOKEN_CONTROL : TOKEN_USER, added.text, error));
    if (!flag_at(entry, "normalized"))
        return added_tokens_add(&tokenizer->raw_added, added, error);
    struct buffer normalized = {0};
    status result = tokenizer_normalize(tokenizer, added.text, &normalized, error);
    added.text = buffer_span(&normalized);
    if (result == OK)
        result = added_tokens_add(&tokenizer->normalized_added, added, error);
    free(normalized.bytes);
    return result;
}

status added_entries_define(const json_t *entries, struct tokenizer *tokenizer, struct error *error)
{
    for (size_t i = 0; i < json_array_size(entries); i++)
        TRY(define_added(tokenizer, json_array_get(entries, i), error));
    return OK;
}
