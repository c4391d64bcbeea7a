#include "engine/format/series.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/format/safetensors.h"

enum { DIGIT_COUNT = 5 };

static const char *const stems[SERIES_COUNT] = {"out-", "out-idx-", "out-mtp-"};

enum series series_of(const char *path, uint32_t *number)
{
    const char *name = path_name(path);
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        if (!has_prefix(name, stems[series]))
            continue;
        const char *digits = name + strlen(stems[series]);
        if (strspn(digits, "0123456789") == DIGIT_COUNT && strcmp(digits + DIGIT_COUNT, SAFETENSORS_EXTENSION) == 0) {
            *number = (uint32_t)strtoul(digits, NULL, 10);
            return series;
        }
    }
    return SERIES_COUNT;
}

struct file_path series_name(enum series series, uint32_t number)
{
    return path_format("%s%0*u" SAFETENSORS_EXTENSION, stems[series], DIGIT_COUNT, number);
}

bool series_file_is_idle(const char *path, bool wants_drafts)
{
    uint32_t number;
    struct stat facts;
    enum series series = series_of(path, &number);
    return (series == SERIES_DRAFT) != wants_drafts ||
           (series != SERIES_COUNT && stat(path, &facts) == 0 && facts.st_size == 0);
}

bool series_is_in_folder(enum series series, const char *folder)
{
    struct listing listing = listing_read(folder);
    bool is_there = false;
    for (size_t i = 0; i < listing.count; i++)
        is_there |= series_of(listing.entries[i]->d_name, &(uint32_t){0}) == series;
    listing_release(&listing);
    return is_there;
}
