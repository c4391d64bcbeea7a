/* Reads flags' values, as people type them, into their fields. */
#pragma once

#include "tools/options.h"

/* Marks the flag as not given, in `arguments` that were zeroed. */
void value_clear(const struct flag *flag, struct arguments *arguments);

/* Sets the field from `text`, which must outlive `arguments` and is NULL for a switch. */
status value_store(const struct flag *flag, const char *text, struct arguments *arguments, struct error *error);

/* Whether the flag has the same value in both. Lists never clash, and count as equal. */
bool value_equal(const struct flag *flag, const struct arguments *first, const struct arguments *second);
