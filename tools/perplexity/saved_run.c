#include "tools/perplexity/saved_run.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

#include "io/little_endian.h"
#include "io/units.h"
#include "tools/progress.h"

static const char MAGIC[8] = "logits";
enum { VERSION = 1 };

/* Offsets in the header, and in the head of a digest. */
enum {
    AT_VERSION = 8,
    AT_VOCABULARY = 16,
    AT_CHUNK_LENGTH = 20,
    AT_CHUNK_COUNT = 24,
    AT_TEXT_HASH = 32,
    AT_FILE_BYTES = 40,
    AT_BODY_CHECKSUM = 48,
    AT_HEADER_CHECKSUM = 56,
    HEADER_BYTES = 64,
};
enum { AT_TOP = 0, AT_COUNT = 4, AT_LOG_PROBABILITY = 8, AT_REST = 16, HEAD_BYTES = 24 };
enum { TOKEN_BYTES = 4, STEPS_BYTES = 2, GAP_BYTE_LIMIT = 5 };

#define SAVE_AGAIN "Copy it again, or make it again with --save."

/* ---- Writing ---- */

static status check_written(const struct run_writer *writer, struct error *error)
{
    if (writer->failure)
        return FAIL(error, "Cannot write %s: %s. Give --save a file in a folder that is writable and has room.",
                    writer->path, strerror(writer->failure));
    return OK;
}

static void flush_pending(struct run_writer *writer)
{
    XXH3_64bits_update(writer->checksum, writer->pending, writer->pending_bytes);
    if (fwrite(writer->pending, 1, writer->pending_bytes, writer->draft.file) != writer->pending_bytes &&
        !writer->failure)
        writer->failure = errno;
    writer->file_bytes += writer->pending_bytes;
    writer->pending_bytes = 0;
}

/* The place for the body's next few bytes. */
static uint8_t *append(struct run_writer *writer, size_t size)
{
    if (writer->pending_bytes + size > sizeof writer->pending)
        flush_pending(writer);
    writer->pending_bytes += size;
    return writer->pending + writer->pending_bytes - size;
}

/* A slip of the shell's completion must cost neither a model nor a text. */
static status check_replaceable(const char *path, struct error *error)
{
    struct stat facts;
    if (stat(path, &facts) != 0 || (S_ISREG(facts.st_mode) && facts.st_size == 0))
        return OK;
    char start[sizeof MAGIC];
    FILE *file = S_ISREG(facts.st_mode) ? fopen(path, "re") : NULL;
    bool is_run = file && fread(start, sizeof start, 1, file) == 1 && memcmp(start, MAGIC, sizeof MAGIC) == 0;
    if (file)
        fclose(file);
    return is_run ? OK : MISUSE(error, "--save would overwrite %s, which is not a saved run. Name another file.", path);
}

status run_writer_open(struct run_writer *writer, const char *path, const struct chunks *chunks, struct error *error)
{
    *writer = (struct run_writer){.path = path, .chunks = chunks, .file_bytes = HEADER_BYTES};
    TRY(check_replaceable(path, error));
    writer->checksum = XXH3_createState();
    if (!writer->checksum)
        return FAIL_NO_MEMORY(error);
    XXH3_64bits_reset(writer->checksum);
    writer->failure = draft_begin(&writer->draft, path);
    if (!writer->failure && fseeko(writer->draft.file, HEADER_BYTES, SEEK_SET) != 0)
        writer->failure = errno;
    for (size_t i = 0; !writer->failure && i < (size_t)chunks->count * chunks->length; i++)
        little_store(append(writer, TOKEN_BYTES), TOKEN_BYTES, (uint32_t)chunks->tokens[i]);
    return check_written(writer, error);
}

status run_writer_add(struct run_writer *writer, const struct digest *digest, struct error *error)
{
    uint8_t *head = append(writer, HEAD_BYTES);
    little_store(head + AT_TOP, 4, digest->top);
    little_store(head + AT_COUNT, 4, digest->count);
    little_store_double(head + AT_LOG_PROBABILITY, digest->log_probability);
    little_store_double(head + AT_REST, digest->rest);
    for (uint32_t i = 0, next = 0; i < digest->count; next = digest->likely[i++].token + 1) {
        uint32_t gap = digest->likely[i].token - next;
        for (; gap >= 0x80; gap >>= 7)
            *append(writer, 1) = (uint8_t)(gap | 0x80);
        *append(writer, 1) = (uint8_t)gap;
        little_store(append(writer, STEPS_BYTES), STEPS_BYTES, digest->likely[i].steps);
    }
    return check_written(writer, error);
}

