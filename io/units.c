#include "io/units.h"

#include <inttypes.h>
#include <stdio.h>

#include "io/base.h"

struct short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct short_text result;
    if (bytes < KIB) {
        snprintf(result.text, sizeof result.text, "%" PRIu64 " byte%s", bytes, bytes == 1 ? "" : "s");
        return result;
    }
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
        snprintf(result.text, sizeof result.text, "%.10gG", (double)bytes / GIB);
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
