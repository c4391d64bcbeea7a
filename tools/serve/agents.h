/* How to point coding agents at a server; docs/agents.md explains the settings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* `url` is the server's root, with no slash at its end. A key is never printed: the set-ups take it from the variable
 * SLUICE_API_KEY. */
void agents_print(FILE *stream, const char *url, const char *model_name, uint32_t context_tokens, bool needs_key);
