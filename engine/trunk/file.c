#include "engine/trunk/file.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "engine/trunk/layout.h"
#include "io/little_endian.h"
#include "io/whole_file.h"

#define MAGIC "sluicetr"

/* The header's words. They lie within one sector, so a crash leaves the old ones or the new. */
enum word {
    AT_MAGIC,
    AT_VERSION,
    AT_IDENTITY,
    AT_STAMP,
    AT_LAYOUT,
    AT_SIZE,
    AT_DONE,
    AT_CHECKSUM,
    AT_SEAL,
    WORD_COUNT
};
enum { WORD_BYTES = 8, HEADER_BYTES = WORD_COUNT * WORD_BYTES };

static uint64_t word_of(const uint8_t *bytes, enum word word)
{
    return little_load(bytes + word * WORD_BYTES, WORD_BYTES);
}

static uint64_t seal_of(const uint8_t *bytes)
{
    return XXH3_64bits(bytes, AT_SEAL * WORD_BYTES);
}

static const char *flaw_of(const uint8_t *bytes, uint64_t file_bytes, const struct trunk_header *header)
{
    if (word_of(bytes, AT_IDENTITY) != header->identity)
        return "it is of another model";
    if (word_of(bytes, AT_STAMP) != header->files_stamp)
        return "the model's files have changed since it was made";
    if (word_of(bytes, AT_VERSION) != TRUNK_VERSION || word_of(bytes, AT_LAYOUT) != header->layout_hash)
        return "it holds other matrices";
    if (word_of(bytes, AT_DONE) > header->file_bytes)
        return "its header is damaged";
    return file_bytes == header->file_bytes  ? NULL
           : file_bytes < header->file_bytes ? "it is cut short"
                                             : "it is too long";
}

status trunk_header_read(int fd, const char *path, struct trunk_header *header, const char **flaw, struct error *error)
{
    uint8_t bytes[HEADER_BYTES] = {0};
    struct stat facts;
    if (fstat(fd, &facts) != 0 || pread(fd, bytes, sizeof bytes, 0) < 0)
        return FAIL(error, "Cannot read %s: %s. Delete it, or name another --trunk-dir.", path, strerror(errno));
    bool is_sealed = memcmp(bytes, MAGIC, WORD_BYTES) == 0 && word_of(bytes, AT_SEAL) == seal_of(bytes);
    if (is_sealed && word_of(bytes, AT_VERSION) > TRUNK_VERSION)
        return FAIL(error,
                    "%s has format version %" PRIu64 " and this sluice reads version %d, so it is left alone. Upgrade "
                    "sluice, or name another --trunk-dir.",
                    path, word_of(bytes, AT_VERSION), TRUNK_VERSION);
    *flaw = is_sealed ? flaw_of(bytes, (uint64_t)facts.st_size, header) : "its header is damaged";
    if (!*flaw) {
        header->done_bytes = word_of(bytes, AT_DONE);
        header->checksum = word_of(bytes, AT_CHECKSUM);
    }
    return OK;
}

int trunk_header_write(int fd, const struct trunk_header *header)
{
    const uint64_t words[AT_SEAL] = {
        [AT_MAGIC] = word_of((const uint8_t *)MAGIC, AT_MAGIC),
        [AT_VERSION] = TRUNK_VERSION,
        [AT_IDENTITY] = header->identity,
        [AT_STAMP] = header->files_stamp,
        [AT_LAYOUT] = header->layout_hash,
        [AT_SIZE] = header->file_bytes,
        [AT_DONE] = header->done_bytes,
        [AT_CHECKSUM] = header->checksum,
    };
    uint8_t bytes[HEADER_BYTES];
    for (enum word word = 0; word < WORD_COUNT; word++)
        little_store(bytes + word * WORD_BYTES, WORD_BYTES, word == AT_SEAL ? seal_of(bytes) : words[word]);
    return file_write_at(fd, bytes, sizeof bytes, 0);
}

uint64_t trunk_checksum(const uint8_t *rows, uint64_t bytes, uint64_t row_bytes, uint64_t offset)
{
    uint64_t sum = 0;
    for (uint64_t at = 0; at < bytes; at += row_bytes)
        sum += XXH3_64bits(rows + at, row_bytes) * (scramble(offset + at) | 1);
    return sum;
}
