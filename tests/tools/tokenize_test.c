#include <criterion/criterion.h>
#include <unistd.h>

#include "tests/support/command.h"
#include "tests/support/tokenizers.h"

/* Its rule asks for BOS, which must not be printed. Ids 0 to 2 are !"# and 456 is the control token <s>. */
static struct path vocabulary_file(void)
{
    json_t *document = tokenizer_document("llama-3");
    struct path path = write_tokenizer_model(gguf_with_tokenizer(document, "llama-bpe"), FORMAT_GGUF);
    json_decref(document);
    return path;
}

static void expect_line(const struct outcome *outcome, const char *line)
{
    cr_assert(outcome->exit_status == 0, "%s", outcome->err);
    cr_expect(strcmp(outcome->out, line) == 0, "\"%s\" is not \"%s\"", outcome->out, line);
}

Test(tokenize, prints_the_ids_on_one_line_and_adds_none)
{
    struct path model = vocabulary_file();
    struct outcome outcome = SLUICE("tokenize", model.text, "-p", "#<s>!");
    expect_line(&outcome, "2 456 0\n");
    outcome = SLUICE("tokenize", model.text, "-f", scratch_file("empty.txt", "", 0).text);
    expect_line(&outcome, "\n");
}

Test(tokenize, reads_a_file_as_editors_save_it)
{
    static const struct span files[] = {{"#!", 2}, {"\xef\xbb\xbf#!", 5}, {"\xff\xfe#\0!\0", 6}};
    struct path model = vocabulary_file();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct path file = scratch_file("text.txt", files[i].bytes, files[i].size);
        struct outcome outcome = SLUICE("tokenize", model.text, "-f", file.text);
        expect_line(&outcome, "2 0\n");
    }
}

static void feed_standard_input(void)
{
    int ends[2];
    if (pipe(ends) != 0 || write(ends[1], "#!", 2) != 2 || close(ends[1]) != 0 || dup2(ends[0], STDIN_FILENO) < 0)
        _exit(99);
}

Test(tokenize, reads_standard_input)
{
    struct outcome outcome = SLUICE_WITH(feed_standard_input, "tokenize", vocabulary_file().text, "-f", "-");
    expect_line(&outcome, "2 0\n");
}

Test(tokenize, needs_one_text_that_can_be_read)
{
    struct path model = vocabulary_file();
    struct outcome outcome = SLUICE("tokenize", model.text);
    cr_expect(outcome.exit_status == 2);
    ASSERT_SAYS(outcome.err, "-f");
    outcome = SLUICE("tokenize", model.text, "-f", scratch_path("absent.txt").text);
    cr_expect(outcome.exit_status == 1 && !outcome.out[0]);
    ASSERT_SAYS(outcome.err, "absent.txt");
}
