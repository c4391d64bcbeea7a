#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/census.h"
#include "engine/census_file.h"
#include "io/clock.h"
#include "io/text_file.h"
#include "tests/support/scratch.h"
#include "tests/support/stored.h"

#define FILE_NAME "state/census/0123456789abcdef"

#define AWAIT(condition)                                             \
    for (uint64_t start_ns = clock_ns(); !(condition); usleep(1000)) \
    cr_assert(seconds_since(start_ns) < 60, "Never: %s", #condition)

static struct error error;
static struct path folder;
static struct census_setup setup;
static struct census_file file;
static struct tally tally;

static void prepare(void)
{
    folder = scratch_path("state");
    setup = (struct census_setup){
        .state_folder = folder.text, .identity = 0x0123456789abcdef, .layer_count = 2, .expert_count = 4, .top_k = 2};
    file = (struct census_file){folder.text, setup.identity, {2, 4, 2}};
    cr_assert(tally_create(&tally, file.shape));
    listen_to_log();
}

static void clean_up(void)
{
    tally_free(&tally);
}

TestSuite(census, .init = prepare, .fini = clean_up);

static struct census *opened(void)
{
    struct census *census;
    ASSERT_OK(census_open(&setup, &census, &error));
    return census;
}

/* Each token chooses `expert` and expert 3. */
static void decode(struct census *census, uint32_t expert, uint32_t token_count)
{
    for (uint32_t i = 0; i < token_count * setup.layer_count; i++)
        census_count(census, i % setup.layer_count, (uint32_t[]){expert, 3}, 1);
}

static uint64_t stored_tokens(void)
{
    ASSERT_OK(census_file_read(&file, &tally, &error));
    return tally_tokens(&tally);
}

static bool opens_empty(void)
{
    struct census *census = opened();
    bool is_empty = !census_frequencies(census);
    census_close(census);
    return is_empty;
}

/* Returns its size. */
static size_t install_fixture(void)
{
    char *bytes;
    size_t size;
    struct path fixture = source_path("tests/stored/fixtures/version-1.census");
    ASSERT_OK(file_read_all(fixture.text, KIB, &bytes, &size, &error));
    scratch_file(FILE_NAME, bytes, size);
    free(bytes);
    return size;
}

Test(census, format_version_1_opens_whole_and_is_added_to)
{
    install_fixture();
    struct census *census = opened();
    const float expected[] = {1, 0.5f, 0.375f, 0.125f, 0, 0.25f, 0.75f, 1}, *found = census_frequencies(census);
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        cr_assert(found && found[i] == expected[i]);
    decode(census, 0, 8);
    census_close(census);
    cr_assert(stored_tokens() == 108 && logged("") == 0);
    cr_assert_float_eq(tally_frequency(&tally, 1, 0), 0.5, 1e-3);
}

Test(census, nothing_is_written_without_tokens_or_by_a_benchmark_or_a_dense_model)
{
    cr_assert(opens_empty());
    for (int dense = 0; dense < 2; dense++) {
        setup.read_only = !dense;
        setup.expert_count = dense ? 0 : 4;
        struct census *census = opened();
        decode(census, 0, 5);
        census_close(census);
    }
    cr_assert(access(folder.text, F_OK) != 0);
}

Test(census, is_saved_while_running_and_nothing_is_counted_twice)
{
    setup.save_period_ms = 1;
    struct census *census = opened();
    decode(census, 0, 10);
    AWAIT(stored_tokens() == 10);
    decode(census, 1, 30);
    census_close(census);
    cr_assert(stored_tokens() == 40);
    cr_assert_float_eq(tally_frequency(&tally, 1, 1), 0.75, 1e-3);
}

static bool decode_slowly(uint32_t expert)
{
    struct census *census;
    if (census_open(&setup, &census, &error) != OK)
        return false;
    for (int burst = 0; burst < 50; burst++, usleep(1000))
        decode(census, expert, 10);
    census_close(census);
    return true;
}

Test(census, two_processes_merge)
{
    setup.save_period_ms = 2;
    pid_t first = start_process(decode_slowly, 0), second = start_process(decode_slowly, 1);
    await_process(first);
    await_process(second);
    cr_assert(stored_tokens() == 1000);
    cr_assert_float_eq(tally_frequency(&tally, 0, 0), 0.5, 0.01);
    cr_assert_float_eq(tally_frequency(&tally, 0, 3), 1, 1e-9);
}

Test(census, running_process_does_not_undo_a_reset)
{
    install_fixture();
    struct census *census = opened();
    ASSERT_OK(census_file_remove(&file, &error));
    decode(census, 0, 3);
    census_close(census);
    cr_assert(stored_tokens() == 3);
}

Test(census, failed_save_is_logged_once_and_made_up_for)
{
    obey_permissions();
    cr_assert(mkdir(folder.text, 0500) == 0);
    setup.save_period_ms = 1;
    struct census *census = opened();
    decode(census, 0, 7);
    AWAIT(logged("not saved") > 0);
    usleep(30000);
    cr_assert(chmod(folder.text, 0700) == 0);
    AWAIT(stored_tokens() == 7);
    census_close(census);
    cr_assert(stored_tokens() == 7 && logged("") == 1);
}

Test(census, every_truncation_starts_empty_with_one_line)
{
    for (size_t kept = 0; kept < install_fixture(); kept++) {
        cr_assert(truncate(scratch_path(FILE_NAME).text, (off_t)kept) == 0);
        cr_assert(opens_empty() && logged("") == kept + 1);
    }
}

Test(census, another_shape_is_dropped)
{
    const uint32_t shapes[][3] = {{3, 4, 2}, {2, 5, 2}, {2, 4, 1}, {4, 1, 2} /* which takes as many bytes */};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        install_fixture();
        setup.layer_count = shapes[i][0];
        setup.expert_count = shapes[i][1];
        setup.top_k = shapes[i][2];
        cr_assert(opens_empty() && logged("dropped: it counts a model of another shape") == i + 1);
    }
}

static void copy_unchecked(struct tally *stored, const struct tally *other)
{
    stored->layers[1].tokens = other->layers[1].tokens;
    stored->layers[1].weight = other->layers[1].weight;
    stored->layers[1].uses[3] = other->layers[1].uses[3];
}

Test(census, impossible_numbers_are_dropped)
{
    const double wrongs[] = {NAN, INFINITY, -1, 1e300};
    double *places[] = {&tally.layers[1].tokens, &tally.layers[1].weight, &tally.layers[1].uses[3]};
    for (size_t i = 0; i < COUNT_OF(wrongs) * COUNT_OF(places); i++) {
        install_fixture();
        cr_assert(stored_tokens() == 100);
        *places[i % COUNT_OF(places)] = wrongs[i / COUNT_OF(places)];
        ASSERT_OK(census_file_update(&file, copy_unchecked, &tally, &error));
        cr_assert(opens_empty() && logged("dropped: it holds a count") == i + 1);
    }
}
