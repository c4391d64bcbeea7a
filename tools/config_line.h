/* The syntax of a line in the file of --config. Lines are taken apart in place, and no message quotes one. */
#pragma once

#include "io/error.h"

struct config_line {
    enum { CONFIG_BLANK, CONFIG_SECTION, CONFIG_FLAG } kind;
    const char *name; /* of the section, or of the flag with any dashes */
    char *rest;       /* what follows the name and its separator; NULL if there is nothing but a name */
};

/* Ends the line at `*text`, and moves on to the next or to NULL. */
struct config_line config_line_next(char **text);

/* Call it once for a line that has a rest. In prose, only a # after closing quotes starts a comment. */
status config_line_value(struct config_line line, bool is_prose, const char **value, struct error *error);
