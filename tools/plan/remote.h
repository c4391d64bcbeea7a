/* Opens a model that is only on the hub, from its headers. */
#pragma once

#include "tools/plan/download.h"
#include "tools/plan/whereabouts.h"

/* Opens the model at `path`, which is gone once this returns. */
typedef status remote_opener(void *context, const char *path, struct error *error);

/* Fills in `download` before it calls `open`. Neither the log nor the error shows the path. Stops on Ctrl-C. */
status open_from_hub(const struct whereabouts *whereabouts, struct download *download, remote_opener *open,
                     void *context, struct error *error);
