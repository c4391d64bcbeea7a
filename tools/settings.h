/* Sets flags, under sluice's names or llama-server's, from sources of which the earlier overrule the later. */
#pragma once

#include "tools/flag_word.h"
#include "tools/llama_flags.h"

enum source { SOURCE_NONE, SOURCE_COMMAND_LINE, SOURCE_SECTION, SOURCE_FILE, SOURCE_VARIABLE };

struct origin {
    enum source source;
    const char *value; /* as it was spelt; valid while that source is being read */
};

struct settings {
    struct arguments *arguments;
    enum source source;              /* that is being read */
    const char *folder;              /* while that is a file: values are then copied, and relative paths start here */
    struct origin first[FLAG_LIMIT]; /* for each row of the table */
};

/* `flag` and `theirs` are what `word` means to sluice and to llama-server. One of them may be NULL. */
status settings_obey(struct settings *settings, const struct flag *flag, const struct llama_flag *theirs,
                     struct flag_word word, struct error *error);

/* Containers made for llama-server pass its settings in the environment. */
status settings_take_variables(struct settings *settings, struct error *error);

/* In these two, `name` is that of a flag which the command takes. */
bool flag_was_typed(const struct arguments *arguments, const char *name);
/* Unsets the flag, with a log line, if it is from the file of --config. */
void flag_set_aside(struct arguments *arguments, const char *name, const char *reason);
