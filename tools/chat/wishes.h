/* The command line's flags, as a server takes them. What was not given is left to the server's own. */
#pragma once

#include <jansson.h>

#include "tools/arguments.h"

/* The body of a streamed chat completion; NULL if memory is short. */
json_t *wishes_body(const struct arguments *arguments, json_t *messages, unsigned attempt);

/* Logs the flags that no request can carry. */
void wishes_report_skipped(const struct arguments *arguments);
