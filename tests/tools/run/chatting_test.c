/* run with the chat template. */
#include <criterion/criterion.h>
#include <unistd.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"

static struct path model;

static void write_model(void)
{
    model = synth_model("llama", NULL, "folder", 1);
}

TestSuite(chatting, .init = write_model);

#define SAY(...) SLUICE("run", model.text, "--gpu", "off", "--temp", "0", "--ignore-eos", "-n", "12", __VA_ARGS__)

Test(chatting, the_prompt_is_what_the_template_makes_of_the_flags)
{
    struct short_text templated = logits_hash(SAY("--json", "-p", "Hi", "--system", "Be brief", "--reasoning", "off"));
    static const char prompt[] = "<|im_start|>system\nBe brief<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
                                 "<|im_start|>assistant\n<think>\n\n</think>\n\n";
    struct short_text by_hand = logits_hash(SAY("--json", "--raw", "-p", prompt));
    cr_assert_str_eq(templated.text, by_hand.text);
}

Test(chatting, reasoning_goes_to_standard_error_and_ends_with_its_budget)
{
    static const char thinker[] = "{{ messages[0].content.split('</think>')[-1] }}<think>";
    struct path template = scratch_file("thinker.jinja", thinker, strlen(thinker));
    struct outcome outcome = SAY("-p", "Hi", "--chat-template-file", template.text);
    cr_assert_str_empty(outcome.out);
    cr_assert_gt(count_of(outcome.err, "\n"), 1, "%s", outcome.err);

    outcome = SAY("-p", "Hi", "--chat-template-file", template.text, "--reasoning-budget", "3", "--json");
    ASSERT_SAYS(outcome.out, "\"reasoning\": \"");
    cr_assert(!strstr(outcome.out, "\"reasoning\": \"\"") && !strstr(outcome.out, "\"text\": \"\""), "%s", outcome.out);
}

Test(chatting, a_model_without_a_template_continues_the_text)
{
    cr_assert(unlink(scratch_path("folder/chat_template.jinja").text) == 0);
    struct outcome outcome = SAY("--json", "-p", "123");
    cr_assert_eq(json_field(outcome, "prompt_tokens"), 3);
    cr_assert_eq(count_of(outcome.err, "no chat template"), 1);
}

Test(chatting, what_cannot_be_honoured_is_refused)
{
    struct outcome outcome = SAY("--raw", "-p", "Hi", "--system", "Be brief");
    cr_assert_eq(outcome.exit_status, 2);
    ASSERT_SAYS(outcome.err, "--system needs the chat template");
    cr_assert_eq(SAY("-p", "").exit_status, 2);
}

Test(chatting, a_stray_byte_is_mended_and_a_binary_file_refused)
{
    struct outcome outcome = SAY("-p", "caf\xe9");
    cr_assert_eq(outcome.exit_status, 0);
    ASSERT_SAYS(outcome.err, "U+FFFD");
    static char binary[64 * KIB];
    outcome = SAY("-f", scratch_file("binary", memset(binary, 0xff, sizeof binary), sizeof binary).text);
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "Save it as UTF-8");
}

Test(chatting, the_library_example_says_what_run_does)
{
    struct outcome example = run_program((const char *[]){build_path("examples/ask").text, model.text,
                                                          "[{\"role\": \"user\", \"content\": \"Hi\"}]", NULL},
                                         NULL);
    struct outcome run =
        SLUICE("run", model.text, "--gpu", "off", "-p", "Hi", "-n", "64", "--temp", "0", "--reasoning", "off");
    cr_assert_eq(example.exit_status, 0, "%s", example.err);
    cr_assert_str_not_empty(run.out);
    cr_assert_str_eq(example.out, run.out);
}
