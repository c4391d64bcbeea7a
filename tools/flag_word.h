/* Finds the row of the table that a flag names, as it was typed. */
#pragma once

#include "tools/options.h"

/* "--ram=8G", "-t4" or "--json", in parts; or a variable, which has no dashes. */
struct flag_word {
    char spelling[80]; /* up to the value, with a flag's underscores as dashes */
    int dashes;
    const char *value; /* NULL if none is attached */
};

struct flag_word split_flag(const char *text);

/* NULL if the command has no such flag. `name` has no dashes in front. */
const struct flag *find_named(enum command_id command, const char *name);
const struct flag *find_flag(enum command_id command, struct flag_word word);

/* Extends the message about a flag that the command lacks, with those that have it or the nearest spelling. */
void suggest_flag(enum command_id command, struct flag_word word, struct error *error);
