#include "engine/text/reply/syntax.h"

/* In each table the first row decides whose marks a template spells. */
static const struct {
    const char *marks[2];
    const struct call_syntax *syntax;
} syntaxes[] = {
    {{"<|channel|>", "<|message|>"}, &harmony_call_syntax},
    {{"<|open|>", "<|sep|>"}, &xtml_call_syntax},
    {{"<|content_invoke_tool_json|>"}, &inkling_call_syntax},
    {{"｜DSML｜", "tool_calls>"}, &dsml_call_syntax},
    {{"<parameter="}, &parameter_call_syntax},
    {{"<arg_key>"}, &glm_call_syntax},
    {{"<|tool_call>"}, &gemma_call_syntax},
    {{"<|tool_call_argument_begin|>"}, &kimi_call_syntax},
    {{"<｜tool▁sep｜>", "```json"}, &fenced_call_syntax},
    {{"<｜tool▁sep｜>"}, &deepseek_call_syntax},
    {{"<tool_call>"}, &json_call_syntax},
    {{"<|tool_call|>"}, &list_call_syntax},
};

static const struct {
    const char *marks[2];
    const struct layout *layout;
} layouts[] = {
    {{"<|channel|>", "<|message|>"}, &harmony_layout},
    {{"<|open|>", "<|sep|>"}, &xtml_layout},
    {{"<|message_model|>"}, &inkling_layout},
    {{"<|channel>"}, &thought_layout},
    {{"<think>"}, &think_layout},
    {{"</think>"}, &think_layout},
};

static bool spells(struct span source, const char *const marks[2])
{
    for (size_t i = 0; i < 2 && marks[i]; i++)
        if (!source.size || !memmem(source.bytes, source.size, marks[i], strlen(marks[i])))
            return false;
    return true;
}

struct reply_format reply_format_of(struct span template_source)
{
    struct reply_format format = {0};
    for (size_t i = 0; i < COUNT_OF(syntaxes) && !format.calls; i++)
        if (spells(template_source, syntaxes[i].marks))
            format.calls = syntaxes[i].syntax;
    for (size_t i = 0; i < COUNT_OF(layouts) && !format.layout; i++)
        if (spells(template_source, layouts[i].marks))
            format.layout = layouts[i].layout;
    return format;
}
