/* Turns the one setting for reasoning into what a template understands. */
#pragma once

#include "engine/text/chat/chat.h"
#include "engine/text/chat/quirks.h"

/* Sets the switches and the effort, but none that `variables` has already. `reasoning` is as in sluice_ask. */
status reasoning_set_variables(const char *reasoning, const char *source, const struct quirks *quirks,
                               json_t *variables, struct error *error);

/* Sets `is_reasoning`, unless the setting is "none": then it ends the reasoning that the prompt has opened.
 * Notes an answer that it has opened too. */
status reasoning_settle(const char *reasoning, struct prompt *prompt, struct error *error);
