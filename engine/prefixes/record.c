#include "engine/prefixes/record.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "io/little_endian.h"

#define MAGIC "prefix\0"

enum { FORMAT_VERSION = 1 };

static const uint32_t encodings[KV_TYPE_COUNT] = {[KV_F16] = 1, [KV_Q8] = 2, [KV_Q4] = 3};

enum {
    AT_VERSION = 8,
    AT_PROVENANCE = 16,
    AT_CONTENT = 48,
    AT_ENCODING = 52,
    AT_PAYLOAD_BYTES = 56,
    SERIES_BYTES = 64,
    AT_PARENT = 64,
    AT_POSITION = 80,
    AT_TOKEN_COUNT = 84,
    AT_PAYLOAD_CHECKSUM = 88,
    AT_TOKENS = 96,
    AT_CHECKSUM = RECORD_HEADER_BYTES - 8,
};

static void encode_series(const struct series *series, uint8_t *header)
{
    const struct provenance *from = &series->provenance;
    const uint64_t hashes[] = {from->model, from->files, from->settings, from->arithmetic};
    memcpy(header, MAGIC, sizeof MAGIC);
    little_store(header + AT_VERSION, 8, FORMAT_VERSION);
    for (size_t i = 0; i < COUNT_OF(hashes); i++)
        little_store(header + AT_PROVENANCE + 8 * i, 8, hashes[i]);
    little_store(header + AT_CONTENT, 4, 1 + series->content);
    little_store(header + AT_ENCODING, 4, encodings[series->kv_type]);
    little_store(header + AT_PAYLOAD_BYTES, 8, series->block_bytes);
}

struct key series_root(const struct series *series)
{
    uint8_t bytes[SERIES_BYTES];
    encode_series(series, bytes);
    XXH128_hash_t hash = XXH3_128bits(bytes, sizeof bytes);
    return (struct key){hash.high64, hash.low64};
}

static void encode(const struct series *series, const struct record *record, uint64_t checksum, uint8_t *header)
{
    memset(header, 0, RECORD_HEADER_BYTES);
    encode_series(series, header);
    little_store(header + AT_PARENT, 8, record->parent.high);
    little_store(header + AT_PARENT + 8, 8, record->parent.low);
    little_store(header + AT_POSITION, 4, record->position);
    little_store(header + AT_TOKEN_COUNT, 4, record->stretch.count);
    little_store(header + AT_PAYLOAD_CHECKSUM, 8, checksum);
    for (uint32_t i = 0; i < record->stretch.count; i++)
        little_store(header + AT_TOKENS + 4 * i, 4, (uint32_t)record->stretch.tokens[i]);
    little_store(header + AT_CHECKSUM, 8, XXH3_64bits(header, AT_CHECKSUM));
}

/* Returns the damage, or NULL. */
static const char *decode(const uint8_t *header, const struct series *series, struct key key, struct record *record)
{
    uint8_t expected[SERIES_BYTES];
    encode_series(series, expected);
    if (memcmp(header, MAGIC, sizeof MAGIC) != 0)
        return "it is another kind of file";
    if (little_load(header + AT_CHECKSUM, 8) != XXH3_64bits(header, AT_CHECKSUM))
        return "its header's checksum is wrong";
    *record = (struct record){
        .parent = {little_load(header + AT_PARENT, 8), little_load(header + AT_PARENT + 8, 8)},
        .position = (uint32_t)little_load(header + AT_POSITION, 4),
        .stretch.count = (uint32_t)MIN(little_load(header + AT_TOKEN_COUNT, 4), KV_BLOCK_POSITIONS),
    };
    for (uint32_t i = 0; i < record->stretch.count; i++)
        record->stretch.tokens[i] = (int32_t)little_load(header + AT_TOKENS + 4 * i, 4);
    bool is_as_named = memcmp(header, expected, SERIES_BYTES) == 0 && key_equals(record_key(record), key);
    return is_as_named ? NULL : "it is not what its name says";
}

/* Returns whether that changed anything. */
static bool set_direct(int fd, bool direct)
{
    int before = fcntl(fd, F_GETFL), after = direct ? before | O_DIRECT : before & ~O_DIRECT;
    return after != before && fcntl(fd, F_SETFL, after) == 0;
}

