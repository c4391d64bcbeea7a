/* Every stored format. An input is a letter that names one, and then the file. After a small letter, sizes and
 * checksums are put right first, so that the readers behind them are reached. */
#include <assert.h>
#include <ctype.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/census_file.h"
#include "engine/cluster/shares.h"
#include "engine/format/locate.h"
#include "engine/format/origin.h"
#include "engine/part.h"
#include "engine/places.h"
#include "engine/prefixes/shelf.h"
#include "io/little_endian.h"
#include "io/log.h"
#include "io/profile.h"
#include "tools/census/exchange.h"
#include "tools/chat/history.h"
#include "tools/perplexity/figures.h"
#include "tools/perplexity/saved_run.h"
#include "tools/pull/part.h"

#define IDENTITY UINT64_C(0x0123456789abcdef)

static struct state_path folder;
static struct error error;

/* Zeros follow its end. */
static struct {
    uint8_t bytes[4 * BLOCK_BYTES];
    size_t size;
    bool is_mended;
} input;

/* Nothing here has to outlast a crash, and waiting for the drive would be most of the time. */
int fsync(int fd)
{
    return fd < 0;
}

int fdatasync(int fildes)
{
    return fildes < 0;
}

static uint64_t word_at(size_t offset)
{
    return little_load(input.bytes + offset, 8);
}

static void mend(size_t offset, uint64_t word)
{
    if (input.is_mended)
        little_store(input.bytes + offset, 8, word);
}

static void seal(size_t offset)
{
    mend(offset, XXH3_64bits(input.bytes, offset));
}

static struct state_path put(const char *name)
{
    struct state_path path = state_join(folder.text, name);
    state_make_folders_above(path);
    unlink(path.text);
    int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert(fd >= 0 && write(fd, input.bytes, input.size) == (ssize_t)input.size);
    close(fd);
    return path;
}

/* ---- In the common envelope ---- */

static void put_enveloped(const char *name)
{
    if (input.size >= 40) {
        mend(24, input.size - 40);
        seal(input.size - 8);
    }
    put(name);
}

static const struct census_subject subject = {"model.gguf", "mixtral", IDENTITY};
static const struct census_file census = {folder.text, IDENTITY, {2, 4, 2}};

/* What was taken in one form must come back from both, and from being added to itself. */
static void carry_census(struct tally *tally)
{
    uint64_t tokens = tally_tokens(tally);
    double frequency = tally_frequency(tally, 1, 3);
    struct state_path path = state_join(folder.text, "exported.json");
    assert(census_export(path.text, &subject, tally, &error) == OK);
    assert(census_import(path.text, &subject, tally, &(bool){0}, &error) == OK);
    assert(tally_tokens(tally) == tokens && tally_frequency(tally, 1, 3) == frequency && frequency <= 1);
    assert(census_file_update(&census, tokens % 2 ? tally_add : tally_append, tally, &error) == OK);
    assert(census_file_read(&census, tally, &error) == OK && tally_tokens(tally) >= tokens);
}

static void read_census(void)
{
    struct tally tally;
    put_enveloped("census/0123456789abcdef");
    if (tally_create(&tally, census.shape) && census_file_read(&census, &tally, &error) == OK && tally_tokens(&tally))
        carry_census(&tally);
    tally_free(&tally);
}

static void read_export(void)
{
    struct tally tally;
    unlink(census_file_path(&census).text);
    if (tally_create(&tally, census.shape) &&
        census_import(put("census.json").text, &subject, &tally, &(bool){0}, &error) == OK)
        carry_census(&tally);
    tally_free(&tally);
}

static void read_profile(void)
{
    put_enveloped("drive/0000000000000000");
    struct drive_profile profile = profile_load(folder.text, "");
    assert(profile.request_bytes > 0 && profile.depth > 0 && profile.depth <= DRIVE_DEPTH_LIMIT);
    if (profile_save(folder.text, "", &profile, &error) == OK)
        assert(profile_load(folder.text, "").bytes_per_s == profile.bytes_per_s);
}

