#include "engine/text/chat/tool_text.h"

#include <stdlib.h>

#include "engine/text/chat/values.h"

enum { DIGITS = 15 }; /* with more, 0.1 is no longer written so */

static status append_text(struct buffer *out, const char *text, struct error *error)
{
    return buffer_append(out, text, strlen(text), error);
}

/* Writes `before`, and then the value. */
static status append_json(struct buffer *out, const char *before, const json_t *value, struct error *error)
{
    TRY(append_text(out, before, error));
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(DIGITS));
    status result = text ? append_text(out, text, error) : FAIL_NO_MEMORY(error);
    free(text);
    return result;
}

static status spell_lesson(const json_t *tools, struct buffer *out, struct error *error)
{
    TRY(append_text(out, "You can use these tools:\n\n<tools>", error));
    for (size_t i = 0; i < json_array_size(tools); i++)
        TRY(append_json(out, "\n", json_array_get(tools, i), error));
    return append_text(out, "\n</tools>\n\nTo use one, write its name and arguments as JSON in this form:\n\n", error);
}

static status append_call(struct buffer *out, const json_t *call, struct error *error)
{
    const json_t *function = json_object_get(call, "function");
    TRY(append_json(out, "{\"name\": ", json_object_get(function, "name"), error));
    TRY(append_json(out, ", \"arguments\": ", json_object_get(function, "arguments"), error));
    return append_text(out, "}", error);
}

static status spell_call_list(const json_t *calls, struct buffer *out, struct error *error)
{
    TRY(append_text(out, "<tool_call>[", error));
    for (size_t i = 0; i < json_array_size(calls); i++) {
        TRY(append_text(out, i ? ", " : "", error));
        TRY(append_call(out, json_array_get(calls, i), error));
    }
    return append_text(out, "]", error);
}

static status spell_calls(const json_t *calls, struct buffer *out, struct error *error)
{
    for (size_t i = 0; i < json_array_size(calls); i++) {
        TRY(append_text(out, i ? "\n<tool_call>\n" : "<tool_call>\n", error));
        TRY(append_call(out, json_array_get(calls, i), error));
        TRY(append_text(out, "\n</tool_call>", error));
    }
    return OK;
}

typedef status speller(const json_t *list, struct buffer *out, struct error *error);

static status write_with(speller *spell, const json_t *list, const char *separator, json_t *message,
                         struct error *error)
{
    struct buffer text = {0};
    status result = spell(list, &text, error);
    if (result == OK)
        result = extend_content(message, separator, buffer_span(&text), error);
    free(text.bytes);
    return result;
}

status write_lesson(const json_t *tools, const struct call_syntax *syntax, json_t *message, struct error *error)
{
    TRY(write_with(spell_lesson, tools, "\n\n", message, error));
    TRY(extend_content(message, "", span_of(syntax->example), error));
    const char *sequel =
        syntax == &json_call_syntax ? "Then stop. The result comes back in <tool_response> tags." : "Then stop.";
    return extend_content(message, "\n\n", span_of(sequel), error);
}

/* The whole text before the example is searched for, as a message may quote the example itself. */
void trust_lesson(const json_t *message, const struct call_syntax *syntax, struct marked_text *rendered)
{
    struct span text = text_at(message, "content");
    while (text.size && !ends_with_tag(text, syntax->example))
        text.size--;
    const char *found = text.size && rendered->text.size
                            ? memmem(rendered->text.bytes, rendered->text.size, text.bytes, text.size)
                            : NULL;
    size_t size = strlen(syntax->example);
    if (found)
        memset(rendered->quoted.bytes + (found - rendered->text.bytes) + text.size - size, false, size);
}

status write_arguments(json_t *message, struct error *error)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *function = json_object_get(json_array_get(calls, i), "function");
        char *text = json_dumps(json_object_get(function, "arguments"), JSON_REAL_PRECISION(DIGITS));
        status result = put(function, "arguments", json_string(text), error);
        free(text);
        TRY(result);
    }
    return OK;
}

status write_calls(json_t *message, struct reply_format format, struct error *error)
{
    speller *spell = format.calls == &list_call_syntax ? spell_call_list : spell_calls;
    TRY(write_with(spell, json_object_get(message, "tool_calls"), "\n", message, error));
    json_object_del(message, "tool_calls");
    return OK;
}

status write_result(json_t *message, struct error *error)
{
    struct span text = text_at(message, "content");
    TRY(put(message, "content", json_pack("s+%+", "<tool_response>\n", text.bytes, text.size, "\n</tool_response>"),
            error));
    return put(message, "role", json_string("user"), error);
}
