/* What the fuzzers of calls and of their grammars share. */
#pragma once

#include <jansson.h>

#include "engine/text/reply/syntax.h"

/* The letters from a on choose the syntaxes in turn. Those that have a layout of their own come with it. */
static inline struct reply_format format_chosen_by(uint8_t letter)
{
    static const struct reply_format formats[] = {
        {.calls = &json_call_syntax},
        {.calls = &list_call_syntax},
        {.calls = &parameter_call_syntax},
        {.calls = &glm_call_syntax},
        {.calls = &gemma_call_syntax},
        {.calls = &kimi_call_syntax},
        {.calls = &deepseek_call_syntax},
        {.calls = &fenced_call_syntax},
        {.calls = &dsml_call_syntax},
        {.calls = &harmony_call_syntax, .layout = &harmony_layout},
        {.calls = &xtml_call_syntax, .layout = &xtml_layout},
        {.calls = &inkling_call_syntax, .layout = &inkling_layout},
    };
    return formats[(uint8_t)(letter - 'a') % COUNT_OF(formats)];
}

/* By jansson alone, which mends nothing. Two things that it refuses are JSON all the same. */
static inline bool is_strict_json(struct span text)
{
    json_error_t problem;
    json_t *value =
        json_loadb(text.bytes, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    bool is_read = value;
    json_decref(value);
    return is_read || json_error_code(&problem) == json_error_numeric_overflow ||
           json_error_code(&problem) == json_error_null_byte_in_key;
}
