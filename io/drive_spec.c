#include "io/drive_spec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "io/units.h"

/* Returns 0, or why the first `length` bytes of `text` name no folder. */
static int resolve_folder(const char *text, size_t length, char folder[PATH_MAX])
{
    const char *home = getenv("HOME");
    bool at_home = home && text[0] == '~' && (length == 1 || text[1] == '/');
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s%.*s", at_home ? home : "", (int)(length - at_home), text + at_home) >= PATH_MAX)
        return ENAMETOOLONG;
    struct stat info;
    if (!realpath(path, folder) || stat(folder, &info) != 0)
        return errno;
    return S_ISDIR(info.st_mode) ? 0 : ENOTDIR;
}

bool drive_rate_parse(const char *text, long double *bytes_per_s)
{
    char size[64];
    size_t length = strlen(text);
    if (length > 2 && strcasecmp(text + length - 2, "/s") == 0)
        length -= 2;
    return snprintf(size, sizeof size, "%.*s", (int)length, text) < (int)sizeof size && size_parse(size, bytes_per_s);
}

status drive_spec_parse(const char *text, struct drive_spec *spec, struct error *error)
{
    spec->bytes_per_s = 0;
    size_t length = strlen(text);
    int reason = resolve_folder(text, length, spec->folder);
    const char *at = strrchr(text, '@');
    if (reason && at) {
        long double rate = 0;
        bool is_rate = drive_rate_parse(at + 1, &rate);
        int reason_before = resolve_folder(text, (size_t)(at - text), spec->folder);
        if (!reason_before && (!is_rate || rate < KIB))
            return MISUSE(error, "--drive takes a rate of 1K or more after the @, such as 500M or 1.5G/s, not \"%s\".",
                          at + 1);
        if (is_rate) {
            reason = reason_before;
            length = (size_t)(at - text);
            spec->bytes_per_s = (double)rate;
        }
    }
    if (reason)
        return FAIL(error, "Cannot use \"%.*s\" as a drive: %s. %s", (int)length, text, strerror(reason),
                    reason == ENOTDIR ? "Give --drive the folder that holds the files."
                                      : "Check the path of --drive, and that the drive is mounted.");
    return OK;
}