status run_writer_finish(struct run_writer *writer, struct error *error)
{
    flush_pending(writer);
    TRY(check_written(writer, error));
    uint8_t header[HEADER_BYTES];
    memcpy(header, MAGIC, sizeof MAGIC);
    little_store(header + AT_VERSION, 8, VERSION);
    little_store(header + AT_VOCABULARY, 4, writer->chunks->vocabulary_size);
    little_store(header + AT_CHUNK_LENGTH, 4, writer->chunks->length);
    little_store(header + AT_CHUNK_COUNT, 8, writer->chunks->count);
    little_store(header + AT_TEXT_HASH, 8, writer->chunks->text_hash);
    little_store(header + AT_FILE_BYTES, 8, writer->file_bytes);
    little_store(header + AT_BODY_CHECKSUM, 8, XXH3_64bits_digest(writer->checksum));
    little_store(header + AT_HEADER_CHECKSUM, 8, XXH3_64bits(header, AT_HEADER_CHECKSUM));
    FILE *file = writer->draft.file;
    bool is_whole = fseeko(file, 0, SEEK_SET) == 0 && fwrite(header, sizeof header, 1, file) == 1;
    writer->failure = is_whole ? draft_finish(&writer->draft) : errno;
    return check_written(writer, error);
}

void run_writer_close(struct run_writer *writer)
{
    draft_abandon(&writer->draft);
    XXH3_freeState(writer->checksum);
    writer->checksum = NULL;
}

/* ---- Reading ---- */

static status fail_to_read(const struct run_reader *reader, struct error *error)
{
    return FAIL(error, "Cannot read %s: %s. Give --against a file that --save wrote.", reader->path, strerror(errno));
}

static status fail_as_damaged(const struct run_reader *reader, struct error *error)
{
    if (ferror(reader->file))
        return fail_to_read(reader, error);
    return FAIL(error, "The saved run %s is damaged. " SAVE_AGAIN, reader->path);
}

static status open_regular(struct run_reader *reader, uint64_t *file_bytes, struct error *error)
{
    struct stat facts;
    if (stat(reader->path, &facts) != 0)
        return fail_to_read(reader, error);
    if (!S_ISREG(facts.st_mode))
        return FAIL(error, "%s is a folder, a pipe or a device. Give --against the file that --save wrote.",
                    reader->path);
    *file_bytes = (uint64_t)facts.st_size;
    reader->file = fopen(reader->path, "re");
    return reader->file ? OK : fail_to_read(reader, error);
}

static status read_header(struct run_reader *reader, uint8_t header[HEADER_BYTES], struct error *error)
{
    uint64_t file_bytes = 0;
    TRY(open_regular(reader, &file_bytes, error));
    size_t size = fread(header, 1, HEADER_BYTES, reader->file);
    if (ferror(reader->file))
        return fail_to_read(reader, error);
    if (size < sizeof MAGIC || memcmp(header, MAGIC, sizeof MAGIC) != 0)
        return FAIL(error, "%s is not a run that sluice saved. Make one with `sluice perplexity --save`.",
                    reader->path);
    if (size < HEADER_BYTES)
        return FAIL(error, "The saved run %s is cut short, within its header. " SAVE_AGAIN, reader->path);
    uint64_t version = little_load(header + AT_VERSION, 8), whole_bytes = little_load(header + AT_FILE_BYTES, 8);
    if (version > VERSION)
        return FAIL(error,
                    "The saved run %s has format version %" PRIu64 ", and this sluice reads %d. Update sluice, or make "
                    "the file again with --save.",
                    reader->path, version, VERSION);
    if (little_load(header + AT_HEADER_CHECKSUM, 8) != XXH3_64bits(header, AT_HEADER_CHECKSUM))
        return fail_as_damaged(reader, error);
    if (file_bytes < whole_bytes)
        return FAIL(error, "The saved run %s is cut short by %s. " SAVE_AGAIN, reader->path,
                    size_text(whole_bytes - file_bytes).text);
    uint64_t chunk_count = little_load(header + AT_CHUNK_COUNT, 8);
    reader->vocabulary_size = (uint32_t)little_load(header + AT_VOCABULARY, 4);
    reader->chunk_count = (uint32_t)chunk_count;
    return chunk_count > 0 && chunk_count <= UINT32_MAX ? OK : fail_as_damaged(reader, error);
}

static status check_subject(const struct run_reader *reader, const uint8_t *header, const struct chunks *chunks,
                            struct error *error)
{
    uint32_t length = (uint32_t)little_load(header + AT_CHUNK_LENGTH, 4);
    if (reader->vocabulary_size != chunks->vocabulary_size)
        return FAIL(error,
                    "%s was saved with another tokenizer: its vocabulary has %u tokens, and this model's %u. Compare "
                    "with a run of the same model, in any quantization.",
                    reader->path, reader->vocabulary_size, chunks->vocabulary_size);
    if (little_load(header + AT_TEXT_HASH, 8) != chunks->text_hash)
        return FAIL(error, "%s was saved from another text than %s. Give -f that text, or save a run of this one.",
                    reader->path, chunks->name);
    if (length != chunks->length)
        return FAIL(error,
                    "%s was saved with chunks of %u tokens, not %u. Give --ctx %u, or save a run with this --ctx.",
                    reader->path, length, chunks->length, length);
    return OK;
}

