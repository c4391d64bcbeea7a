/* Small steps on JSON values that this folder's files share. */
#pragma once

#include <jansson.h>

#include "engine/text/buffer.h"

/* Empty if the member is absent or no string. A NUL follows it. */
static inline struct span text_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_string(value) ? (struct span){json_string_value(value), json_string_length(value)} : span_of("");
}

static inline bool text_is(const json_t *object, const char *key, const char *text)
{
    struct span found = text_at(object, key);
    return found.size == strlen(text) && span_starts_with(found, span_of(text));
}

static inline bool has_role(const json_t *message, const char *role)
{
    return text_is(message, "role", role);
}

/* Both take over `value`, for which NULL stands for a lack of memory. */
static inline status put(json_t *object, const char *key, json_t *value, struct error *error)
{
    return json_object_set_new(object, key, value) == 0 ? OK : FAIL_NO_MEMORY(error);
}

static inline status push(json_t *list, json_t *value, struct error *error)
{
    return json_array_append_new(list, value) == 0 ? OK : FAIL_NO_MEMORY(error);
}

/* jansson takes no constant value to share or copy, though neither changes it. */
static inline json_t *shared(const json_t *value)
{
    return json_incref((json_t *)value);
}

static inline json_t *shallow_copy(const json_t *value)
{
    return json_copy((json_t *)value);
}

/* Appends to a message's content, after `separator` unless that is empty so far. */
static inline status extend_content(json_t *message, const char *separator, struct span more, struct error *error)
{
    struct span start = text_at(message, "content");
    return put(message, "content",
               json_pack("s%+%+%", start.bytes, start.size, separator, start.size ? strlen(separator) : 0, more.bytes,
                         more.size),
               error);
}
