/* What sluice and sluice-mpi both do, around parsing the command line. */
#pragma once

#include "tools/parse.h"

void program_begin(void);

/* Runs the command, or prints the help or the version. */
status program_obey(enum request request, const struct arguments *arguments, struct error *error);

/* Prints the error if there is one, and returns the exit status. */
int program_end(status result, struct error *error);
