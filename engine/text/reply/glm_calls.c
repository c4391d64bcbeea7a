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
        if (!expect_key(reading, &key) || !expect_tag(reading, VALUE) ||
            !expect_value(reading, VALUE_END, KEY, CLOSER, &value))
            return OK;
        TRY(call_add_text(reading, tool, key, value, error));
    }
    reading->verdict = closer == SIGHTING_WHOLE ? CALLS_WHOLE : CALLS_UNFINISHED;
    return call_end(reading, error);
}

static rule describe(struct grammar *grammar, const struct tool *tool)
{
    static const struct argument_tags tags = {.before_name = KEY, .before_value = KEY_END VALUE, .end = VALUE_END};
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
