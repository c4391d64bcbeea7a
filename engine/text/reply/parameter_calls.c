/* A tag for each argument, as Qwen3-Coder and Qwen3.5 write them. Values are bare text.
 *
 *     <tool_call>
 *     <function=read>
 *     <parameter=path>
 *     a.c
 *     </parameter>
 *     </function>
 *     </tool_call> */
#include "engine/text/reply/calls.h"
#include "engine/text/reply/tagged_arguments.h"

#define OPENER "<tool_call>"
#define CLOSER "</tool_call>"
#define FUNCTION "<function="
#define FUNCTION_END "</function>"
#define PARAMETER "<parameter="
#define PARAMETER_END "</parameter>"

/* Moves past `<tag=name>`. */
static enum sighting skip_named(struct span *text, const char *tag, struct span *name)
{
    struct span rest = skip_blanks(*text);
    enum sighting sighting = skip_tag(&rest, tag);
    if (sighting != SIGHTING_WHOLE)
        return sighting;
    for (size_t at = 0; at < rest.size; at++) {
        if (rest.bytes[at] == '\n')
            return SIGHTING_NONE;
        if (rest.bytes[at] == '>') {
            *name = trim_blanks(span_part(rest, 0, at));
            *text = span_from(rest, at + 1);
            return SIGHTING_WHOLE;
        }
    }
    return SIGHTING_PART;
}

/* A value may hold any of the tags, so one ends it only if what follows fits. */
static bool ends_value(struct span text)
{
    if (skip_tag(&text, PARAMETER_END) != SIGHTING_WHOLE)
        return false;
    text = skip_blanks(text);
    return sight(text, PARAMETER) == SIGHTING_WHOLE || sight(text, FUNCTION_END) == SIGHTING_WHOLE ||
           sight(text, CLOSER) == SIGHTING_WHOLE;
}

/* Whether the model has clearly gone on, and forgotten to end the value. */
static bool follows_value(struct span line, const struct tool *tool)
{
    struct span name;
    if (sight(line, FUNCTION_END "\n" CLOSER) == SIGHTING_WHOLE)
        return true;
    return sight(line, PARAMETER) == SIGHTING_WHOLE && skip_named(&line, PARAMETER, &name) == SIGHTING_WHOLE &&
           tool_argument_types(tool, name);
}

/* Returns false if the value has no end yet. */
static bool skip_value(struct span *text, const struct tool *tool, struct span *value)
{
    for (size_t at = 0; at < text->size; at++) {
        if (text->bytes[at] != '<')
            continue;
        struct span rest = span_from(*text, at);
        *value = span_part(*text, 0, at);
        if (ends_value(rest) || (ends_with_tag(*value, "\n") && follows_value(rest, tool))) {
            skip_tag(value, "\n");
            value->size -= ends_with_tag(*value, "\n");
            skip_tag(&rest, PARAMETER_END);
            *text = rest;
            return true;
        }
    }
    return false;
}

static status give_up(struct call_reading *reading, enum sighting next)
{
    goes_on(reading, next);
    return OK;
}

static status read_block(struct call_reading *reading, struct error *error)
{
    struct span *text = &reading->text, name, value;
    skip_tag(text, OPENER);
    enum sighting next = skip_named(text, FUNCTION, &name);
    const struct tool *tool = next == SIGHTING_WHOLE ? toolbox_find(reading->toolbox, name) : NULL;
    if (!tool)
        return give_up(reading, next);

    TRY(call_begin(reading, tool, error));
    while ((next = skip_named(text, PARAMETER, &name)) == SIGHTING_WHOLE) {
        if (!skip_value(text, tool, &value))
            return give_up(reading, SIGHTING_PART);
        TRY(call_add_text(reading, tool, name, value, error));
    }
    *text = skip_blanks(*text);
    enum sighting closer = sight(*text, CLOSER), end = skip_tag(text, FUNCTION_END);
    if (closer != SIGHTING_WHOLE && end != SIGHTING_WHOLE)
        return give_up(reading, next || closer || end ? SIGHTING_PART : SIGHTING_NONE);
    reading->verdict = CALLS_WHOLE;
    return call_end(reading, error);
}

static rule describe(struct grammar *grammar, const struct tool *tool)
{
    static const struct argument_tags tags = {
        .before_name = PARAMETER, .before_value = ">\n", .end = PARAMETER_END, .padding = "\n"};
    return grammar_sequence(grammar, RULES(tag_rule(grammar, OPENER "\n" FUNCTION), tag_rule(grammar, tool->name),
                                           tag_rule(grammar, ">\n"), describe_tagged_arguments(grammar, tool, &tags),
                                           tag_rule(grammar, FUNCTION_END "\n" CLOSER)));
}

/* These models often leave out the outer tag. */
const struct call_syntax parameter_call_syntax = {
    .openers = {OPENER, FUNCTION},
    .closer = CLOSER,
    .cue = CLOSER,
    .read = read_block,
    .describe = describe,
    .between = "\n",
};
