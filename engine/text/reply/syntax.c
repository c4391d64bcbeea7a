#include "engine/text/reply/calls.h"

/* The first mark that a template spells decides. */
static const struct {
    const char *mark;
    const struct call_syntax *syntax;
} marks[] = {
    {"<parameter=", &parameter_call_syntax},
    {"<arg_key>", NULL}, /* GLM's, within the same outer tags as the next */
    {"<tool_call>", &json_call_syntax},
    {"<|tool_call|>", &list_call_syntax},
};

static bool spells(struct span source, const char *mark)
{
    return source.size && memmem(source.bytes, source.size, mark, strlen(mark));
}

struct reply_format reply_format_of(struct span template_source)
{
    struct reply_format format = {0};
    if (spells(template_source, "<think>") || spells(template_source, "</think>"))
        format = (struct reply_format){.reasoning_open = "<think>", .reasoning_close = "</think>"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (spells(template_source, marks[i].mark)) {
            format.calls = marks[i].syntax;
            break;
        }
    }
    return format;
}
