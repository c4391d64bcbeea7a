/* Finds the tokens that are matched in the text as it stands, before it is split: control and user tokens. */
#pragma once

#include "engine/text/buffer.h"

struct added_token {
    struct span text;
    int32_t token;
    bool is_control;
    bool strips_left, strips_right; /* it swallows the white space on that side */
};

/* Starts zeroed. Add the tokens, sort them, then search. */
struct added_tokens {
    struct buffer list;
    bool starts_some[256];
};

/* Copies the text. An empty one never matches. */
status added_tokens_add(struct added_tokens *added, struct added_token token, struct error *error);
void added_tokens_sort(struct added_tokens *added);
void added_tokens_destroy(struct added_tokens *added);

struct added_match {
    int32_t token;
    size_t start, end;
};

/* Which tokens may match where. */
struct added_rules {
    bool with_control;
    const bool *quoted;     /* for each byte of the text; NULL if none is */
    const bool *is_guarded; /* by id: the tokens that may not cover a quoted byte */
};

/* The rules for the text from `start` on. */
static inline struct added_rules added_rules_from(struct added_rules rules, size_t start)
{
    if (rules.quoted)
        rules.quoted += start;
    return rules;
}

/* The longest of the leftmost matches. Without one: NO_TOKEN, at the end of the text. */
struct added_match added_tokens_find(const struct added_tokens *added, struct span text, struct added_rules rules);
