/* The user's messages: typed with line editing and a history, or piped in. */
#pragma once

#include "io/error.h"

struct input;

/* Call before any thread starts, as it sets the locale. `state_folder` is --state-dir, or NULL. */
status input_open(const char *state_folder, struct input **input, struct error *error);
void input_close(struct input *input);

/* Whether a person is typing. Ctrl-C must then be held while reading. */
bool input_is_typed(const struct input *input);

struct entry {
    char *text; /* the caller frees it; NULL at the end of the input */
    size_t size;
    bool is_one_line; /* so it may be a command */
};

/* A line, with those that a backslash joins to it, or all between two marks of three quotes. */
status input_read(struct input *input, struct entry *entry, struct error *error);
