#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void report_failed_assertion(const char *file, unsigned line, char *standard, const char *format, ...)
{
    char *own;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&own, format, arguments) < 0)
        own = NULL;
    va_end(arguments);
    criterion_send_assert(
        &(struct criterion_assert_stats){.file = file, .line = line, .message = own && own[1] ? own + 1 : standard});
    free(own);
    cr_asprintf_free(standard);
}
