#include "tools/trace.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/scratch.h"

#define HEADER "# model=m layers=2 experts=8 topk=2\n"

static struct error error;
static struct routing routing;
static const struct routing shape = {.layer_count = 2, .expert_count = 8, .top_k = 2};

static status read_text(const char *text)
{
    return trace_read(scratch_file("a.trace", text, strlen(text)).text, &routing, &error);
}

/* A prompt of two tokens, then a request that decodes one. */
static void check_sample(void)
{
    static const uint32_t choices[] = {0, 1, 2, 3, 4, 5, 6, 7, 7, 0, 1, 6};
    static const struct routed_token tokens[] = {{true, true}, {true, false}, {false, true}};
    cr_assert(routing.layer_count == 2 && routing.expert_count == 8 && routing.top_k == 2);
    cr_assert_eq(routing.token_count, 3);
    cr_assert_arr_eq(routing.choices, choices, sizeof choices);
    cr_assert_arr_eq(routing.tokens, tokens, sizeof tokens);
    trace_free(&routing);
}

static status record_sample(const char *path)
{
    struct recorder *recorder;
    TRY(recorder_open(path, "two\nlines layers=9", &shape, &recorder, &error));
    recorder_new_request(recorder);
    recorder_note(recorder, 0, (uint32_t[]){0, 1, 4, 5}, 2, true);
    recorder_note(recorder, 1, (uint32_t[]){2, 3, 6, 7}, 2, true);
    recorder_new_request(recorder);
    recorder_note(recorder, 0, (uint32_t[]){3, 3}, 1, false); /* never finished */
    recorder_note(recorder, 0, (uint32_t[]){7, 0}, 1, false);
    recorder_note(recorder, 1, (uint32_t[]){1, 6}, 1, false);
    recorder_note(recorder, 0, (uint32_t[]){3, 3}, 1, false); /* nor this */
    return recorder_close(recorder, &error);
}

Test(trace, reads_the_same_however_it_was_saved)
{
    static const char *const texts[] = {
        HEADER "# request a\np 0 0 0 1\np 0 1 2 3\np 1 0 4 5\np 1 1 6 7\n# request b\nd 0 0 7 0\nd 0 1 1 6\n",
        ("\xef\xbb\xbf#model=m\tlayers=2 experts=8 topk=2\r\n\r\n# requests, by hand\r\np\t0\t0\t0\t1\r\n p 0 1  2 3 \r"
         "p 1 0 4 5\n\np 1 1 6 7\n" HEADER "# request\r\nd 0 0 7 0\r\nd 0 1 1 6"),
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        ASSERT_OK(read_text(texts[i]));
        check_sample();
    }
}

Test(trace, a_malformed_one_is_told_by_line)
{
    static const char *const cases[][2] = {
        {"", "line 1: the trace ends without a token"},
        {"d 0 0 1 2\n", "line 1: a trace is UTF-8 text that starts with"},
        {"# model=m layers=0 experts=8 topk=2\n", "line 1: the header needs layers=N"},
        {"# model=m layers=2 experts=8 topk=9\n", "topk=N, with N from 1 to 8"},
        {HEADER "# model=m layers=3 experts=8 topk=2\n", "line 2: this header gives another shape"},
        {HEADER "x 0 0 1 2\n", "line 2: this is not of the form"},
        {HEADER "d 0 0 1 8\n", "line 2: there is no expert 8"},
        {HEADER "d 0 0 1 1\n", "line 2: expert 1 is listed twice"},
        {HEADER "d 0 0 1\n", "line 2: the layer must be followed by exactly 2"},
        {HEADER "d 0 0 1 2 3\n", "exactly 2"},
        {HEADER "d 0 0 1 4294967298\n", "exactly 2"},
        {HEADER "d 0 0 1 2\r\nd 1 0 1 2\n", "line 3: token 1, layer 0 stands where token 0, layer 1 is due"},
        {HEADER "d 0 0 1 2\np 0 1 1 2\n", "line 3: token 0 is marked both"},
        {HEADER "d 0 0 1 2\n# request b\n", "line 3: token 0 stops after 1 of its 2 layers"},
        {HEADER "d 0 0 1 2", "line 2: token 0 stops after"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_eq(read_text(cases[i][0]), FAILED, "%s", cases[i][0]);
        ASSERT_SAYS(error.message, cases[i][1]);
    }
}

Test(trace, a_folder_and_utf16_are_named_for_what_they_are)
{
    static const char utf16[] = "\xff\xfe#\0 \0m\0";
    cr_assert_eq(trace_read(scratch_file("a.trace", utf16, sizeof utf16).text, &routing, &error), FAILED);
    ASSERT_SAYS(error.message, "Save the trace as UTF-8");
    cr_assert_eq(trace_read(scratch_path("%s", "").text, &routing, &error), FAILED);
    ASSERT_SAYS(error.message, "Is a directory");
}

Test(trace, a_line_ends_within_64_kib)
{
    static char line[64 * KIB + 1];
    cr_assert_eq(read_text(memset(line, '#', 64 * KIB)), FAILED);
    ASSERT_SAYS(error.message, "line 1: this line reaches the limit of 64 KiB");
}

Test(trace, a_recording_reads_back_plain_or_gzipped)
{
    static const char *const names[] = {"a.trace", "a.trace.gz"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct path path = scratch_path("%s", names[i]), renamed = scratch_path("renamed");
        ASSERT_OK(record_sample(path.text));
        cr_assert_eq(rename(path.text, renamed.text), 0);
        ASSERT_OK(trace_read(renamed.text, &routing, &error));
        check_sample();
    }
}

Test(trace, gzip_that_is_cut_anywhere_is_an_error)
{
    struct path path = scratch_path("a.gz");
    struct stat file;
    ASSERT_OK(record_sample(path.text));
    cr_assert_eq(stat(path.text, &file), 0);
    for (off_t size = file.st_size - 1; size >= 2; size--) {
        cr_assert_eq(truncate(path.text, size), 0);
        cr_assert_eq(trace_read(path.text, &routing, &error), FAILED);
        ASSERT_SAYS(error.message, "cut short");
    }
}

Test(trace, a_recording_that_cannot_be_written_says_so)
{
    cr_assert_eq(record_sample(scratch_path("no/such.trace").text), FAILED);
    ASSERT_SAYS(error.message, "Cannot write");
    cr_assert_eq(record_sample("/dev/full"), FAILED);
    ASSERT_SAYS(error.message, "No space left");
}
