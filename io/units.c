#include "io/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/base.h"
#include "io/plain_locale.h"

struct short_text count_text(uint64_t count, const char *noun)
{
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
    return result;
}

struct short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < KIB)
        return count_text(bytes, "byte");
    struct short_text result;
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1023.95; unit++)
        value /= 1024;
    snprintf(result.text, sizeof result.text, "%.1f %s", value, units[unit]);
    return result;
}

static uint64_t flag_step(uint64_t bytes)
{
    return bytes >= 4 * GIB ? GIB / 2 : MIB;
}

static struct short_text size_flag(uint64_t bytes)
{
    struct short_text result;
    if (bytes >= 4 * GIB)
        snprintf(result.text, sizeof result.text, "%" PRIu64 "%sG", bytes / GIB, bytes % GIB ? ".5" : "");
    else
        snprintf(result.text, sizeof result.text, "%" PRIu64 "M", bytes / MIB);
    return result;
}

struct short_text size_flag_below(uint64_t bytes)
{
    return size_flag(align_down(bytes, flag_step(bytes)));
}

struct short_text size_flag_above(uint64_t bytes)
{
    return size_flag(align_up(bytes, flag_step(bytes)));
}

struct short_text duration_text(double seconds)
{
    struct short_text result;
    unsigned whole = seconds > 0 ? (unsigned)MIN(seconds + 0.5, 1e9) : 0;
    if (whole < 60)
        snprintf(result.text, sizeof result.text, "%u s", whole);
    else if (whole < 3600)
        snprintf(result.text, sizeof result.text, "%u min %02u s", whole / 60, whole % 60);
    else
        snprintf(result.text, sizeof result.text, "%u h %02u min", whole / 3600, whole / 60 % 60);
    return result;
}

/* Reads digits with an optional point, and returns what follows them and any spaces; NULL if there are none. */
static const char *read_decimal(const char *text, long double *number)
{
    size_t length = strspn(text, "0123456789.");
    char *end;
    *number = strtold_l(text, &end, plain_locale());
    return length > 0 && end == text + length ? end + strspn(end, " ") : NULL;
}

/* 0 if `unit` is none. */
static uint64_t unit_bytes(const char *unit)
{
    static const char *const spellings[][3] = {
        {"b", "byte", "bytes"}, {"k", "kb", "kib"}, {"m", "mb", "mib"}, {"g", "gb", "gib"}, {"t", "tb", "tib"}};
    for (size_t power = 0; power < COUNT_OF(spellings); power++)
        for (size_t form = 0; form < COUNT_OF(spellings[0]); form++)
            if (strcasecmp(unit, spellings[power][form]) == 0)
                return UINT64_C(1) << (10 * power);
    return *unit ? 0 : GIB;
}

bool size_parse(const char *text, long double *bytes)
{
    const char *unit = read_decimal(text, bytes);
    if (!unit || !unit_bytes(unit))
        return false;
    *bytes *= unit_bytes(unit);
    return true;
}

bool percent_parse(const char *text, long double *percent)
{
    const char *unit = read_decimal(text, percent);
    return unit && strcmp(unit, "%") == 0;
}
