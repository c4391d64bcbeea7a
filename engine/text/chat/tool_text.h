/* Tools, calls and results as plain text in json_call_syntax, for templates that have no place for them. The messages
 * are those of messages_tidy(). */
#pragma once

#include <jansson.h>

#include "engine/text/reply/syntax.h"

/* Appends the tools, and how to call them, to a system message. */
status write_lesson(const json_t *tools, json_t *message, struct error *error);

/* Moves the message's calls into its content; as one list, if that is how the model writes them. */
status write_calls(json_t *message, struct reply_format format, struct error *error);

/* Makes a tool's message one from the user. */
status write_result(json_t *message, struct error *error);
