/* Writes the help, from the table in options.c. */
#pragma once

#include <stdio.h>

#include "tools/arguments.h"

void help_overview(FILE *out);
void help_command(FILE *out, enum command_id id);
