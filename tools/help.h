/* Writes the help, from the table in options.c. */
#pragma once

#include <stdio.h>

#include "tools/options.h"

/* What a flag does, with its default, and no full stop. */
struct flag_help {
    char text[512];
};

struct flag_help help_of_flag(const struct flag *flag);

void help_overview(FILE *out);
void help_command(FILE *out, enum command_id id);
