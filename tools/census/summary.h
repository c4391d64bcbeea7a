/* What `sluice census` prints. */
#pragma once

#include "tools/census/exchange.h"

/* `path` is where the census is stored. For a dense model it is NULL, and the tally has a shape alone. */
status print_census(const struct census_subject *subject, const char *path, const struct tally *tally, bool as_json,
                    struct error *error);
