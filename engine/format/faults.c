#include "engine/format/faults.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "engine/format/origin.h"
#include "io/units.h"

/* The list stops this far from the end of a message, so that the cure is never cut off. */
enum { CURE_BYTES = 3 * KIB };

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
    if (faults->listen)
        faults->listen(faults->listener, path, fault);
    faults->count++;
    faults->needs_fetch = faults->needs_fetch || fault->cure != CURE_STATED;
    faults->has_unreadable = faults->has_unreadable || access(path, R_OK) != 0;
    if (strlen(faults->lines.message) + strlen(fault->text) + CURE_BYTES > sizeof faults->lines.message) {
        faults->unlisted_count++;
        return;
    }
    error_append(&faults->lines, "\n  %s %s", path_name(path), fault->text);
    uint64_t published_bytes = access(path, F_OK) == 0 ? 0 : origin_published_bytes(path);
    if (published_bytes > 0)
        error_append(&faults->lines, " It should have %" PRIu64 " bytes.", published_bytes);
    if (fault->cure == CURE_REPLACE)
        error_append(&faults->lines, " Delete it.");
}

status faults_report(const struct faults *faults, const char *folder, const char *file, struct error *error)
{
    if (faults->count == 0)
        return OK;
    error_set(error, "The model in %s cannot be loaded:%s", folder, faults->lines.message);
    if (faults->unlisted_count > 0)
        error_append(error, "\n  %zu more of its files cannot be used either.", faults->unlisted_count);
    if (faults->absent_bytes > 0)
        error_append(error, "\nBy the index, the shards whose headers could not be read should hold %s together.",
                     size_text(faults->absent_bytes).text);
    if (faults->needs_fetch)
        origin_append_cure(folder, file, error);
    return FAILED;
}

status fault_report(const struct fault *fault, const char *path, struct error *error)
{
    struct faults faults = {0};
    struct file_path whole = path_absolute(path);
    faults_add(&faults, whole.text, fault);
    return faults_report(&faults, path_parent(whole.text).text, NULL, error);
}
