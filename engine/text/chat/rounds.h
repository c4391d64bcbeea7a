/* Fits rounds to a template. A round is a message with calls, and the results that follow it. */
#pragma once

#include "engine/text/chat/quirks.h"
#include "engine/text/reply/syntax.h"

/* Changes the list of messages_tidy(): calls get the ids that the model knows them by, or their results
 * their order, and a round that the template would not show in full becomes several messages. */
status adapt_rounds(json_t *messages, const struct quirks *quirks, struct reply_format format, struct error *error);
