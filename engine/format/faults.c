#include "engine/format/faults.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/format/paths.h"
#include "io/units.h"

/* The list stops this far from the end of a message, so that the cure is never cut off. */
enum { CURE_BYTES = 2 * KIB };

void fault_set(struct fault *fault, enum cure cure, const char *format, ...)
{
    fault->cure = cure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->text, sizeof fault->text, format, arguments);
    va_end(arguments);
    for (char *at = fault->text; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
}

void faults_add(struct faults *faults, const char *path, const struct fault *fault)
{
    faults->count++;
    faults->count_by_cure[fault->cure]++;
    if (strlen(faults->lines.message) + strlen(fault->text) + CURE_BYTES > sizeof faults->lines.message)
        faults->unlisted_count++;
    else
        error_append(&faults->lines, "\n  %s %s", path_name(path), fault->text);
}

status faults_report(const struct faults *faults, const char *folder, const char *file, struct error *error)
{
    (void)file;
    if (faults->count == 0)
        return OK;
    return FAIL(error, "The model in %s cannot be loaded:%s", folder, faults->lines.message);
}

status fault_report(const struct fault *fault, const char *path, struct error *error)
{
    struct faults faults = {0};
    faults_add(&faults, path, fault);
    return faults_report(&faults, path_parent(path).text, NULL, error);
}
