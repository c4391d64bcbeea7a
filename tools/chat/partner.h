/* Who answers: a model in this process, or a server. */
#pragma once

#include <jansson.h>

#include "tools/arguments.h"
#include "tools/chat/view.h"

struct partner {
    /* Answers OpenAI's `messages` into the view. `attempt` counts the retries, each of which samples differently. It
     * returns CANCELLED soon after Ctrl-C, which the caller holds. */
    status (*answer)(struct partner *partner, json_t *messages, unsigned attempt, struct view *view,
                     struct error *error);
    void (*close)(struct partner *partner);
};

/* The arguments outlive either partner. */
status local_open(const struct arguments *arguments, struct partner **partner, struct error *error);

/* Leaves `*partner` NULL if the arguments name a model, and no server that has it is at --host and --port. */
status remote_open(const struct arguments *arguments, struct partner **partner, struct error *error);
