/* Asks the person at the terminal which --trunk to take. */
#pragma once

#include <limits.h>

#include "engine/sluice.h"
#include "io/error.h"

struct trunk_answer {
    char line[PATH_MAX + 16];
};

/* Sets the options' `trunk`, and perhaps their `trunk_folder`, to texts in `answer`. Without an answer, or anyone to
 * ask, they stay as they are. */
status ask_for_trunk(const char *recommended, struct trunk_answer *answer, sluice_options *options,
                     struct error *error);
