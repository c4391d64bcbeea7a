/* What a chat is made of, for the files that open one and render with it. */
#pragma once

#include "engine/text/chat/chat.h"
#include "engine/text/chat/quirks.h"
#include "engine/text/chat/sources.h"

/* A template, and all that is known of it. */
struct form {
    const char *source;
    struct jinja *template;
    struct quirks quirks;
    struct reply_format format;
};

struct chat {
    const struct tokenizer *tokenizer;
    struct sources sources;
    struct form plain, for_tools; /* the second has no template unless the model has a special one */
    char *trouble;                /* why nothing can be rendered; or NULL */
    /* The strings in these two objects are the only ones that a rendering trusts. */
    json_t *variables; /* that every rendering starts from */
    json_t *roles;     /* each name under itself */
    bool *is_guarded;  /* by token: only the template may spell it */
};
