/* Turns the words of a command line into `struct arguments`, by the table in options.c. */
#pragma once

#include "tools/arguments.h"

enum request {
    REQUEST_COMMAND,
    REQUEST_COMMAND_HELP, /* only `arguments->command` is set */
    REQUEST_OVERVIEW,
    REQUEST_VERSION,
};

/* `words` is argv without the program's name, and ends in NULL. Every failure is MISUSED. It also reads the file of
 * --config and, for serve, llama-server's environment variables. What it skips, it logs. */
status parse_command_line(const char *const *words, enum request *request, struct arguments *arguments,
                          struct error *error);
