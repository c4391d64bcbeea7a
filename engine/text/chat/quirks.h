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
    bool needs_whole_tools;    /* each with a description and parameters */
    bool needs_short_ids;      /* of nine letters and digits */
    bool needs_text_arguments; /* and no object */
    bool shows_one_call;       /* of a message's */
    bool lacks_preamble;       /* text beside reasoning and calls is refused, dropped or put after the results */
    bool restarts_call_count;  /* it numbers the calls of each message from 0 */

    const char *reasoning_key;                  /* in place of reasoning_content */
    bool is_reasoning_tight;                    /* its closing tag follows at once */
    const char *effort_key;                     /* in place of reasoning_effort */
    bool lacks_low_effort, lacks_medium_effort; /* it refuses that, or takes it for more than high */

    bool is_bare; /* no model reads the prompt, so what the template would drop or misplace in jinja2 is left to it */
};

/* `variables` are those that every rendering gets. It fails only for lack of memory, and errno then says so. */
status quirks_of(const struct jinja *template, const char *source, const json_t *variables, struct quirks *found,
                 struct error *error);
