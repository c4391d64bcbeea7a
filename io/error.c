#include "io/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void write_at(struct error *error, size_t offset, const char *format, va_list arguments)
{
    size_t room = sizeof error->message - offset;
    if ((size_t)vsnprintf(error->message + offset, room, format, arguments) >= room)
        memcpy(error->message + sizeof error->message - sizeof "...", "...", sizeof "...");
}

void error_set(struct error *error, const char *format, ...)
{
    struct error fresh;
    va_list arguments;
    va_start(arguments, format);
    write_at(&fresh, 0, format, arguments);
    va_end(arguments);
    memcpy(error->message, fresh.message, strlen(fresh.message) + 1);
}

void error_append(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_at(error, strlen(error->message), format, arguments);
    va_end(arguments);
}
