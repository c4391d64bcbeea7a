/* The log: lines for the person who runs the program. Any thread may write to it. */
#pragma once

#include "io/base.h"

/* Receives one line without its newline. Calls never overlap. */
typedef void log_sink(void *context, const char *line);

/* Sends the log to `sink`; NULL restores standard error. */
void log_redirect(log_sink *sink, void *context);

/* The line goes through log_disarm(): file names, metadata and requests may hold anything. */
void log_line(const char *format, ...) PRINTF_LIKE(1);

/* Turns the bytes of control characters, and those that are not UTF-8, into '?'. */
void log_disarm(char *text);
