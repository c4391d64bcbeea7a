/* What a template cannot take, found by rendering small conversations with it. */
#pragma once

#include "engine/text/jinja/jinja.h"

/* With all zeros a conversation reaches the template as it came. */
struct quirks {
    bool lacks_developer;
    bool lacks_system;
    bool lacks_later_system; /* it refuses, drops or moves any but the first */
    bool needs_alternation;  /* of the user and the assistant */
    bool lacks_parts;        /* it shows no list of text parts */
    bool rejects_null;       /* as the content beside calls */
    bool needs_null;         /* there, or it does not show them */

    bool lacks_tools; /* it knows nothing of them */
    bool hides_tools, hides_calls, hides_results;
    bool may_lose_calls;    /* no model reads a bare template, so it drops what it would drop in jinja2 */
    bool needs_whole_tools; /* each with a description and parameters */
    bool needs_short_ids;   /* of nine letters and digits */

    const char *reasoning_key; /* in place of reasoning_content */
};

/* `variables` are those that every rendering gets. */
struct quirks quirks_of(const struct jinja *template, const char *source, const json_t *variables);
