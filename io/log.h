/* The log: lines for the person who runs the program. Any thread may write to it. */
#pragma once

#include "io/base.h"

/* Receives one line without its newline. Calls never overlap. */
typedef void log_sink(void *context, const char *line);

/* Sends the log to `sink`; NULL restores standard error. */
void log_redirect(log_sink *sink, void *context);

/* Control characters, which file names and metadata may hold, are shown as '?'. */
void log_line(const char *format, ...) PRINTF_LIKE(1);
