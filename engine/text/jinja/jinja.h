/* Renders chat templates as Python's jinja2 does when transformers sets it up. A compiled template never changes, so
 * any number of threads may render it. Steps, depth, memory and output are bounded. */
#pragma once

#include <jansson.h>
#include <time.h>

#include "engine/text/marked_text.h"

struct jinja;

/* `name` stands for the source in messages, which give the line. It keeps neither. */
status jinja_compile(struct span source, const char *name, struct jinja **template, struct error *error);
void jinja_free(struct jinja *template);

struct jinja_setup {
    const json_t *variables; /* an object, which is never changed */
    /* Every character that comes from the variables, keys too, stays marked as quoted through all that the template
     * does with it, except in the string values that this accepts. It may be NULL. */
    bool (*is_trusted)(void *context, const json_t *string);
    void *context;
    time_t now;    /* for strftime_now() */
    bool is_trial; /* of a few words, so a hundredth of the steps and the memory must do */
};

/* Replaces what `output` holds. MISUSED means that the template called raise_exception(): the message is its own. */
status jinja_render(const struct jinja *template, const struct jinja_setup *setup, struct marked_text *output,
                    struct error *error);
