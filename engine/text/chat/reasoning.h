/* Turns the one setting for reasoning into what a template understands. */
#pragma once

#include "engine/text/chat/chat.h"

/* Sets the switches and the effort, but none that `variables` has already. `reasoning` is as in sluice_ask. */
status reasoning_set_variables(const char *reasoning, const char *source, json_t *variables, struct error *error);

/* Sets `is_reasoning`, unless the setting is "none": then it ends the reasoning that the prompt has opened. */
status reasoning_settle(const char *reasoning, struct prompt *prompt, struct error *error);
