/* DSML, as DeepSeek-V4 writes it. Strings are bare text, other values JSON, and only ｜DSML｜ is a token of its own.
 *
 *     <｜DSML｜tool_calls>
 *     <｜DSML｜invoke name="read">
 *     <｜DSML｜parameter name="path" string="true">a.c</｜DSML｜parameter>
 *     </｜DSML｜invoke>
 *     </｜DSML｜tool_calls> */
#include "engine/text/reply/calls.h"
#include "engine/text/reply/tagged_arguments.h"

#define DSML "｜DSML｜"
#define SECTION "<" DSML "tool_calls>"
#define SECTION_END "</" DSML "tool_calls>"
#define OPENER "<" DSML "invoke name=\""
#define CLOSER "</" DSML "invoke>"
#define PARAMETER "<" DSML "parameter name=\""
#define PARAMETER_END "</" DSML "parameter>"

static const char *type_label(enum value_types type)
{
    return type == VALUE_STRING ? "\" string=\"true\"" : "\" string=\"false\"";
}

static bool expect_name(struct call_reading *reading, struct span *name, bool *is_string)
{
    if (!expect_tag(reading, PARAMETER))
        return false;
    *name = skip_until(&reading->text, "\"\n");
    *is_string = sight(reading->text, type_label(VALUE_STRING)) == SIGHTING_WHOLE;
    if (!expect_tag(reading, "\""))
        return false;
    skip_until(&reading->text, "<>\n");
    return expect_tag(reading, ">");
}

/* Only the closer tells that no argument is missing, so it cannot be left out. */
static status read_call(struct call_reading *reading, struct error *error)
{
    const struct tool *tool;
    if (!allow_tag(reading, SECTION) || !expect_tag(reading, OPENER) || !expect_tool(reading, &tool) ||
        !expect_tag(reading, "\">"))
        return OK;
    TRY(call_begin(reading, tool, error));
    enum sighting closer;
    while (!(closer = sight(skip_blanks(reading->text), CLOSER))) {
        struct span name, value;
        bool is_string;
        if (!expect_name(reading, &name, &is_string) ||
            !expect_value(reading, PARAMETER_END, PARAMETER, CLOSER, &value))
            return OK;
        TRY((is_string ? call_add_string : call_add_text)(reading, tool, name, value, error));
    }
    reading->verdict = closer == SIGHTING_WHOLE ? CALLS_WHOLE : CALLS_UNFINISHED;
    return call_end(reading, error);
}

/* A call with no arguments has an empty line. */
static rule describe(struct grammar *grammar, const struct tool *tool)
{
    static const struct argument_tags tags = {
        .before_name = "\n" PARAMETER, .type_label = type_label, .before_value = ">", .end = PARAMETER_END};
    return grammar_sequence(grammar, RULES(tag_rule(grammar, OPENER), tag_rule(grammar, tool->name),
                                           tag_rule(grammar, "\">"), describe_tagged_arguments(grammar, tool, &tags),
                                           grammar_repeat(grammar, tag_rule(grammar, "\n"), 1, 2),
                                           tag_rule(grammar, CLOSER "\n")));
}

const struct call_syntax dsml_call_syntax = {
    .openers = {SECTION, OPENER},
    .closer = CLOSER,
    .trailer = SECTION_END,
    .cue = CLOSER,
    .inner_tags = {DSML},
    .key_token = DSML,
    .read = read_call,
    .describe = describe,
    .before = "\n\n" SECTION "\n",
    .after = SECTION_END,
    .orders_results = true,
};
