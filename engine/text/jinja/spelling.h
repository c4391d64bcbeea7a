/* The ways in which Python turns values into text. An escape is quoted if the character that it stands for is. */
#pragma once

#include "engine/text/jinja/value.h"

/* str() and repr() */
struct string value_text(struct work *work, struct value value);
struct string value_repr(struct work *work, struct value value);

/* For HTML. Markup stays as it is. */
struct value value_escape(struct work *work, struct value value);

/* json.dumps() */
struct json_style {
    bool ensures_ascii, sorts_keys, has_lines;
    struct string indent, comma, colon;
};

struct string value_json(struct work *work, struct value value, const struct json_style *style);

/* `pattern % values`, and pattern.format() */
struct value format_with_percent(struct work *work, struct string pattern, struct value values);
struct value format_with_braces(struct work *work, struct string pattern, const struct list *positional,
                                const struct dict *named);

/* A string as it is, or that many spaces. */
struct string indentation_of(struct work *work, struct value width);
