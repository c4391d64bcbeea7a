/* The fixtures are files as earlier releases wrote them. They never change, and every later release must open them. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdalign.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "engine/census_file.h"
#include "engine/cluster/shares.h"
#include "engine/copies.h"
#include "engine/format/locate.h"
#include "engine/format/origin.h"
#include "engine/part.h"
#include "engine/places.h"
#include "engine/prefixes/shelf.h"
#include "io/little_endian.h"
#include "io/profile.h"
#include "io/text_file.h"
#include "tests/support/engine.h"
#include "tests/support/mock_hub.h"
#include "tests/support/models.h"
#include "tests/support/stored.h"
#include "tools/census/exchange.h"
#include "tools/chat/history.h"
#include "tools/perplexity/saved_run.h"
#include "tools/pull/part.h"
#include "tools/synth/synth.h"

#define IDENTITY UINT64_C(0x0123456789abcdef)
#define OF_MODEL(kind) "state/" kind "/0123456789abcdef"
#define OF_NOTHING(kind) "state/" kind "/0000000000000000"

static struct error error;
static struct path state;
static uint8_t bytes[64 * KIB];
static size_t size;

static void prepare(void)
{
    state = scratch_path("state");
    listen_to_log();
}

TestSuite(formats, .init = prepare);

static struct path fixture(const char *name)
{
    return source_path(path_join("tests/stored/fixtures", name).text);
}

/* Copies it to the scratch file `to`, and leaves it in `bytes`. */
static struct path install(const char *name, const char *to)
{
    int fd = open(fixture(name).text, O_RDONLY | O_CLOEXEC);
    cr_assert(fd >= 0, "There is no %s", name);
    size = (size_t)read(fd, bytes, sizeof bytes);
    close(fd);
    return scratch_file(to, bytes, size);
}

/* Writes that file again with one word changed, and a checksum that fits. */
static void forge(const char *to, size_t at, uint64_t word, size_t checksum_at)
{
    little_store(bytes + at, 8, word);
    little_store(bytes + checksum_at, 8, XXH3_64bits(bytes, checksum_at));
    scratch_file(to, bytes, size);
}

static void forge_payload(const char *to, size_t at, uint64_t word)
{
    cr_assert_eq(logged(""), 0);
    forge(to, 32 + at, word, size - 8);
}

static void assert_census(const struct tally *tally)
{
    static const double frequencies[] = {1, 0.5, 0.375, 0.125, 0, 0.25, 0.75, 1};
    cr_assert_eq(tally_tokens(tally), 100);
    for (uint32_t i = 0; i < COUNT_OF(frequencies); i++)
        cr_assert_eq(tally_frequency(tally, i / 4, i % 4), frequencies[i]);
}

Test(formats, a_census_and_its_export_open_but_not_weight_without_tokens)
{
    struct census_file file = {state.text, IDENTITY, {2, 4, 2}};
    struct tally tally;
    bool is_foreign;
    cr_assert(tally_create(&tally, file.shape));
    ASSERT_OK(census_import(fixture("version-1.census.json").text,
                            &(struct census_subject){"model.gguf", "mixtral", IDENTITY}, &tally, &is_foreign, &error));
    cr_assert_not(is_foreign);
    assert_census(&tally);
    install("version-1.census", OF_MODEL("census"));
    ASSERT_OK(census_file_read(&file, &tally, &error));
    assert_census(&tally);

    forge_payload(OF_MODEL("census"), 12, 0);
    ASSERT_OK(census_file_read(&file, &tally, &error));
    cr_assert(tally_tokens(&tally) == 0 && logged("dropped") == 1);
    tally_free(&tally);
}

/* A path that does not exist has the identity 0 on every machine. */
Test(formats, a_drive_profile_opens_but_not_an_impossible_rate)
{
    install("version-1.drive", OF_NOTHING("drive"));
    struct drive_profile profile = profile_load(state.text, "");
    cr_assert(profile.request_bytes == MIB && profile.depth == 8);
    cr_assert(profile.ring_mode == RING_SQPOLL && profile.bytes_per_s == 7e9);

    forge_payload(OF_NOTHING("drive"), 24, UINT64_MAX);
    cr_assert(profile_load(state.text, "").bytes_per_s == 0 && logged("dropped") == 1);
}

