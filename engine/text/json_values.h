/* Reads values of the JSON files that come with a tokenizer. What is absent or of another kind is empty, or false. */
#pragma once

#include <jansson.h>

#include "engine/text/buffer.h"

static inline struct span span_of_json(const json_t *text)
{
    return json_is_string(text) ? (struct span){json_string_value(text), json_string_length(text)} : span_of("");
}

static inline const char *text_at(const json_t *object, const char *key)
{
    return span_of_json(json_object_get(object, key)).bytes;
}

static inline bool says(const json_t *object, const char *key, const char *text)
{
    return strcmp(text_at(object, key), text) == 0;
}

static inline bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}
