#include "tools/progress.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/scratch.h"

static int capture[2], original;

static void capture_stderr(void)
{
    original = dup(STDERR_FILENO);
    cr_assert(pipe2(capture, O_NONBLOCK) == 0 && dup2(capture[1], STDERR_FILENO) >= 0);
}

static void restore_stderr(void)
{
    dup2(original, STDERR_FILENO);
}

TestSuite(progress, .init = capture_stderr, .fini = restore_stderr);

/* What was shown since the last call. */
static const char *shown(void)
{
    static char text[1024];
    ssize_t size = read(capture[0], text, sizeof text - 1);
    text[MAX(size, 0)] = '\0';
    return text;
}

static void let_pass(struct progress *progress, uint64_t seconds)
{
    progress->start_ns -= seconds * 1000000000;
    if (progress->shown_ns)
        progress->shown_ns -= seconds * 1000000000;
}

Test(progress, quick_work_shows_nothing)
{
    struct progress progress = progress_begin("Loading", PROGRESS_BYTES, 0);
    progress.on_terminal = true;
    progress_update(&progress, 1, 2);
    progress_end(&progress);
    cr_assert_str_empty(shown());
}

Test(progress, rate_leaves_out_what_was_done_before)
{
    struct progress progress = progress_begin("Loading", PROGRESS_BYTES, 10 * GIB);
    let_pass(&progress, 10240);
    progress_update(&progress, 30 * GIB, 40 * GIB);
    cr_assert_str_eq(shown(), "Loading: 75%, 30.0 GiB of 40.0 GiB, 2.0 MiB/s, 1 h 25 min left\n");
}

Test(progress, log_gets_a_line_every_few_seconds)
{
    struct progress progress = progress_begin("Prompt", PROGRESS_TOKENS, 0);
    let_pass(&progress, 1000);
    progress_update(&progress, 0, 4000);
    cr_assert_str_eq(shown(), "Prompt: 0%, 0 of 4000 tokens, 0.0 tok/s\n");
    progress_update(&progress, 1, 4000);
    progress_end(&progress);
    progress_update(&progress, 2, 4000);
    cr_assert_str_empty(shown());
    let_pass(&progress, 6);
    progress_update(&progress, 2012, 4000);
    const char *line = shown();
    ASSERT_SAYS(line, "50%, 2012 of 4000 tokens, 2.0 tok/s");
}

Test(progress, terminal_line_is_redrawn_and_cleared)
{
    struct progress progress = progress_begin("Loading", PROGRESS_BYTES, 0);
    progress.on_terminal = true;
    let_pass(&progress, 2);
    progress_update(&progress, 0, 0);
    cr_assert_str_eq(shown(), "\rLoading: 100%, 0 bytes of 0 bytes, 0 bytes/s\033[K");
    progress_end(&progress);
    cr_assert_str_eq(shown(), "\r\033[K");
}
