#include "engine/part.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "io/little_endian.h"
#include "io/units.h"

#define MAGIC "sluicept"
enum { VERSION = 1, WORD_BYTES = 8 };
enum { VERSION_AT = 8, IDENTITY_AT = 16, SOURCE_BYTES_AT = 24, RANGE_COUNT_AT = 32, RANGES_AT = 40 };

struct file_path part_path(const char *folder, const char *source)
{
    return path_format("%s/%s.sluice-part", folder, path_name(source));
}

static size_t checksum_at(size_t range_count)
{
    return RANGES_AT + range_count * PART_RANGE_BYTES;
}

static void place_ranges(struct part_layout *layout)
{
    layout->file_bytes = layout->header_bytes = align_up(checksum_at(layout->range_count) + WORD_BYTES, BLOCK_BYTES);
    for (size_t r = 0; r < layout->range_count; r++) {
        layout->ranges[r].at = layout->file_bytes;
        layout->file_bytes += layout->ranges[r].end - layout->ranges[r].start;
    }
}

static int by_start(const void *first, const void *second)
{
    const struct held_range *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

void part_lay_out(struct part_layout *layout)
{
    struct held_range *ranges = layout->ranges;
    qsort(ranges, layout->range_count, sizeof *ranges, by_start);
    size_t kept = 0;
    for (size_t r = 0; r < layout->range_count; r++) {
        uint64_t start = align_down(ranges[r].start, BLOCK_BYTES), end = align_up(ranges[r].end, BLOCK_BYTES);
        if (kept > 0 && start <= ranges[kept - 1].end)
            ranges[kept - 1].end = MAX(ranges[kept - 1].end, end);
        else
            ranges[kept++] = (struct held_range){.start = start, .end = end};
    }
    layout->range_count = kept;
    place_ranges(layout);
}

uint8_t *part_header(const struct part_layout *layout)
{
    uint8_t *header = calloc(layout->header_bytes, 1);
    if (!header)
        return NULL;
    little_store(header, WORD_BYTES, little_load((const uint8_t *)MAGIC, WORD_BYTES));
    little_store(header + VERSION_AT, WORD_BYTES, VERSION);
    little_store(header + IDENTITY_AT, WORD_BYTES, layout->identity);
    little_store(header + SOURCE_BYTES_AT, WORD_BYTES, layout->source_bytes);
    little_store(header + RANGE_COUNT_AT, WORD_BYTES, layout->range_count);
    uint8_t *next = header + RANGES_AT;
    for (size_t r = 0; r < layout->range_count; r++, next += PART_RANGE_BYTES) {
        little_store(next, WORD_BYTES, layout->ranges[r].start);
        little_store(next + WORD_BYTES, WORD_BYTES, layout->ranges[r].end);
    }
    little_store(next, WORD_BYTES, XXH3_64bits(header, (size_t)(next - header)));
    return header;
}

bool part_has_magic(int fd)
{
    char magic[WORD_BYTES];
    return pread(fd, magic, sizeof magic, 0) == sizeof magic && memcmp(magic, MAGIC, sizeof magic) == 0;
}

static bool parse_header(const uint8_t *header, struct part_layout *layout)
{
    size_t size = checksum_at(layout->range_count);
    if (little_load(header + size, WORD_BYTES) != XXH3_64bits(header, size))
        return false;
    layout->identity = little_load(header + IDENTITY_AT, WORD_BYTES);
    layout->source_bytes = little_load(header + SOURCE_BYTES_AT, WORD_BYTES);
    for (size_t r = 0; r < layout->range_count; r++) {
        const uint8_t *entry = header + RANGES_AT + r * PART_RANGE_BYTES;
        uint64_t start = little_load(entry, WORD_BYTES), end = little_load(entry + WORD_BYTES, WORD_BYTES);
        if ((start | end) % BLOCK_BYTES != 0 || start >= end || end - BLOCK_BYTES >= layout->source_bytes ||
            (r > 0 && start < layout->ranges[r - 1].end))
            return false;
        layout->ranges[r] = (struct held_range){.start = start, .end = end};
    }
    place_ranges(layout);
    return true;
}

static status read_layout(int fd, const char *path, struct part_layout *layout, struct error *error)
{
    enum { RANGE_LIMIT = 1 << 22 }; /* so that a damaged count cannot exhaust memory */
    uint8_t start[RANGES_AT];
    struct stat facts;
    if (fstat(fd, &facts) != 0 || !part_has_magic(fd) || pread(fd, start, sizeof start, 0) != sizeof start)
        return FAIL(error, "%s is damaged, or is no partial copy.", path);
    if (little_load(start + VERSION_AT, WORD_BYTES) != VERSION)
        return FAIL(error, "%s is in a format that this version of sluice does not know.", path);
    uint64_t count = little_load(start + RANGE_COUNT_AT, WORD_BYTES), file_bytes = (uint64_t)facts.st_size;
    if (count == 0 || count > RANGE_LIMIT)
        return FAIL(error, "%s is damaged.", path);
    layout->range_count = count;
    layout->ranges = calloc(count, sizeof *layout->ranges);
    size_t size = checksum_at(count) + WORD_BYTES;
    uint8_t *header = layout->ranges ? malloc(size) : NULL;
    if (!header)
        return FAIL_NO_MEMORY(error);
    bool is_sound = pread(fd, header, size, 0) == (ssize_t)size && parse_header(header, layout);
    free(header);
    if (!is_sound || file_bytes > layout->file_bytes)
        return FAIL(error, "%s is damaged.", path);
    if (file_bytes < layout->file_bytes)
        return FAIL(error, "%s is %s short.", path, size_text(layout->file_bytes - file_bytes).text);
    return OK;
}

status part_read_layout(const char *path, struct part_layout *layout, struct error *error)
{
    *layout = (struct part_layout){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return FAIL(error, "Cannot open %s: %s.", path, strerror(errno));
    status result = read_layout(fd, path, layout, error);
    close(fd);
    if (result != OK) {
        free(layout->ranges);
        *layout = (struct part_layout){0};
    }
    return result;
}
