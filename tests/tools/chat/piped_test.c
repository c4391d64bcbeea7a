#include <criterion/criterion.h>
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/mock_chat.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"

TestSuite(piped, .init = mock_chat_start, .fini = mock_chat_stop);

static struct path input;

static void pipe_input(void)
{
    dup2(open(input.text, O_RDONLY), STDIN_FILENO);
}

#define CHAT(typed, ...)                                                                                  \
    (input = scratch_file("input", typed, sizeof(typed) - 1),                                             \
     SLUICE_WITH(pipe_input, "chat", "--port", mock_chat.port, "--state-dir", scratch_path("state").text, \
                 __VA_ARGS__))
#define NO_FLAG "--"

static void assert_sent(unsigned request, const char *expected_text)
{
    json_t *expected = json_loads(expected_text, 0, NULL), *body = mock_chat.requests[request];
    json_object_del(body, "messages");
    json_object_del(body, "stream_options");
    cr_assert(json_equal(body, expected), "%s", json_dumps(body, 0));
    json_decref(expected);
}

Test(piped, each_line_is_a_message_and_only_answers_reach_standard_output)
{
    struct outcome outcome =
        CHAT("\xef\xbb\xbfthink\r\n\r\n/etc/fstab\xff\r\n\"\"\"\n/clear\n\nb\n\"\"\"\nc\\\nd", NO_FLAG);
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    cr_assert_str_eq(outcome.out, "Answer 1.\nAnswer 2.\nAnswer 3.\nAnswer 4.\n");
    cr_assert_str_eq(mock_chat_transcript(), "user:think|assistant:Answer 1.|user:/etc/fstab\uFFFD|assistant:Answer 2.|"
                                             "user:/clear\n\nb|assistant:Answer 3.|user:c\nd");
    const json_t *thought = json_array_get(json_object_get(mock_chat.requests[1], "messages"), 1);
    cr_assert_str_eq(json_string_value(json_object_get(thought, "reasoning_content")), "Hmm.");
    cr_assert(strstr(outcome.err, "Hmm.\n") && !strchr(outcome.err, '\033') && count_of(outcome.err, "tok/s]") == 4);
    cr_assert(access(scratch_path("state/history").text, F_OK) != 0);
}

Test(piped, commands_change_the_conversation)
{
    ASSERT_SAYS(CHAT("/help\na\nb\n/retry\n", "--system", "Be brief.").err, "/retry ");
    cr_assert_str_eq(mock_chat_transcript(), "system:Be brief.|user:a|assistant:Answer 1.|user:b");
    CHAT("a\n/system Be kind.\n/clear\n /exit\n/exit\nunread\n", "--system", "Be brief.");
    cr_assert_str_eq(mock_chat_transcript(), "system:Be kind.|user: /exit");
    CHAT("/system\na\n", "--system", "Be brief.");
    cr_assert_str_eq(mock_chat_transcript(), "user:a");
    ASSERT_SAYS(CHAT("/retry\n", NO_FLAG).err, "nothing to retry");
}

Test(piped, flags_that_were_given_are_passed_on_or_reported)
{
    cr_assert_not(strstr(CHAT("a\n", NO_FLAG).err, "skipped"));
    assert_sent(0, "{\"stream\":true}");
    struct outcome outcome = CHAT("a\n/retry\n", "--temp", "0.8", "--top-p", "0", "--top-k", "3", "--seed", "7", "-n",
                                  "9", "--reasoning", "off", "--ram", "1G", "--repeat-last-n", "8");
    assert_sent(2, "{\"stream\":true,\"temperature\":0.8,\"top_p\":1.0,\"top_k\":3,\"seed\":8,\"max_tokens\":9,"
                   "\"reasoning_effort\":\"none\"}");
    cr_assert(strstr(outcome.err, "--ram is skipped") && count_of(outcome.err, "is skipped") == 2);
    CHAT("a\n", "--reasoning", "on", "--reasoning-budget", "5", "--chat-template-kwargs", "{\"x\":1}");
    assert_sent(3,
                "{\"stream\":true,\"reasoning_budget\":5,\"chat_template_kwargs\":{\"x\":1,\"enable_thinking\":true}}");
}

