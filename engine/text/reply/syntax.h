/* The ways in which models write reasoning and tool calls. */
#pragma once

#include "engine/text/buffer.h"

struct call_syntax;

/* How one template's model writes its replies. */
struct reply_format {
    const struct call_syntax *calls;              /* NULL if the template teaches none that sluice knows */
    const char *reasoning_open, *reasoning_close; /* NULL if it does not reason */
};

/* Tells the format from a template's source. */
struct reply_format reply_format_of(struct span template_source);

/* <tool_call>{"name": ..., "arguments": {...}}</tool_call>: what sluice teaches a model whose template has no tools. */
extern const struct call_syntax json_call_syntax;

/* <|tool_call|>[{"name": ..., "arguments": {...}}], or the same after <tool_call>: Granite 3's. */
extern const struct call_syntax list_call_syntax;
