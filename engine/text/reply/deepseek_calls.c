/* A section of calls as DeepSeek writes it: the first in the form of V3.1, the second in that of V3 and R1.
 *
 *     <｜tool▁calls▁begin｜>
 *     <｜tool▁call▁begin｜>read<｜tool▁sep｜>{"path": "a.c"}<｜tool▁call▁end｜>
 *     <｜tool▁call▁begin｜>function<｜tool▁sep｜>read
 *     ```json
 *     {"path": "a.c"}
 *     ```<｜tool▁call▁end｜>
 *     <｜tool▁calls▁end｜>
 *
 * Both are read whatever the template; it decides which is taught and enforced. */
#include "engine/text/reply/calls.h"

#define SECTION "<｜tool▁calls▁begin｜>"
#define SECTION_END "<｜tool▁calls▁end｜>"
#define OPENER "<｜tool▁call▁begin｜>"
#define CLOSER "<｜tool▁call▁end｜>"
#define SEPARATOR "<｜tool▁sep｜>"
#define KIND "function" SEPARATOR
#define FENCE "```"
#define EXAMPLE "{\"PARAMETER\": \"VALUE\"}"

static status read_call(struct call_reading *reading, struct error *error)
{
    const struct tool *tool;
    if (!allow_tag(reading, SECTION) || !expect_tag(reading, OPENER))
        return OK;
    bool is_named_function = sight(reading->text, KIND "{") == SIGHTING_WHOLE;
    if ((!is_named_function && !allow_tag(reading, KIND)) || !expect_tool(reading, &tool) ||
        !allow_tag(reading, SEPARATOR))
        return OK;
    if (!sight(skip_blanks(reading->text), FENCE))
        return call_read_arguments(reading, tool, CLOSER, error);
    if (!expect_tag(reading, FENCE) || !allow_tag(reading, "json"))
        return OK;
    TRY(call_read_arguments(reading, tool, FENCE, error));
    if (reading->verdict == CALLS_WHOLE)
        expect_tag(reading, FENCE);
    return OK;
}

static rule describe_between(struct grammar *grammar, const struct tool *tool, const char *before_name,
                             const char *before_arguments, const char *after)
{
    return grammar_sequence(grammar,
                            RULES(tag_rule(grammar, before_name), tag_rule(grammar, tool->name),
                                  tag_rule(grammar, before_arguments),
                                  grammar_json(grammar, tool->parameters, tool->parameters), tag_rule(grammar, after)));
}

static rule describe_plain(struct grammar *grammar, const struct tool *tool)
{
    return describe_between(grammar, tool, OPENER, SEPARATOR, CLOSER);
}

static rule describe_fenced(struct grammar *grammar, const struct tool *tool)
{
    return describe_between(grammar, tool, OPENER KIND, "\n" FENCE "json\n", "\n" FENCE CLOSER);
}

#define IN_A_SECTION                                                                                                  \
    .openers = {SECTION, OPENER}, .closer = CLOSER, .trailer = SECTION_END, .cue = CLOSER, .inner_tags = {SEPARATOR}, \
    .read = read_call, .before = SECTION, .after = SECTION_END

const struct call_syntax deepseek_call_syntax = {
    IN_A_SECTION,
    .describe = describe_plain,
    .example = SECTION OPENER "TOOL" SEPARATOR EXAMPLE CLOSER SECTION_END,
};

const struct call_syntax fenced_call_syntax = {
    IN_A_SECTION,
    .describe = describe_fenced,
    .between = "\n",
    .example = SECTION OPENER KIND "TOOL\n" FENCE "json\n" EXAMPLE "\n" FENCE CLOSER SECTION_END,
};
