/* pull_command(), for a caller that cannot wait as long as a user would. */
#pragma once

#include "tools/arguments.h"
#include "tools/pull/hub.h"

status pull_with_patience(const struct arguments *arguments, struct patience patience, struct error *error);
