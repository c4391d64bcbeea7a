#include "engine/text/chat/messages.h"

#include <stdlib.h>

#include "engine/format/json.h"
#include "engine/text/chat/values.h"
#include "engine/text/unicode.h"

/* A message's faults are told from the message on, as in "role must be...". */

static status read_role(json_t *message, struct error *error)
{
    static const char *const roles[] = {"system", "developer", "user", "assistant", "tool"};
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (has_role(message, roles[i]))
            return OK;
    if (has_role(message, "function"))
        return put(message, "role", json_string("tool"), error);
    return MISUSE(error, "role must be system, developer, user, assistant or tool.");
}

static status join_parts(const json_t *parts, const char *separator, struct buffer *joined, struct error *error)
{
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const json_t *text =
            json_is_string(part) ? part : json_object_get(part, text_is(part, "type", "refusal") ? "refusal" : "text");
        if (!json_is_string(text))
            return MISUSE(error,
                          "content[%zu] is not text, which is all that sluice reads. Send "
                          "{\"type\": \"text\", \"text\": \"...\"}, or leave it out.",
                          i);
        if (i > 0)
            TRY(buffer_append(joined, separator, strlen(separator), error));
        TRY(buffer_append(joined, json_string_value(text), json_string_length(text), error));
    }
    return OK;
}

static status read_content(json_t *message, const struct quirks *quirks, struct error *error)
{
    const json_t *content = json_object_get(message, "content");
    if (json_is_string(content))
        return OK;
    if (!content || json_is_null(content))
        return put(message, "content", json_object_get(message, "tool_calls") ? json_null() : json_string(""), error);
    if (!json_is_array(content))
        return MISUSE(error, "content must be a string, null or a list of text parts.");
    struct buffer joined = {0};
    status result = join_parts(content, quirks->lacks_parts ? "\n" : "", &joined, error);
    if (result == OK)
        result = put(message, "content", json_stringn(joined.size ? joined.bytes : "", joined.size), error);
    free(joined.bytes);
    return result;
}

static status read_reasoning(json_t *message, struct error *error)
{
    const json_t *reasoning = json_object_get(message, "reasoning_content");
    if (reasoning && !json_is_string(reasoning))
        return MISUSE(error, "reasoning_content must be a string.");
    const json_t *alias = json_object_get(message, "reasoning");
    return !reasoning && json_is_string(alias) ? put(message, "reasoning_content", shared(alias), error) : OK;
}

/* A client sends back whatever a model once wrote, and refusing it would end that conversation for good. */
static json_t *arguments_object(const json_t *function)
{
    const json_t *given = json_object_get(function, "arguments");
    if (json_is_object(given))
        return shared(given);
    struct span text = text_at(function, "arguments");
    if (!given || json_is_null(given) || (json_is_string(given) && unicode_leading_space_size(text) == text.size))
        return json_object();
    struct error unused;
    json_t *parsed = NULL;
    if (json_parse(text.bytes, text.size, "", &parsed, &unused) == OK && json_is_object(parsed))
        return parsed;
    json_decref(parsed);
    return json_pack("{so}", "arguments", shared(given));
}

static status read_call(const json_t *given, size_t index, json_t *calls, struct error *error)
{
    const json_t *function = json_object_get(given, "function");
    if (!json_is_string(json_object_get(function, "name")))
        return MISUSE(error, "tool_calls[%zu].function.name must be a string.", index);
    json_t *call = shallow_copy(given);
    TRY(push(calls, call, error));
    TRY(put(call, "function", shallow_copy(function), error));
    return put(json_object_get(call, "function"), "arguments", arguments_object(function), error);
}

static status read_calls(const json_t *given, json_t *message, struct error *error)
{
    if (given && !json_is_null(given) && !json_is_array(given))
        return MISUSE(error, "tool_calls must be a list.");
    if (json_array_size(given) == 0) {
        json_object_del(message, "tool_calls");
        return OK;
    }
    json_t *calls = json_array();
    TRY(put(message, "tool_calls", calls, error));
    for (size_t i = 0; i < json_array_size(given); i++)
        TRY(read_call(json_array_get(given, i), i, calls, error));
    return OK;
}

static status read_message(const json_t *given, const struct quirks *quirks, json_t *tidy, struct error *error)
{
    json_t *message = shallow_copy(given), *value;
    TRY(push(tidy, message, error));
    const char *key;
    void *next;
    json_object_foreach_safe(message, next, key, value)
    {
        if (json_is_null(value) && strcmp(key, "content") != 0)
            json_object_del(message, key);
    }
    TRY(read_role(message, error));
    TRY(read_reasoning(message, error));
    TRY(read_calls(json_object_get(given, "tool_calls"), message, error));
    return read_content(message, quirks, error);
}

status messages_tidy(const json_t *messages, const struct quirks *quirks, json_t *tidy, struct error *error)
{
    if (json_array_size(messages) == 0)
        return MISUSE(error, "messages must be a list with at least one message.");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (!json_is_object(message))
            return MISUSE(error, "messages[%zu] must be an object with a role and content.", i);
        status result = read_message(message, quirks, tidy, error);
        if (result == MISUSED)
            error_set(error, "messages[%zu].%s", i, error->message);
        TRY(result);
    }
    return OK;
}

static status complete_function(json_t *function, struct error *error)
{
    if (!json_is_string(json_object_get(function, "description")))
        TRY(put(function, "description", json_string(""), error));
    if (!json_is_object(json_object_get(function, "parameters")))
        TRY(put(function, "parameters", json_pack("{ss s{}}", "type", "object", "properties"), error));
    return OK;
}

status tools_read(const json_t *tools, const struct quirks *quirks, json_t *tidy, struct error *error)
{
    if (tools && !json_is_null(tools) && !json_is_array(tools))
        return MISUSE(error, "tools must be a list.");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *given = json_array_get(tools, i), *function = json_object_get(given, "function");
        if (!json_is_object(given))
            return MISUSE(error, "tools[%zu] must be an object: {\"type\": \"function\", \"function\": {...}}.", i);
        /* It may be called, but the conversation shows it where it was loaded, so the prompt's start stays put. */
        if (json_is_true(json_object_get(given, "defer_loading")))
            continue;
        json_t *tool = shallow_copy(given);
        TRY(push(tidy, tool, error));
        if (quirks->needs_whole_tools && json_is_object(function)) {
            TRY(put(tool, "function", shallow_copy(function), error));
            TRY(complete_function(json_object_get(tool, "function"), error));
        }
    }
    return OK;
}
