/* Builds calls whose arguments are valid JSON of the declared types. */
#include "engine/text/reply/calls.h"

#include <stdlib.h>

#include "engine/format/json.h"
#include "engine/text/reply/loose_json.h"

static status append(struct call_reading *reading, struct span text, struct error *error)
{
    return buffer_append(&reading->calls, text.bytes, text.size, error);
}

/* NULL if it is not JSON. The error only serves as scratch space. */
static json_t *parsed(struct span text, struct error *error)
{
    json_t *value;
    return json_parse(text.bytes, text.size, "A call", &value, error) == OK ? value : NULL;
}

static struct span string_of(const json_t *string)
{
    return (struct span){json_string_value(string), json_string_length(string)};
}

/* 0 if it is not JSON. */
static unsigned type_of_text(struct span text, struct error *error)
{
    json_t *value = parsed(text, error);
    unsigned type = value ? value_type_of(value) : 0;
    json_decref(value);
    /* Numbers beyond 64 bits are parsed as something else. */
    if (type & (VALUE_FRACTION | VALUE_NULL) && text.bytes[0] != 'n') {
        bool is_whole = !memchr(text.bytes, '.', text.size) && !memchr(text.bytes, 'e', text.size) &&
                        !memchr(text.bytes, 'E', text.size);
        type = is_whole ? VALUE_INTEGER : VALUE_FRACTION;
    }
    return type;
}

/* Appends all of `text` as JSON and gives its type, or appends nothing and gives 0. */
static status append_if_json(struct buffer *out, struct span text, unsigned *type, struct error *error)
{
    size_t start = out->size;
    enum json_ending ending;
    TRY(loose_json_mend(&text, out, &ending, error));
    bool is_whole = ending == JSON_CLOSED && !skip_blanks(text).size;
    *type = is_whole ? type_of_text(span_from(buffer_span(out), start), error) : 0;
    if (!*type)
        out->size = start;
    return OK;
}

status value_append_typed(struct buffer *out, struct span text, unsigned types, struct error *error)
{
    size_t start = out->size;
    unsigned type = 0;
    if (types != VALUE_STRING)
        TRY(append_if_json(out, text, &type, error));
    if (type & (types & VALUE_STRING ? types & ~VALUE_STRING : VALUE_ANY))
        return OK;
    out->size = start;
    return loose_json_quote(text, out, error);
}

static unsigned wanted_types(const struct tool *tool, struct span name)
{
    unsigned types = tool_argument_types(tool, name);
    return types ? types : VALUE_ANY;
}

status call_begin(struct call_reading *reading, const struct tool *tool, struct error *error)
{
    TRY(buffer_append(&reading->calls, tool->name, strlen(tool->name) + 1, error));
    return append(reading, span_of("{"), error);
}

static status add_key(struct call_reading *reading, struct span name, struct error *error)
{
    if (!ends_with_tag(buffer_span(&reading->calls), "{"))
        TRY(append(reading, span_of(", "), error));
    TRY(loose_json_quote(name, &reading->calls, error));
    return append(reading, span_of(": "), error);
}

status call_add_text(struct call_reading *reading, const struct tool *tool, struct span name, struct span text,
                     struct error *error)
{
    TRY(add_key(reading, name, error));
    return value_append_typed(&reading->calls, text, wanted_types(tool, name), error);
}

status call_add_string(struct call_reading *reading, const struct tool *tool, struct span name, struct span text,
                       struct error *error)
{
    unsigned types = wanted_types(tool, name);
    TRY(add_key(reading, name, error));
    return value_append_typed(&reading->calls, text, types & VALUE_STRING ? VALUE_STRING : types, error);
}

status call_end(struct call_reading *reading, struct error *error)
{
    return buffer_append(&reading->calls, "}", sizeof "}", error);
}

/* `value` is valid JSON, and changes only if it has the wrong type. */
static status add_json(struct call_reading *reading, const struct tool *tool, struct span name, struct span value,
                       struct error *error)
{
    unsigned types = wanted_types(tool, name), type = type_of_text(value, error);
    TRY(add_key(reading, name, error));
    if (type & (types | VALUE_NULL))
        return append(reading, value, error);
    if (type != VALUE_STRING)
        return value_append_typed(&reading->calls, value, types, error);
    json_t *string = parsed(value, error);
    status result =
        string ? value_append_typed(&reading->calls, string_of(string), types, error) : FAIL_NO_MEMORY(error);
    json_decref(string);
    return result;
}

status call_add_object(struct call_reading *reading, const struct tool *tool, struct span arguments,
                       struct error *error)
{
    TRY(call_begin(reading, tool, error));
    for (struct span inside = loose_json_inside(arguments), key; (key = loose_json_next(&inside)).size;) {
        json_t *name = parsed(key, error);
        status result =
            name ? add_json(reading, tool, string_of(name), loose_json_next(&inside), error) : FAIL_NO_MEMORY(error);
        json_decref(name);
        TRY(result);
    }
    return call_end(reading, error);
}

