/* A section of calls that are named by their ids, as Kimi-K2 writes it:
 *
 *     <|tool_calls_section_begin|>
 *     <|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{"path": "a.c"}<|tool_call_end|>
 *     <|tool_calls_section_end|> */
#include <ctype.h>

#include "engine/text/reply/calls.h"

#define SECTION "<|tool_calls_section_begin|>"
#define SECTION_END "<|tool_calls_section_end|>"
#define OPENER "<|tool_call_begin|>"
#define CLOSER "<|tool_call_end|>"
#define ARGUMENTS "<|tool_call_argument_begin|>"
#define NAMESPACE "functions."

static status read_call(struct call_reading *reading, struct error *error)
{
    const struct tool *tool;
    if (!allow_tag(reading, SECTION) || !expect_tag(reading, OPENER) || !allow_tag(reading, NAMESPACE) ||
        !expect_tool(reading, &tool))
        return OK;
    if (skip_tag(&reading->text, ":") == SIGHTING_WHOLE)
        while (reading->text.size && isdigit((uint8_t)reading->text.bytes[0]))
            reading->text = span_from(reading->text, 1);
    return expect_tag(reading, ARGUMENTS) ? call_read_arguments(reading, tool, CLOSER, error) : OK;
}

static rule describe(struct grammar *grammar, const struct tool *tool)
{
    return grammar_sequence(
        grammar, RULES(tag_rule(grammar, OPENER NAMESPACE), tag_rule(grammar, tool->name), tag_rule(grammar, ":"),
                       call_describe_index(grammar), tag_rule(grammar, ARGUMENTS),
                       grammar_json(grammar, tool->parameters, tool->parameters), tag_rule(grammar, CLOSER)));
}

const struct call_syntax kimi_call_syntax = {
    .openers = {SECTION, OPENER},
    .closer = CLOSER,
    .trailer = SECTION_END,
    .cue = CLOSER,
    .inner_tags = {ARGUMENTS},
    .read = read_call,
    .describe = describe,
    .before = SECTION,
    .after = SECTION_END,
    .id_prefix = NAMESPACE,
};