static status check_body(const struct run_reader *reader, const uint8_t *header, struct error *error)
{
    XXH3_state_t *checksum = XXH3_createState();
    if (!checksum)
        return FAIL_NO_MEMORY(error);
    XXH3_64bits_reset(checksum);
    struct progress progress = progress_begin("Checking the saved run", PROGRESS_BYTES, 0);
    uint8_t bytes[64 * KIB];
    for (uint64_t done = HEADER_BYTES, size; (size = fread(bytes, 1, sizeof bytes, reader->file)) > 0; done += size) {
        XXH3_64bits_update(checksum, bytes, size);
        progress_update(&progress, done, little_load(header + AT_FILE_BYTES, 8));
    }
    progress_end(&progress);
    bool is_sound = XXH3_64bits_digest(checksum) == little_load(header + AT_BODY_CHECKSUM, 8);
    XXH3_freeState(checksum);
    return is_sound ? OK : fail_as_damaged(reader, error);
}

/* Leaves the file at the first digest. */
static status check_tokens(const struct run_reader *reader, const struct chunks *chunks, struct error *error)
{
    if (fseeko(reader->file, HEADER_BYTES, SEEK_SET) != 0)
        return fail_to_read(reader, error);
    for (size_t i = 0; i < (size_t)MIN(chunks->count, reader->chunk_count) * chunks->length; i++) {
        uint8_t token[TOKEN_BYTES];
        if (fread(token, sizeof token, 1, reader->file) != 1)
            return fail_as_damaged(reader, error);
        if (little_load(token, sizeof token) != (uint32_t)chunks->tokens[i])
            return FAIL(error,
                        "%s was saved with another tokenizer: the same text gives other tokens, from token %zu on. "
                        "Compare with a run of the same model, in any quantization.",
                        reader->path, i + 1);
    }
    uint64_t token_bytes = (uint64_t)reader->chunk_count * chunks->length * TOKEN_BYTES;
    return fseeko(reader->file, (off_t)(HEADER_BYTES + token_bytes), SEEK_SET) == 0 ? OK
                                                                                    : fail_as_damaged(reader, error);
}

status run_reader_open(struct run_reader *reader, const char *path, const struct chunks *chunks, struct error *error)
{
    *reader = (struct run_reader){.path = path};
    uint8_t header[HEADER_BYTES];
    TRY(read_header(reader, header, error));
    TRY(check_subject(reader, header, chunks, error));
    TRY(check_body(reader, header, error));
    return check_tokens(reader, chunks, error);
}

/* `next` is the lowest token that it can be. */
static bool read_likely(const struct run_reader *reader, uint64_t next, struct likely_token *likely)
{
    int byte = 0x80;
    for (unsigned i = 0; byte & 0x80; i++) {
        byte = getc_unlocked(reader->file);
        if (byte == EOF || i == GAP_BYTE_LIMIT)
            return false;
        next += (uint64_t)(byte & 0x7f) << 7 * i;
    }
    uint8_t steps[STEPS_BYTES];
    if (next >= reader->vocabulary_size || fread_unlocked(steps, sizeof steps, 1, reader->file) != 1)
        return false;
    *likely = (struct likely_token){(uint32_t)next, (uint16_t)little_load(steps, sizeof steps)};
    return true;
}

status run_reader_next(struct run_reader *reader, struct digest *digest, struct error *error)
{
    uint8_t head[HEAD_BYTES];
    if (fread(head, sizeof head, 1, reader->file) != 1)
        return fail_as_damaged(reader, error);
    digest->top = (uint32_t)little_load(head + AT_TOP, 4);
    digest->count = (uint32_t)little_load(head + AT_COUNT, 4);
    digest->log_probability = little_load_double(head + AT_LOG_PROBABILITY);
    digest->rest = little_load_double(head + AT_REST);
    /* No two logits lie further apart, and rounding lifts no probability to 2. */
    bool is_sound = digest->count <= reader->vocabulary_size && fabs(digest->log_probability) <= 2.0 * FLT_MAX &&
                    digest->rest >= 0 && digest->rest < 2;
    for (uint32_t i = 0; is_sound && i < digest->count; i++)
        is_sound = read_likely(reader, i ? digest->likely[i - 1].token + 1 : 0, &digest->likely[i]);
    return is_sound ? OK : fail_as_damaged(reader, error);
}

void run_reader_close(struct run_reader *reader)
{
    if (reader->file)
        fclose(reader->file);
    reader->file = NULL;
}
