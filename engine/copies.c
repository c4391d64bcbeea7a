#include "engine/copies.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/part.h"
#include "io/units.h"

status copy_open_original(const char *path, uint64_t bytes, bool *logged, struct copy *copy, struct error *error)
{
    *copy = (struct copy){.file = {.path = strdup(path), .bytes = bytes}};
    status result = copy->file.path ? weight_file_open(&copy->file, logged, error) : FAIL_NO_MEMORY(error);
    if (result != OK)
        free((void *)copy->file.path);
    return result;
}

void copy_close(struct copy *copy)
{
    weight_files_close(&copy->file, 1);
    free((void *)copy->file.path);
    free(copy->ranges);
}

/* The first and last blocks of the ranges, and some in between. Unreadable blocks differ. */
static bool samples_agree(const struct weight_file *original, const struct weight_file *copy,
                          const struct held_range *ranges, size_t range_count, unsigned sample_count)
{
    alignas(BLOCK_BYTES) uint8_t blocks[2][BLOCK_BYTES];
    const struct held_range *range = ranges;
    uint64_t first = range->at;
    for (uint64_t sample = 0; sample < sample_count; sample++) {
        uint64_t at = first + align_down((copy->bytes - first - 1) * sample / (sample_count - 1), BLOCK_BYTES);
        while (range + 1 < ranges + range_count && at >= range[1].at)
            range++;
        ssize_t size = pread(original->fd, blocks[0], BLOCK_BYTES, (off_t)(range->start + at - range->at));
        if (size <= 0 || pread(copy->fd, blocks[1], BLOCK_BYTES, (off_t)at) < size ||
            memcmp(blocks[0], blocks[1], (size_t)size) != 0)
            return false;
    }
    return true;
}

static status check_samples(const struct weight_file *original, struct copy *copy, unsigned sample_count,
                            struct error *error)
{
    struct held_range whole = {.end = original->bytes};
    if (copy->ranges ? samples_agree(original, &copy->file, copy->ranges, copy->range_count, sample_count)
                     : samples_agree(original, &copy->file, &whole, 1, sample_count))
        return OK;
    error_set(error, "%s is not a copy of %s: their contents differ.", copy->file.path, original->path);
    copy_close(copy);
    return FAILED;
}

status copy_open_whole(const char *path, const struct weight_file *original, unsigned sample_count, bool *logged,
                       struct copy *copy, struct error *error)
{
    struct stat facts;
    uint64_t bytes = stat(path, &facts) == 0 ? (uint64_t)facts.st_size : original->bytes;
    if (bytes < original->bytes)
        return FAIL(error,
                    "%s is %s shorter than the model's own file: it is another model's, or the copy did not finish.",
                    path, size_text(original->bytes - bytes).text);
    if (bytes > original->bytes)
        return FAIL(error, "%s is %s longer than the model's own file: it is another model's.", path,
                    size_text(bytes - original->bytes).text);
    TRY(copy_open_original(path, original->bytes, logged, copy, error));
    return check_samples(original, copy, sample_count, error);
}

status copy_open_part(const char *path, const struct weight_file *original, uint64_t identity, unsigned sample_count,
                      bool *logged, struct copy *copy, struct error *error)
{
    struct part_layout layout;
    TRY(part_read_layout(path, &layout, error));
    status result = layout.identity == identity && layout.source_bytes == original->bytes
                        ? copy_open_original(path, layout.file_bytes, logged, copy, error)
                        : FAIL(error, "%s was copied from another model.", path);
    if (result != OK) {
        free(layout.ranges);
        return result;
    }
    copy->ranges = layout.ranges;
    copy->range_count = layout.range_count;
    return check_samples(original, copy, sample_count, error);
}
