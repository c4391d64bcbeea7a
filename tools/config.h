/* Takes flags from the file of --config, as docs/config.md describes it. */
#pragma once

#include "tools/settings.h"

/* Sets what is still open. Every failure is MISUSED. */
status config_take(struct settings *settings, const char *path, struct error *error);
