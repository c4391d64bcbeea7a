/* XTML, as Kimi-K3 writes it. With <a> for <|open|>a<|sep|> and </a> for <|close|>a<|sep|>, and with no white space, a
 * reply is this, of which the prompt has opened the first or the second element:
 *
 *     <think>Reasoning.</think>
 *     <response>The answer, which may be empty.</response>
 *     <tools><call tool="read" index="1"><argument key="path" type="string">a.c</argument></call></tools>
 *     </message>
 *
 * Strings are bare text, and other values JSON. */
#include <stdlib.h>

#include "engine/text/reply/calls.h"
#include "engine/text/reply/layout.h"
#include "engine/text/reply/tagged_arguments.h"

#define OPEN "<|open|>"
#define CLOSE "<|close|>"
#define SEP "<|sep|>"
#define START(name) OPEN name SEP
#define END(name) CLOSE name SEP

#define CALL OPEN "call tool=\""
#define ARGUMENT OPEN "argument key=\""
#define OBJECT START("json type=\"object\"") /* stands for all the arguments */

/* ---- The parts of a reply ---- */

static struct divider read_tags(const struct layout *layout, struct span text, struct place place)
{
    /* The first that fits counts. The reasoning ends with the answer's tag, so that a grammar holds until then. */
    static const char *const ways[] = {
        END("think") START("response"),
        END("think"),
        START("response"),
        END("response"),
        END("message"),
        START("think"),
    };
    (void)place;
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        enum sighting sighting = sight(text, ways[i]);
        if (sighting)
            return (struct divider){
                .sighting = sighting,
                .size = MIN(text.size, strlen(ways[i])),
                .next = strcmp(ways[i], layout->reasoning_open) ? REPLY_ANSWERING : REPLY_REASONING,
                .has_begun = MAX(sight(text, OPEN), sight(text, CLOSE)) == SIGHTING_WHOLE,
            };
    }
    return (struct divider){0};
}

const struct layout xtml_layout = {
    .read = read_tags,
    .reasoning_open = START("think"),
    .reasoning_close = END("think"),
    .shown_open = "<think>",
    .shown_close = "</think>",
    .tags = {OPEN, CLOSE, SEP},
    .message_open = "",
    .answer_open = START("response"),
    .answer_close = END("response"),
    .tag_open = OPEN,
    .tag_end = SEP,
};

/* ---- Attributes ---- */

static const struct {
    const char *plain, *escaped;
} escapes[] = {{"&", "&amp;"}, {"\"", "&quot;"}};

static status unescape(struct span value, struct buffer *plain, struct error *error)
{
    plain->size = 0;
    TRY(buffer_reserve(plain, value.size + 1, error));
    while (value.size) {
        size_t i = 0;
        while (i < COUNT_OF(escapes) && skip_tag(&value, escapes[i].escaped) != SIGHTING_WHOLE)
            i++;
        bool is_escape = i < COUNT_OF(escapes);
        plain->bytes[plain->size++] = *(is_escape ? escapes[i].plain : value.bytes);
        value = span_from(value, !is_escape);
    }
    return OK;
}

static rule describe_escaped(struct grammar *grammar, const char *value)
{
    rule all = tag_rule(grammar, "");
    for (struct span rest = span_of(value); rest.size;) {
        all = grammar_sequence(grammar, RULES(all, grammar_literal(grammar, skip_until(&rest, "&\""))));
        for (size_t i = 0; i < COUNT_OF(escapes); i++)
            if (skip_tag(&rest, escapes[i].plain) == SIGHTING_WHOLE)
                all = grammar_sequence(grammar, RULES(all, tag_rule(grammar, escapes[i].escaped)));
    }
    return all;
}

/* Reads a tag that starts with `start`, which leads into the value of its first attribute. `*others` starts with the
 * quote after that. */
static bool expect_attributes(struct call_reading *reading, const char *start, struct span *first, struct span *others)
{
    if (!expect_tag(reading, start))
        return false;
    *first = skip_until(&reading->text, "\"");
    *others = skip_until(&reading->text, "<");
    return expect_tag(reading, SEP);
}

/* ---- Calls ---- */

#define TYPE(name) "\" type=\"" name "\""

static const char *type_label(enum value_types type)
{
    switch (type) {
    case VALUE_NULL:
        return TYPE("null");
    case VALUE_BOOLEAN:
        return TYPE("boolean");
    case VALUE_STRING:
        return TYPE("string");
    case VALUE_ARRAY:
        return TYPE("array");
    case VALUE_OBJECT:
        return TYPE("object");
    default:
        return TYPE("number");
    }
}

static status read_object(struct call_reading *reading, const struct tool *tool, struct error *error)
{
    if (!expect_tag(reading, OBJECT))
        return OK;
    TRY(call_read_arguments(reading, tool, END("json"), error));
    if (reading->verdict == CALLS_WHOLE)
        expect_tag(reading, END("json"));
    return OK;
}

/* Only the closer tells that no argument is missing, so it cannot be left out. `name` is scratch space. */
static status read_element(struct call_reading *reading, struct buffer *name, struct error *error)
{
    struct span escaped, others, value;
    if (!allow_tag(reading, START("tools")) || !expect_attributes(reading, CALL, &escaped, &others))
        return OK;
    TRY(unescape(escaped, name, error));
    const struct tool *tool = toolbox_find(reading->toolbox, buffer_span(name));
    if (!tool)
        return OK;
    if (sight(skip_blanks(reading->text), OBJECT))
        return read_object(reading, tool, error);
    TRY(call_begin(reading, tool, error));
    enum sighting closer;
    while (!(closer = sight(skip_blanks(reading->text), END("call")))) {
        if (!expect_attributes(reading, ARGUMENT, &escaped, &others) ||
            !expect_value(reading, END("argument"), ARGUMENT, END("call"), &value))
            return OK;
        TRY(unescape(escaped, name, error));
        bool is_string = is_tag(others, type_label(VALUE_STRING));
        TRY((is_string ? call_add_string : call_add_text)(reading, tool, buffer_span(name), value, error));
    }
    reading->verdict = closer == SIGHTING_WHOLE ? CALLS_WHOLE : CALLS_UNFINISHED;
    return call_end(reading, error);
}

static status read_call(struct call_reading *reading, struct error *error)
{
    struct buffer name = {0};
    status result = read_element(reading, &name, error);
    free(name.bytes);
    return result;
}

static rule describe(struct grammar *grammar, const struct tool *tool)
{
    static const struct argument_tags tags = {
        .before_name = ARGUMENT,
        .describe_name = describe_escaped,
        .type_label = type_label,
        .before_value = SEP,
        .end = END("argument"),
    };
    return grammar_sequence(grammar, RULES(tag_rule(grammar, CALL), describe_escaped(grammar, tool->name),
                                           tag_rule(grammar, "\" index=\""), call_describe_index(grammar),
                                           tag_rule(grammar, "\"" SEP), describe_tagged_arguments(grammar, tool, &tags),
                                           tag_rule(grammar, END("call"))));
}

/* Where calls are barred, sluice writes the answer's tag, so the model has nothing left to open. */
const struct call_syntax xtml_call_syntax = {
    .openers = {START("tools"), CALL},
    .closer = END("call"),
    .trailer = END("tools"),
    .cue = END("call"),
    .key_token = OPEN,
    .read = read_call,
    .describe = describe,
    .before = START("tools"),
    .after = END("tools"),
    .orders_results = true,
};
