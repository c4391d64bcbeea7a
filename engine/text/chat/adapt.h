/* Rewrites a conversation into what a template can take. A message's fate depends only on those before it, so the
 * prompt keeps its start as the conversation grows. */
#pragma once

#include "engine/text/chat/quirks.h"
#include "engine/text/reply/syntax.h"

/* Whether the opening system text gets a lesson on the tools, as the template does not list them. */
bool needs_lesson(const json_t *tools, const struct quirks *quirks, struct reply_format format);

/* Changes the messages of messages_tidy(), and appends those that remain to `adapted`. */
status adapt_messages(json_t *messages, const json_t *tools, const struct quirks *quirks, struct reply_format format,
                      json_t *adapted, struct error *error);
