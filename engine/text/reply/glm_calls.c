/* A pair of tags for each argument, as GLM writes them. Strings are bare text, and other values JSON.
 *
 *     <tool_call>read<arg_key>path</arg_key><arg_value>a.c</arg_value></tool_call> */
#include "engine/text/reply/calls.h"
#include "engine/text/reply/tagged_arguments.h"

#define OPENER "<tool_call>"
#define CLOSER "</tool_call>"
#define KEY "<arg_key>"
#define KEY_END "</arg_key>"
#define VALUE "<arg_value>"
#define VALUE_END "</arg_value>"

/* A value may hold any of the tags, so one ends it only if what follows fits. */
static bool expect_value(struct call_reading *reading, struct span *value)
{
    *value = span_part(reading->text, 0, 0);
    for (struct span part; skip_through(&reading->text, VALUE_END, &part);) {
        struct span next = skip_blanks(reading->text);
        value->size = (size_t)(part.bytes + part.size - value->bytes);
        if (sight(next, KEY) == SIGHTING_WHOLE || sight(next, CLOSER) == SIGHTING_WHOLE)
            return true;
    }
    return goes_on(reading, SIGHTING_PART);
}

static bool expect_key(struct call_reading *reading, struct span *key)
{
    if (!expect_tag(reading, KEY))
        return false;
    *key = trim_blanks(skip_until(&reading->text, "<"));
    return expect_tag(reading, KEY_END);
}

/* Only the closer tells that no argument is missing, so it cannot be left out. */
static status read_call(struct call_reading *reading, struct error *error)
{
    const struct tool *tool;
    if (!expect_tag(reading, OPENER) || !expect_tool(reading, &tool))
        return OK;
    TRY(call_begin(reading, tool, error));
    enum sighting closer;
    while (!(closer = sight(skip_blanks(reading->text), CLOSER))) {
        struct span key, value;
        if (!expect_key(reading, &key) || !expect_tag(reading, VALUE) || !expect_value(reading, &value))
            return OK;
        TRY(call_add_text(reading, tool, key, value, error));
    }
    reading->verdict = closer == SIGHTING_WHOLE ? CALLS_WHOLE : CALLS_UNFINISHED;
    return call_end(reading, error);
}

static rule describe(struct grammar *grammar, const struct tool *tool)
{
    static const struct argument_tags tags = {KEY, KEY_END VALUE, VALUE_END, ""};
    return grammar_sequence(grammar, RULES(tag_rule(grammar, OPENER), tag_rule(grammar, tool->name),
                                           describe_tagged_arguments(grammar, tool, &tags), tag_rule(grammar, CLOSER)));
}

const struct call_syntax glm_call_syntax = {
    .openers = {OPENER},
    .closer = CLOSER,
    .cue = CLOSER,
    .inner_tags = {KEY, KEY_END, VALUE, VALUE_END},
    .read = read_call,
    .describe = describe,
};
