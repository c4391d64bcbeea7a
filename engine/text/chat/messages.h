/* Checks a conversation in OpenAI's form and brings it into the one shape that the rest of this folder sees. */
#pragma once

#include "engine/text/chat/quirks.h"

/* Appends a copy of each message to `tidy`, which may then be changed down to its calls' functions. The content is a
 * string, or null beside calls; calls are absent or not empty, and their arguments are objects; reasoning is a string
 * in reasoning_content; no other member is null. MISUSED names the field at fault. */
status messages_tidy(const json_t *messages, const struct quirks *quirks, json_t *tidy, struct error *error);

/* The same for tools, which may be NULL. */
status tools_read(const json_t *tools, const struct quirks *quirks, json_t *tidy, struct error *error);