static void read_places(void)
{
    put_enveloped("places/0123456789abcdef");
    bool is_noted = places_note(folder.text, IDENTITY, "/new", &error) == OK;
    struct places places = places_load(folder.text, IDENTITY);
    assert(!is_noted || strcmp(places.folders[0], "/new") == 0);
    free(places.text);

    put("places/0123456789abcdef");
    places = places_load(folder.text, IDENTITY);
    for (size_t p = 0; p < places.count; p++)
        assert(places.folders[p][0] == '/' && strlen(places.folders[p]) < PATH_MAX);
    free(places.text);
}

static void read_choice(void)
{
    put_enveloped("choice/0123456789abcdef");
    struct trunk_choice choice = {0};
    choice_recall(folder.text, IDENTITY, &choice, &(bool){0}, &error);
    assert(choice.grade < GRADE_COUNT && (choice.folder.text[0] == '/' || !choice.folder.text[0]));
}

static void read_shares(void)
{
    put_enveloped("shares/0123456789abcdef");
    struct shares_file file = {folder.text, IDENTITY, .rank_count = 3, .layer_count = 2, .expert_count = 4};
    uint8_t owners[2 * 4] = {0};
    shares_load(&file, owners);
    for (size_t i = 0; i < sizeof owners; i++)
        assert(owners[i] < file.rank_count);
}

static void note_entry(void *is_last, const char *text)
{
    *(bool *)is_last = strcmp(text, "last") == 0;
}

static void read_history(void)
{
    put_enveloped("history/0000000000000000");
    struct history_file history = {.folder = folder};
    history_file_add(&history, "last");
    bool is_last = false, has_failed = history.has_failed;
    history_file_open(&history, folder.text, note_entry, &is_last);
    assert(is_last != has_failed);
}

/* ---- With headers of their own ---- */

static void read_prefix(void)
{
    static struct backend host;
    static alignas(BLOCK_BYTES) uint8_t buffer[RECORD_BUFFER_BYTES], block[BLOCK_BYTES];
    struct series series = {{1, 2, 3, 4}, BLOCK_BYTES, KV_F16, CONTENT_BLOCK};
    struct shelf shelf = {.folder = state_join(folder.text, "prefixes"), .series = {series, series}};
    shelf.series[CONTENT_SNAPSHOT].content = CONTENT_SNAPSHOT;

    struct record record = {{word_at(64), word_at(72)}, .stretch.count = MIN(word_at(84) & UINT32_MAX, 64)};
    memcpy(record.stretch.tokens, input.bytes + 96, sizeof record.stretch.tokens);
    struct filed filed = {{record.parent, record_key(&record), 0}, series_root(&series).high, 0};
    input.size = input.is_mended ? RECORD_HEADER_BYTES + BLOCK_BYTES : input.size;
    mend(88, XXH3_64bits(input.bytes + RECORD_HEADER_BYTES, BLOCK_BYTES));
    seal(RECORD_HEADER_BYTES - 8);
    struct state_path path = put(folder_path("prefixes", &filed).text);

    shelf_open(&shelf);
    const int32_t tokens[] = {7, 70000, 8};
    struct shelved shelved = shelf_use(&shelf, tokens, COUNT_OF(tokens), 1);
    assert(shelved.length <= record.stretch.count && !memcmp(tokens, record.stretch.tokens, 4 * shelved.length));
    bool is_snapshot = shelf_use_snapshot(&shelf, tokens, COUNT_OF(tokens), 1).length > 0;
    if (shelf_read(&shelf, is_snapshot ? CONTENT_SNAPSHOT : CONTENT_BLOCK, record.parent, filed.node.key, block,
                   (struct passage){&FERRY_FOR(&host), buffer}))
        assert(memcmp(block, input.bytes + RECORD_HEADER_BYTES, sizeof block) == 0);
    shelf_close(&shelf);
    unlink(path.text);
}

static void read_trunk(void)
{
    struct trunk_header header = {word_at(16), word_at(24), word_at(32), .file_bytes = BLOCK_BYTES};
    input.size = input.is_mended ? header.file_bytes : input.size;
    mend(40, header.file_bytes);
    seal(64);
    const char *flaw;
    int fd = open(put("trunk").text, O_RDONLY | O_CLOEXEC);
    trunk_header_read(fd, "trunk", &header, &flaw, &error);
    assert(header.done_bytes <= header.file_bytes);
    close(fd);
}