Test(formats, places_open_but_not_a_relative_one)
{
    install("version-1.places", OF_MODEL("places"));
    struct places places = places_load(state.text, IDENTITY);
    cr_assert_eq(places.count, 2);
    cr_assert_str_eq(places.folders[0], "/media/disque dur été");
    cr_assert_str_eq(places.folders[1], "/mnt");
    free(places.text);

    forge_payload(OF_MODEL("places"), 0, little_load((const uint8_t *)"relative", 8));
    cr_assert(places_load(state.text, IDENTITY).count == 0 && logged("dropped") == 1);
}

Test(formats, a_choice_opens_but_not_a_relative_folder)
{
    struct trunk_choice choice;
    bool is_recalled;
    install("version-1.choice", OF_MODEL("choice"));
    ASSERT_OK(choice_recall(state.text, IDENTITY, &choice, &is_recalled, &error));
    cr_assert(is_recalled && choice.grade == GRADE_Q6);
    cr_assert_str_eq(choice.folder.text, "/mnt/trunks");

    forge_payload(OF_MODEL("choice"), sizeof "q6", little_load((const uint8_t *)"relative", 8));
    ASSERT_OK(choice_recall(state.text, IDENTITY, &choice, &is_recalled, &error));
    cr_assert(!is_recalled && logged("dropped") == 1);
}

Test(formats, shares_open_but_not_with_a_rank_too_many)
{
    struct shares_file file = {state.text, IDENTITY, .rank_count = 3, .layer_count = 2, .expert_count = 4};
    uint8_t owners[2 * 4];
    install("version-1.shares", OF_MODEL("shares"));
    cr_assert(shares_load(&file, owners));
    cr_assert_arr_eq(owners, ((uint8_t[]){0, 1, 2, 0, 2, 2, 1, 0}), sizeof owners);

    forge_payload(OF_MODEL("shares"), 12, 3);
    cr_assert(!shares_load(&file, owners) && logged("dropped") == 1);
}

static void add_entry(void *entries, const char *text)
{
    error_append(entries, "[%s]", text);
}

Test(formats, a_history_opens)
{
    install("version-1.history", OF_NOTHING("history"));
    struct error entries = {""};
    history_file_open(&(struct history_file){0}, state.text, add_entry, &entries);
    cr_assert_str_eq(entries.message, "[Hello][Two\nlines]");
}

