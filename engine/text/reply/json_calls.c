/* JSON in tags, as Qwen3 and Hermes write it:
 *
 *     <tool_call>
 *     {"name": "read", "arguments": {"path": "a.c"}}
 *     </tool_call> */
#include "engine/text/reply/calls.h"

#define OPENER "<tool_call>"
#define CLOSER "</tool_call>"

static status read_block(struct call_reading *reading, struct error *error)
{
    skip_tag(&reading->text, OPENER);
    TRY(calls_read_json(reading, CLOSER, error));
    skip_tag(&reading->text, "}"); /* one too many is a common slip */
    return OK;
}

static rule describe(struct grammar *grammar, const struct tool *tool)
{
    return grammar_sequence(grammar,
                            RULES(tag_rule(grammar, OPENER), tag_rule(grammar, "\n"), call_describe_json(grammar, tool),
                                  tag_rule(grammar, "\n"), tag_rule(grammar, CLOSER)));
}

const struct call_syntax json_call_syntax = {
    .openers = {OPENER},
    .closer = CLOSER,
    .cue = CLOSER,
    .read = read_block,
    .describe = describe,
    .between = "\n",
    .example = OPENER "\n{\"name\": \"TOOL\", \"arguments\": {\"PARAMETER\": \"VALUE\"}}\n" CLOSER,
};
