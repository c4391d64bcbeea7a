/* The ways in which models write reasoning and tool calls. */
#pragma once

#include "engine/text/buffer.h"

struct call_syntax;
struct layout;

/* How one template's model writes its replies. */
struct reply_format {
    const struct call_syntax *calls; /* NULL if the template teaches none that sluice knows */
    const struct layout *layout;     /* NULL if it does not reason */
    bool is_tight;                   /* no newline comes between the reasoning and its closing tag */
};

/* Tells the format from a template's source. */
struct reply_format reply_format_of(struct span template_source);

/* Each is described in the file that defines it. The first is what sluice teaches where a template has no tools. */
extern const struct call_syntax json_call_syntax, list_call_syntax, parameter_call_syntax, glm_call_syntax,
    gemma_call_syntax, kimi_call_syntax, deepseek_call_syntax, fenced_call_syntax, harmony_call_syntax,
    dsml_call_syntax, xtml_call_syntax, inkling_call_syntax;
extern const struct layout think_layout, thought_layout, harmony_layout, xtml_layout, inkling_layout;
