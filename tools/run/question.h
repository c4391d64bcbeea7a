/* What `run` asks the model: a user's message, or a text to continue. */
#pragma once

#include "tools/load.h"

/* Completes `ask` with the prompt that the arguments give, and makes a request of it. */
status pose_question(const struct arguments *arguments, sluice_model *model, sluice_ask ask, sluice_request **request,
                     struct error *error);