static void read_part(void)
{
    uint64_t count = MIN(word_at(32), 100), file_bytes = BLOCK_BYTES;
    for (size_t r = 0; r < count; r++)
        file_bytes += word_at(48 + r * PART_RANGE_BYTES) - word_at(40 + r * PART_RANGE_BYTES);
    seal(40 + count * PART_RANGE_BYTES);
    struct state_path path = put("m.sluice-part");
    assert(!input.is_mended || truncate(path.text, (off_t)MIN(file_bytes, GIB)) == 0);
    struct part_layout layout;
    if (part_read_layout(path.text, &layout, &error) != OK)
        return;
    for (const struct held_range *range = layout.ranges; range < layout.ranges + layout.range_count; range++)
        assert(range->start < layout.source_bytes && range->at >= layout.header_bytes &&
               range->at < layout.file_bytes && range->end - range->start <= layout.file_bytes - range->at);
    free(layout.ranges);
}

static void read_saved_run(void)
{
    enum { VOCABULARY = 512, LENGTH = 8, DIGEST_COUNT = 3 };
    static float logits[VOCABULARY], weights[VOCABULARY], divergences[DIGEST_COUNT];
    static struct likely_token likely[VOCABULARY];
    int32_t tokens[LENGTH];
    memcpy(tokens, input.bytes + 64, sizeof tokens);
    mend(40, input.size);
    mend(48, XXH3_64bits(input.bytes + 64, left_after(input.size, 64)));
    seal(56);

    struct state_path path = put("m.logits");
    struct run_reader reader;
    struct digest digest = {.likely = likely};
    struct forecast forecast = forecast_make(logits, VOCABULARY, weights);
    struct figures figures = {.divergences = divergences};
    struct chunks chunks = {"text", word_at(32), VOCABULARY, 1, LENGTH, tokens};
    status result = run_reader_open(&reader, path.text, &chunks, &error);
    for (int i = 0; i < DIGEST_COUNT && result == OK && (result = run_reader_next(&reader, &digest, &error)) == OK; i++)
        figures_add(&figures, &forecast, 0, &digest);
    run_reader_close(&reader);
    json_t *described = figures.divergence.count > 0 ? figures_describe(&figures) : json_null();
    assert(described); /* which takes finite numbers */
    json_decref(described);
}

/* ---- Pull's notes ---- */

static void read_source(void)
{
    struct origin origin = origin_of(path_parent(put("pulled/" SOURCE_FILE_NAME).text).text);
    assert(!origin.repository.text[0] || is_repository(origin.repository.text));
}

static void read_adoption(void)
{
    struct state_path name = state_join(folder.text, "m.gguf");
    put("m.gguf.part");
    put("m.gguf.part.adopted");
    struct part part;
    if (part_open(&part, name.text, MIB, &error) == OK && part_discard(&part, &error) == OK)
        assert(part.size == 0 && lseek(part.fd, 0, SEEK_END) == 0);
    part_close(&part);
    unlink(state_join(folder.text, "m.gguf.old").text);
}

static void (*const readers[UINT8_MAX + 1])(void) = {
    ['a'] = read_adoption, ['c'] = read_census,    ['d'] = read_profile, ['e'] = read_export, ['h'] = read_history,
    ['k'] = read_shares,   ['l'] = read_saved_run, ['o'] = read_choice,  ['p'] = read_places, ['r'] = read_part,
    ['s'] = read_source,   ['t'] = read_trunk,     ['x'] = read_prefix,
};

static void ignore_line(void *context, const char *line)
{
    (void)context, (void)line;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!*folder.text) {
        folder = state_join(getenv("TMPDIR") ?: "/tmp", "stored-XXXXXX");
        assert(mkdtemp(folder.text));
        log_redirect(ignore_line, NULL);
    }
    if (size == 0 || size > sizeof input.bytes || !readers[tolower(*data)])
        return 0;
    memset(&input, 0, sizeof input);
    input.size = size - 1;
    input.is_mended = islower(*data);
    memcpy(input.bytes, data + 1, input.size);
    readers[tolower(*data)]();
    return 0;
}