Test(formats, a_block_and_a_snapshot_of_a_prefix_are_found_and_read)
{
    static const char *const names[] = {
        "9dc9069ba0b7fe94-9dc9069ba0b7fe94c044bdc51787fc09-9f5cfde170ab828f39affce0a6d07977.prefix",
        "9dc9069ba0b7fe94-6236f9645f48016bc044bdc51787fc09-e0fdfb79043f52beef1cedff0240e39b.prefix"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        install(names[i], path_join("prefixes", names[i]).text);
    static struct backend host;
    static alignas(BLOCK_BYTES) uint8_t buffer[RECORD_BUFFER_BYTES], block[BLOCK_BYTES], snapshot[BLOCK_BYTES];
    struct passage passage = {&(struct ferry){.backend = &host}, buffer};
    struct series series = {
        {.model = 1, .files = 2, .settings = 3, .arithmetic = 4}, BLOCK_BYTES, KV_F16, CONTENT_BLOCK};
    struct shelf shelf = {.folder = state_folder(scratch_path("prefixes").text), .series = {series, series}};
    shelf.series[CONTENT_SNAPSHOT].content = CONTENT_SNAPSHOT;
    shelf_open(&shelf);

    const int32_t tokens[] = {7, 70000, 8};
    struct shelved shelved = shelf_use(&shelf, tokens, COUNT_OF(tokens), 1);
    cr_assert(shelved.length == 2 && shelved.sequel.count == 1 && shelved.sequel.tokens[0] == 9);
    cr_assert(shelf_read(&shelf, CONTENT_BLOCK, shelf.tree.root, shelved.last, block, passage));
    struct snapshot_name name = shelf_use_snapshot(&shelf, tokens, COUNT_OF(tokens), 1);
    cr_assert(name.length == 2 && shelf_read(&shelf, CONTENT_SNAPSHOT, name.parent, name.key, snapshot, passage));
    for (size_t i = 0; i < BLOCK_BYTES; i++)
        cr_assert(block[i] == (uint8_t)scramble(i) && snapshot[i] == i % 251);
    shelf_close(&shelf);
}

#define TRUNK "state/trunks/8cb34b674f2d222c-q8.trunk"

/* Of the model that the fixture was made from. */
static struct logits logits_with_trunk(void)
{
    struct recipe recipe = recipe_of("llama", "tiny", "F32");
    struct shape *shape = &recipe.preset.shape;
    shape->layer_count = shape->head_count = shape->kv_head_count = 1;
    shape->width = shape->ffn_width = shape->head_size = 32;
    recipe.preset.tied = true;
    scratch_remove("m.gguf");
    struct path path = synth_recipe(&recipe, "m.gguf", 1);
    cr_assert(utimensat(AT_FDCWD, path.text, (struct timespec[]){{1700000000, 0}, {1700000000, 0}}, 0) == 0);
    sluice_model *model = loaded_model(
        path.text,
        (sluice_options){.context_tokens = 64, .thread_count = 1, .trunk = "q8", .state_folder = state.text});
    sluice_sequence *sequence = new_sequence(model);
    struct logits logits = feed_text(sequence, 1, 4);
    sluice_sequence_free(sequence);
    sluice_close(model);
    return logits;
}

Test(formats, a_trunk_computes_as_a_new_one_does_but_not_one_that_is_done_past_its_end)
{
    install("version-1.trunk", TRUNK);
    struct logits old = logits_with_trunk();
    cr_assert_eq(logged("Quantizing"), 0);

    forge(TRUNK, 48, size + 1, 64);
    scratch_file("state/trunks/trunk.sample", "of a killed process", 19);
    ASSERT_SAME_LOGITS(logits_with_trunk(), old);
    cr_assert(logged("dropped") == 1 && logged("Quantizing") == 1 && scratch_size("state/trunks/trunk.sample") < 0);
}

/* It holds the first and last of four blocks, the last of them short. */
Test(formats, a_partial_copy_opens)
{
    size = 3 * BLOCK_BYTES + 100;
    for (size_t i = 0; i < size; i++)
        bytes[i] = i % 251;
    struct copy original, part;
    bool is_told = false;
    ASSERT_OK(copy_open_original(scratch_file("source", bytes, size).text, size, &is_told, &original, &error));
    ASSERT_OK(copy_open_part(fixture("version-1.sluice-part").text, &original.file, 42, 48, &is_told, &part, &error));
    cr_assert(part.range_count == 2 && part.ranges[1].start == 3 * BLOCK_BYTES && part.ranges[1].at == 2 * BLOCK_BYTES);
    copy_close(&part);
    copy_close(&original);
}

static status read_first_digest(struct digest *digest)
{
    int32_t tokens[] = {0x41, 0x112, 0x6c, 0x75, 0x69, 0x152, 0x106, 0x12d};
    struct chunks chunks = {"text", 0xa0f8d3b0265c28ac, TINY_VOCABULARY, 1, COUNT_OF(tokens), tokens};
    struct path path = scratch_path("m.logits");
    struct run_reader reader;
    ASSERT_OK(run_reader_open(&reader, path.text, &chunks, &error));
    status result = run_reader_next(&reader, digest, &error);
    run_reader_close(&reader);
    return result;
}

/* tests/tools/perplexity holds all of it against its model. */
Test(formats, a_saved_run_opens_but_not_an_impossible_probability)
{
    struct digest digest = {.likely = (struct likely_token[TINY_VOCABULARY]){{0}}};
    for (size_t at = 136; at <= 144; at += 8) {
        install("version-1.logits", "m.logits");
        ASSERT_OK(read_first_digest(&digest));
        cr_assert(digest.top == 150 && digest.count == TINY_VOCABULARY && digest.likely[1].steps == 0x7ea2);
        cr_assert_float_eq(digest.log_probability, -7.047, 1e-3);

        little_store_double(bytes + at, 1e308);
        forge("m.logits", 48, XXH3_64bits(bytes + 64, size - 64), 56);
        cr_assert_eq(read_first_digest(&digest), FAILED);
        ASSERT_SAYS(error.message, "is damaged");
    }
}

Test(formats, the_notes_of_a_pull_open)
{
    install("version-1.sluice-source", "pulled/" SOURCE_FILE_NAME);
    cr_assert_str_eq(origin_of(scratch_path("pulled").text).repository.text, "acme/model");

    install("version-1.part.adopted", "pulled/m.gguf.part.adopted");
    scratch_file("pulled/m.gguf.part", bytes, 3000);
    struct path name = scratch_path("pulled/m.gguf");
    struct part part;
    ASSERT_OK(part_open(&part, name.text, MIB, &error));
    ASSERT_OK(part_discard(&part, &error));
    part_close(&part);
    cr_assert_eq(scratch_size("pulled/m.gguf.old"), 1000);
}