Test(piped, the_key_is_sent_and_no_proxy_is_used)
{
    mock_chat.key = "secret";
    char port[sizeof mock_chat.port], proxy[32];
    memcpy(port, mock_chat.port, sizeof port);
    mock_chat_go_deaf();
    snprintf(proxy, sizeof proxy, "http://127.0.0.1:%s", mock_chat.port);
    memcpy(mock_chat.port, port, sizeof port);
    cr_assert(setenv("http_proxy", proxy, 1) == 0 && unsetenv("no_proxy") == 0 && unsetenv("NO_PROXY") == 0);

    ASSERT_SAYS(CHAT("a\n", NO_FLAG).err, "--api-key");
    cr_assert_str_eq(CHAT("a\n", "--api-key", "secret").out, "Answer 1.\n");
    struct path keys = scratch_file("keys", "\xef\xbb\xbf# Keys\r\nsecret \r\nother", 25);
    cr_assert_str_eq(CHAT("a\n", "--api-key-file", keys.text).out, "Answer 2.\n");
}

Test(piped, utf16_is_refused_and_not_sent)
{
    struct outcome outcome = CHAT("\xff\xfeh\0i\0\n\0", NO_FLAG);
    cr_assert(outcome.exit_status == 1 && !mock_chat.requests[0]);
    ASSERT_SAYS(outcome.err, "Standard input is strewn with NUL bytes");
}

Test(piped, a_failed_answer_ends_the_run)
{
    struct outcome outcome = CHAT("fail\nunread\n", NO_FLAG);
    cr_assert(outcome.exit_status == 1 && strstr(outcome.err, "A read failed.") && mock_chat.request_count == 1);
    outcome = CHAT("vanish\n", NO_FLAG);
    cr_assert(outcome.exit_status == 1 && strstr(outcome.err, "ended the answer early"));
    mock_chat_go_deaf();
    outcome = CHAT("a\n", NO_FLAG);
    cr_assert(outcome.exit_status == 1 && strstr(outcome.err, "No server answers") &&
              strstr(outcome.err, "chat MODEL"));
}

Test(piped, it_attaches_only_to_a_server_of_the_same_model)
{
    struct path model = synth_model("qwen3moe", "Q4_K", "model.gguf", 1), alias = scratch_path("alias.gguf");
    cr_assert(symlink(model.text, alias.text) == 0);
    ASSERT_SAYS(CHAT("", alias.text, "--gpu", "off").err, "Loaded ");
    mock_chat.model_path = realpath(model.text, (char[PATH_MAX]){0});
    cr_assert_str_eq(CHAT("a\n", alias.text).out, "Answer 1.\n");
    struct path shard = synth_model("llama", NULL, "split.gguf", 2), other = scratch_path("split-00002-of-00002.gguf");
    ASSERT_SAYS(CHAT("", shard.text, "--gpu", "off").err, "Loaded ");
    mock_chat.model_path = other.text;
    cr_assert_str_eq(CHAT("a\n", shard.text).out, "Answer 2.\n");
}

Test(piped, a_model_loaded_here_reuses_its_prompts_within_and_between_runs)
{
    struct path model = synth_model("qwen3moe", "Q4_K", "model.gguf", 1);
    mock_chat_go_deaf();
#define GREEDY model.text, "--gpu", "off", "-t", "1", "--temp", "0", "-n", "6", "--system", "Be brief."
    struct outcome first = CHAT("Hello\nAgain\n", GREEDY), second = CHAT("Hello\nAgain\n", GREEDY);
    cr_assert_eq(first.exit_status, 0, "%s", first.err);
    cr_assert_str_eq(first.out, second.out);
    cr_assert(count_of(first.err, "answer 6 tokens") == 2 && count_of(first.err, "(0 reused)") == 1, "%s", first.err);
    cr_assert(count_of(second.err, " reused)") == 2 && !strstr(second.err, "(0 reused)"), "%s", second.err);
}