/* Some models write the arguments as a string, as they have seen it in OpenAI's replies. */
static status add_quoted_call(struct call_reading *reading, const struct tool *tool, struct span arguments,
                              struct error *error)
{
    json_t *string = parsed(arguments, error);
    struct buffer object = {0};
    unsigned type = 0;
    status result = string ? append_if_json(&object, string_of(string), &type, error) : FAIL_NO_MEMORY(error);
    if (type == VALUE_OBJECT)
        result = call_add_object(reading, tool, buffer_span(&object), error);
    else
        reading->verdict = CALLS_FAULTY;
    free(object.bytes);
    json_decref(string);
    return result;
}

static const struct tool *tool_named(const struct toolbox *toolbox, struct span value, struct error *error)
{
    json_t *name = parsed(value, error);
    const struct tool *tool = json_is_string(name) ? toolbox_find(toolbox, string_of(name)) : NULL;
    json_decref(name);
    return tool;
}

static status read_object(struct call_reading *reading, struct span object, struct error *error)
{
    const struct tool *tool = NULL;
    struct span arguments = span_of("{}");
    bool has_arguments = false, has_strays = false;
    struct span inside = object.bytes[0] == '{' ? loose_json_inside(object) : span_of("");
    for (struct span key; (key = loose_json_next(&inside)).size;) {
        struct span value = loose_json_next(&inside);
        if (is_tag(key, "\"name\"")) {
            tool = tool_named(reading->toolbox, value, error);
        } else if (is_tag(key, "\"arguments\"") || is_tag(key, "\"parameters\"") || is_tag(key, "\"args\"")) {
            arguments = is_tag(value, "null") || is_tag(value, "\"\"") ? arguments : value;
            has_arguments = true;
        } else {
            has_strays = true;
        }
    }
    /* Stray keys may be the arguments, which must not be lost. */
    if (!tool || (has_strays && !has_arguments) || !strchr("{\"", arguments.bytes[0])) {
        reading->verdict = CALLS_FAULTY;
        return OK;
    }
    return (arguments.bytes[0] == '{' ? call_add_object : add_quoted_call)(reading, tool, arguments, error);
}

/* Mends the JSON that comes next. Sets `*type` to 0, and gives the verdict, if there is none. */
static status mend(struct call_reading *reading, const char *closer, struct buffer *mended, unsigned *type,
                   struct error *error)
{
    *type = 0;
    reading->text = skip_blanks(reading->text);
    if (!goes_on(reading, MAX(sight(reading->text, "{"), sight(reading->text, "["))))
        return OK;
    enum json_ending ending;
    TRY(loose_json_mend(&reading->text, mended, &ending, error));
    enum sighting end = ending == JSON_RAN_OUT ? SIGHTING_PART : SIGHTING_WHOLE;
    if (ending == JSON_BROKEN_OFF)
        end = *closer ? sight(reading->text, closer) : SIGHTING_NONE;
    if (goes_on(reading, end))
        *type = type_of_text(buffer_span(mended), error);
    return OK;
}

static status read_objects(struct call_reading *reading, struct span objects, struct error *error)
{
    reading->verdict = skip_blanks(objects).size ? CALLS_WHOLE : CALLS_FAULTY;
    for (struct span object; (object = loose_json_next(&objects)).size;)
        TRY(read_object(reading, object, error));
    return OK;
}

status calls_read_json(struct call_reading *reading, const char *closer, struct error *error)
{
    struct buffer mended = {0};
    unsigned type;
    status result = mend(reading, closer, &mended, &type, error);
    struct span json = buffer_span(&mended);
    if (result == OK && type)
        result = read_objects(reading, type == VALUE_ARRAY ? loose_json_inside(json) : json, error);
    free(mended.bytes);
    return result;
}

status call_read_arguments(struct call_reading *reading, const struct tool *tool, const char *closer,
                           struct error *error)
{
    enum sighting end = sight(skip_blanks(reading->text), closer);
    if (end) {
        reading->verdict = end == SIGHTING_WHOLE ? CALLS_WHOLE : CALLS_UNFINISHED;
        return call_add_object(reading, tool, span_of("{}"), error);
    }
    struct buffer mended = {0};
    unsigned type;
    status result = mend(reading, closer, &mended, &type, error);
    if (result == OK && type == VALUE_OBJECT) {
        reading->verdict = CALLS_WHOLE;
        result = call_add_object(reading, tool, buffer_span(&mended), error);
    }
    free(mended.bytes);
    return result;
}

rule call_describe_name(struct grammar *grammar, const struct tool *tool)
{
    json_t *schema = json_pack("{ss}", "const", tool->name);
    rule name = grammar_json(grammar, schema, schema);
    json_decref(schema);
    return name;
}

rule call_describe_json(struct grammar *grammar, const struct tool *tool)
{
    return grammar_sequence(grammar,
                            RULES(tag_rule(grammar, "{\"name\": "), call_describe_name(grammar, tool),
                                  tag_rule(grammar, ", \"arguments\": "),
                                  grammar_json(grammar, tool->parameters, tool->parameters), tag_rule(grammar, "}")));
}

rule call_describe_index(struct grammar *grammar)
{
    enum { DIGIT_LIMIT = 6 };
    rule digits[10];
    for (size_t i = 0; i < COUNT_OF(digits); i++)
        digits[i] = grammar_literal(grammar, (struct span){&"0123456789"[i], 1});
    return grammar_repeat(grammar, grammar_choice(grammar, digits, COUNT_OF(digits)), 1, DIGIT_LIMIT);
}
