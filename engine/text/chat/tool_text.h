/* Tools, calls and results as plain text, for templates that have no place for them. The messages are those of
 * messages_tidy(). */
#pragma once

#include <jansson.h>

#include "engine/text/marked_text.h"
#include "engine/text/reply/calls.h"

/* Appends the tools, and the syntax's example of a call, to a system message. */
status write_lesson(const json_t *tools, const struct call_syntax *syntax, json_t *message, struct error *error);

/* Marks the example in that message's lesson as the template's own text, so that its tags become their tokens. */
void trust_lesson(const json_t *message, const struct call_syntax *syntax, struct marked_text *rendered);

/* Turns the arguments of the message's calls into strings. */
status write_arguments(json_t *message, struct error *error);

/* Moves the message's calls into its content; as one list, if that is how the model writes them. */
status write_calls(json_t *message, struct reply_format format, struct error *error);

/* Makes a tool's message one from the user. */
status write_result(json_t *message, struct error *error);
