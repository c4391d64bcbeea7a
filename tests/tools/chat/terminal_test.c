#include <criterion/criterion.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/mock_chat.h"
#include "tests/support/models.h"
#include "tests/support/terminal.h"

#define PROMPT "\033[?2004h"
#define CTRL_C "\x03"
#define CTRL_D "\x04"
#define LEFT "\033[D"
#define UP "\033[A"

static struct terminal terminal;

static void stop(void)
{
    terminal_close(&terminal);
    mock_chat_stop();
}

TestSuite(terminal, .init = mock_chat_start, .fini = stop);

static void attach(void)
{
    setenv("LC_ALL", "C", 1);
    TERMINAL_START(&terminal, "chat", "--port", mock_chat.port, "--state-dir", scratch_path("state").text);
    terminal_await(&terminal, PROMPT);
}

/* Types, and waits for the next prompt. */
static void enter(const char *keys)
{
    terminal_type(&terminal, keys);
    terminal_await(&terminal, PROMPT);
}

static void leave(void)
{
    terminal_type(&terminal, CTRL_D);
    cr_assert_eq(terminal_finish(&terminal), 0, "%s", terminal.screen);
}

Test(terminal, lines_are_edited_by_character_not_by_byte)
{
    attach();
    enter("größe 日本語x\x7f" LEFT LEFT "\x7f🙂\r");
    cr_assert_str_eq(mock_chat_transcript(), "user:größe 🙂本語");
    ASSERT_SAYS(terminal.screen, "Answer 1.\r\n");
    ASSERT_SAYS(terminal.screen, "[prompt 30 tokens (20 reused) at 50.0 tok/s; answer 2 tokens at 1.50 tok/s]");
    leave();
}

Test(terminal, a_paste_is_one_message_and_waits_for_enter)
{
    attach();
    enter("Fix: \033[200~/exit\r\n\tb \\\r\r\"\"\"\nc\033[201~!\r");
    cr_assert_str_eq(mock_chat_transcript(), "user:Fix: /exit\n\tb \\\n\n\"\"\"\nc!");
    enter("/clear\r");
    enter("one\033\rtwo\r");
    cr_assert_str_eq(mock_chat_transcript(), "user:one\ntwo");
    cr_assert_eq(mock_chat.request_count, 2);
    leave();
}

Test(terminal, history_outlives_the_run_and_is_the_owners_alone)
{
    umask(0);
    attach();
    enter("première\\\r");
    enter("ligne\r");
    enter("second\r");
    leave();
    attach();
    enter(UP UP "\r");
    cr_assert_str_eq(mock_chat_transcript(), "user:première\nligne");
    leave();
    struct stat facts;
    cr_assert(stat(scratch_path("state/history/0000000000000000").text, &facts) == 0 && (facts.st_mode & 0777) == 0600);
}

Test(terminal, ctrl_c_stops_an_answer_and_the_conversation_goes_on)
{
    attach();
    terminal_type(&terminal, "stall\r");
    terminal_await(&terminal, "Well");
    enter(CTRL_C);
    ASSERT_SAYS(terminal.screen, "; stopped]");
    terminal_type(&terminal, "queue\r");
    terminal_await(&terminal, "Reading the prompt: 10%, 3 of 30 tokens");
    enter(CTRL_C);
    enter("next\r");
    cr_assert_str_eq(mock_chat_transcript(), "user:stall|assistant:Well|user:next");
    cr_assert_eq(mock_chat.hangup_count, 2);
    leave();
}

Test(terminal, ctrl_c_at_the_prompt_clears_all_of_the_message)
{
    attach();
    enter("\"\"\"first\r");
    terminal_type(&terminal, "mistake");
    terminal_await(&terminal, "mistake");
    enter(CTRL_C);
    enter("right\r");
    cr_assert(mock_chat.request_count == 1 && strcmp(mock_chat_transcript(), "user:right") == 0);
    leave();
}

Test(terminal, reasoning_is_dim_and_no_text_drives_the_terminal)
{
    attach();
    enter("think\r");
    ASSERT_SAYS(terminal.screen, "\033[2mHmm.\033[22m\r\n\r\nAnswer 1.");
    enter("hostile\r");
    ASSERT_SAYS(terminal.screen, "a\uFFFD]0;title\uFFFDb\uFFFD2Jcd\uFFFD\té\r\n");
    leave();
}

Test(terminal, a_failure_is_shown_and_the_conversation_goes_on)
{
    attach();
    enter("one\r");
    enter("refuse\r");
    ASSERT_SAYS(terminal.screen, "The server says: Too long\uFFFD[2J.");
    enter("/nonsense\r");
    ASSERT_SAYS(terminal.screen, "There is no command /nonsense.");
    enter("two\r");
    cr_assert_str_eq(mock_chat_transcript(), "user:one|assistant:Answer 1.|user:two");
    leave();
}

Test(terminal, editing_goes_on_after_ctrl_z_and_sigterm_leaves_cleanly)
{
    attach();
    terminal_type(&terminal, "ac");
    terminal_await(&terminal, "ac");
    terminal_type(&terminal, "\x1a");
    int outcome;
    cr_assert(waitpid(terminal.process, &outcome, WUNTRACED) > 0 && WIFSTOPPED(outcome));
    kill(terminal.process, SIGCONT);
    terminal_await(&terminal, PROMPT);
    enter(LEFT "b\r");
    cr_assert_str_eq(mock_chat_transcript(), "user:abc");
    kill(terminal.process, SIGTERM);
    cr_assert_eq(terminal_finish(&terminal), 0);
}

Test(terminal, ctrl_c_stops_a_model_that_was_loaded_here)
{
    struct path model = synth_model("qwen3moe", "Q4_K", "model.gguf", 1);
    mock_chat_go_deaf();
    TERMINAL_START(&terminal, "chat", model.text, "--port", mock_chat.port, "--state-dir", scratch_path("state").text,
                   "--gpu", "off", "-t", "1", "--temp", "0", "--cache", "0", "--drive", scratch_path("@20M").text);
    terminal_await(&terminal, PROMPT);
    for (int turn = 0; turn < 2; turn++) {
        terminal_type(&terminal, "Hello\r");
        terminal_await(&terminal, "\033[?2004l");
        usleep(100000);
        terminal_type(&terminal, CTRL_C);
        terminal_await(&terminal, "; stopped]");
        terminal_await(&terminal, PROMPT);
    }
    leave();
}
