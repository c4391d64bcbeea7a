/* The table of commands and flags, from which the parser, the help and manual/ are made. A new flag is a field of
 * `struct arguments` and a row in options.c. */
#pragma once

#include "tools/arguments.h"

struct command {
    const char *name;
    const char *operand; /* its name in the usage line; NULL if the command takes none */
    const char *summary; /* one line */
    const char *details; /* what the operand is, and whatever else no flag explains */
    const char *example; /* what follows "sluice NAME" */
    bool operand_is_optional;
    bool takes_llama_flags; /* see llama_flags.h */
};

/* How a value is spelt, and the type of its field. */
enum value_kind {
    VALUE_SWITCH,  /* bool */
    VALUE_TEXT,    /* const char *, which may be empty */
    VALUE_NAME,    /* const char *, not empty */
    VALUE_NAMES,   /* struct text_list: the flag may be repeated */
    VALUE_CHOICE,  /* const char *: one of the words of `value_name`, where N stands for any whole number */
    VALUE_INTEGER, /* int64_t */
    VALUE_REAL,    /* double */
    VALUE_SIZE,    /* uint64_t, above 0 */
    VALUE_AMOUNT,  /* struct amount */
};

/* A flag that means different things to different commands has a row for each meaning. */
struct flag {
    const char *name; /* without its dashes */
    const char *value_name;
    size_t offset; /* in struct arguments */
    enum value_kind kind;
    uint32_t commands; /* a bit for each command_id that takes it */
    const char *help;
    const char *initial;  /* the default, as it would be typed */
    const char *unset;    /* what happens when the flag is left out, if that does not say it all */
    const char *example;  /* a good value for messages, where `initial` gives none */
    const char *excludes; /* the name of a flag that cannot go with it */
    double least, most;   /* of an integer or a real */
    char letter;          /* 0 if it has no short form */
    bool required;
    bool has_commas;    /* one value of VALUE_NAMES may hold several */
    bool keeps_repeats; /* of VALUE_NAMES: a value that is given twice counts twice */
};

extern const struct command command_table[COMMAND_COUNT];
extern const struct flag flag_table[];
extern const size_t flag_count;

static inline bool command_takes(enum command_id command, const struct flag *flag)
{
    return flag->commands >> command & 1;
}

/* Whether a flag was set on the command line, in a file or by the environment, and does not just have its default. */
bool flag_was_given(const struct arguments *arguments, const char *name);

static inline const char *flag_example(const struct flag *flag)
{
    return flag->example ? flag->example : flag->initial;
}
