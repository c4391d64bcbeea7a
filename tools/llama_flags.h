/* What sluice makes of llama-server's flags and variables, so that a pasted command works. Those of its flags that
 * options.c has under the same name, with the same values and no variable, are not here. */
#pragma once

#include "tools/options.h"

enum llama_treatment { LLAMA_MAPPED, LLAMA_SKIPPED, LLAMA_REFUSED };

/* A value that sluice spells in another way. */
struct llama_swap {
    const char *theirs; /* a pattern, as in the shell */
    const char *ours;   /* NULL for the default */
    const char *reason; /* if there is one, the flag is skipped */
};

struct llama_flag {
    const char *spellings;
    enum llama_treatment treatment;
    const char *text; /* the name of sluice's flag, the reason for skipping, or a sentence with the cure */
    struct llama_swap swaps[8];
    const char *unit;   /* of a bare number */
    const char *excess; /* for a count that llama-server does not limit: the reason for skipping one beyond the range */
};

enum llama_value { LLAMA_NO_VALUE, LLAMA_VALUE, LLAMA_OPTIONAL_VALUE };

/* `name` has its dashes, and no underscores. NULL if llama-server has no such flag. */
const struct llama_flag *llama_find_flag(const char *name, enum llama_value *value);

/* NULL if it is none of llama-server's. */
const struct llama_flag *llama_find_variable(const char *name);

/* NULL if the value stays as it is. */
const struct llama_swap *llama_find_swap(const struct llama_flag *flag, const char *value);

/* Whether the text is one of llama-server's words for on, off and auto; and whether one for off. */
bool llama_is_setting(const char *text);
bool llama_is_off(const char *text);

#define LLAMA_VARIABLE_PREFIX "LLAMA_ARG_"