/* Returns 0 or an errno, ENODATA at the file's end. Some file systems accept direct I/O, and then refuse it. */
static int transfer(int fd, uint8_t *bytes, size_t size, uint64_t offset, bool writes)
{
    for (size_t done = 0; done < size;) {
        off_t at = (off_t)(offset + done);
        ssize_t count = writes ? pwrite(fd, bytes + done, size - done, at) : pread(fd, bytes + done, size - done, at);
        int cause = count == 0 ? ENODATA : errno;
        if (count > 0)
            done += (size_t)count;
        else if (cause != EINTR && !(cause == EINVAL && set_direct(fd, false)))
            return cause;
    }
    return 0;
}

/* The payload's checksum is chained over pieces of RECORD_BUFFER_BYTES, which is so a part of the format. */
static size_t piece_bytes(const struct series *series, uint64_t done)
{
    return MIN(series->block_bytes - done, RECORD_BUFFER_BYTES);
}

int record_write(int fd, const struct series *series, const struct record *record, const uint8_t *block,
                 struct passage passage)
{
    set_direct(fd, true);
    /* In one piece, if the file system can: the result does not matter. */
    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)(RECORD_HEADER_BYTES + series->block_bytes));
    uint64_t checksum = 0;
    for (uint64_t done = 0; done < series->block_bytes; done += RECORD_BUFFER_BYTES) {
        size_t size = piece_bytes(series, done);
        if (!ferry_download(passage.ferry, passage.buffer, block + done, size))
            return ECANCELED;
        checksum = XXH3_64bits_withSeed(passage.buffer, size, checksum);
        int cause = transfer(fd, passage.buffer, size, RECORD_HEADER_BYTES + done, true);
        if (cause)
            return cause;
    }
    encode(series, record, checksum, passage.buffer);
    int cause = transfer(fd, passage.buffer, RECORD_HEADER_BYTES, 0, true);
    if (!cause && fdatasync(fd) != 0)
        cause = errno;
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return cause;
}

static struct trouble read_part(int fd, uint8_t *bytes, size_t size, uint64_t offset)
{
    int cause = transfer(fd, bytes, size, offset, false);
    return cause == ENODATA ? (struct trouble){.damage = "it is cut short"} : (struct trouble){.cause = cause};
}

static struct trouble read_header(int fd, const struct series *series, struct key key, uint8_t *header,
                                  struct record *record)
{
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    struct trouble trouble = read_part(fd, header, RECORD_HEADER_BYTES, 0);
    if (!is_trouble(trouble))
        trouble.damage = decode(header, series, key, record);
    return trouble;
}

struct trouble record_peek(int fd, const struct series *series, struct key key, struct record *record)
{
    uint8_t header[RECORD_HEADER_BYTES];
    return read_header(fd, series, key, header, record);
}

static struct trouble read_payload(int fd, const struct series *series, uint64_t expected_checksum, uint8_t *block,
                                   struct passage passage)
{
    uint64_t checksum = 0;
    for (uint64_t done = 0; done < series->block_bytes; done += RECORD_BUFFER_BYTES) {
        size_t size = piece_bytes(series, done);
        struct trouble trouble = read_part(fd, passage.buffer, size, RECORD_HEADER_BYTES + done);
        if (is_trouble(trouble))
            return trouble;
        checksum = XXH3_64bits_withSeed(passage.buffer, size, checksum);
        if (!ferry_upload(passage.ferry, block + done, passage.buffer, size))
            return (struct trouble){.cause = ECANCELED};
    }
    return (struct trouble){.damage = checksum == expected_checksum ? NULL : "its checksum is wrong"};
}

struct trouble record_read(int fd, const struct series *series, struct key key, uint8_t *block, struct passage passage)
{
    set_direct(fd, true);
    struct record record;
    struct trouble trouble = read_header(fd, series, key, passage.buffer, &record);
    if (!is_trouble(trouble))
        trouble = read_payload(fd, series, little_load(passage.buffer + AT_PAYLOAD_CHECKSUM, 8), block, passage);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return trouble;
}
