/* Compiles and renders in one go, on 7 March 2026 at 12:30. Strings that start with "trusted" are trusted. */
#pragma once

#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/text/jinja/jinja.h"

struct rendered {
    status result;
    struct error error;
    struct marked_text output; /* a NUL follows the text */
};

static inline bool starts_with_trusted(void *context, const json_t *string)
{
    (void)context;
    return span_starts_with(span_of(json_string_value(string)), span_of("trusted"));
}

/* The result lasts until the next call. */
static inline const struct rendered *render(struct span source, const json_t *variables)
{
    static struct rendered last;
    struct tm now = {.tm_year = 126, .tm_mon = 2, .tm_mday = 7, .tm_hour = 12, .tm_min = 30, .tm_isdst = -1};
    struct jinja_setup setup = {.variables = variables, .is_trusted = starts_with_trusted, .now = mktime(&now)};
    struct jinja *template = NULL;
    last.output.text.size = 0;
    last.result = jinja_compile(source, "case.jinja", &template, &last.error);
    if (last.result == OK)
        last.result = jinja_render(template, &setup, &last.output, &last.error);
    jinja_free(template);
    if (buffer_reserve(&last.output.text, 1, &last.error) != OK)
        abort();
    last.output.text.bytes[last.output.text.size] = '\0';
    return &last;
}

static inline const char *text_or_error(const struct rendered *rendered)
{
    return rendered->result == OK ? rendered->output.text.bytes : rendered->error.message;
}
