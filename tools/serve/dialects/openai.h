/* What OpenAI's APIs share: errors; and for the two kinds of completions, the frame around their one choice. */
#pragma once

#include "tools/serve/dialects/reply.h"

/* These two serve as a dialect's refuse() and fail(). */
json_t *openai_refuse(const struct refusal *refusal);
void openai_fail(struct exchange *exchange, const struct refusal *refusal);

/* The limits, the format and the stream's options. */
void openai_read_completion(struct order *order, struct field body);

struct completion_kind {
    const char *id_prefix, *object, *chunk_object;
};

/* A choice is an object of what is the kind's own. These functions take it, and add its index and finish reason. */

void openai_send_choice(struct reply *reply, const struct completion_kind *kind, json_t *choice);
/* As a dialect's close(), given the choice of the stream's last chunk or else of the whole reply. */
json_t *openai_close(struct reply *reply, const struct completion_kind *kind, json_t *choice,
                     const sluice_progress *progress);
