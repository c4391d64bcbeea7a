/* Reads flags' values, as people type them, into their fields. */
#pragma once

#include "tools/options.h"

/* What a value or an operand stands for on disk. A model may be a repository's name instead. */
enum path_kind { PATH_NONE, PATH_FILE, PATH_FOLDER, PATH_MODEL };

/* By the name that the usage gives it, such as FILE or DIR[@RATE], which may be NULL. */
enum path_kind value_path_kind(const char *value_name);

/* Gives the flag's field the value that means: not given. */
void value_clear(const struct flag *flag, struct arguments *arguments);

/* Sets the field from `text`, which must outlive `arguments` and is NULL for a bare switch. */
status value_store(const struct flag *flag, const char *text, struct arguments *arguments, struct error *error);

/* Copies `text` into `arguments`, to last as long as they do. */
status value_keep(const struct flag *flag, const char *text, struct arguments *arguments, const char **copy,
                  struct error *error);

/* Whether the flag has the same value in both. Lists never clash, and count as equal. */
bool value_equal(const struct flag *flag, const struct arguments *first, const struct arguments *second);
