#include "tests/support/terminal.h"

#include <criterion/criterion.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/scratch.h"

enum { PATIENCE_MS = 60000 };

void terminal_start(struct terminal *terminal, const char *const *argv)
{
    struct path program = build_path("sluice");
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    terminal->size = terminal->seen_size = 0;
    terminal->screen[0] = '\0';
    terminal->process = forkpty(&terminal->keyboard, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = 80});
    if (terminal->process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGINT, SIG_DFL);
        execv(program.text, (char *const *)argv);
        _exit(127);
    }
    cr_assert(terminal->process > 0);
}

void terminal_type(struct terminal *terminal, const char *keys)
{
    cr_assert(write(terminal->keyboard, keys, strlen(keys)) == (ssize_t)strlen(keys));
}

/* Returns false once the program has gone. */
static bool read_more(struct terminal *terminal, const char *awaited)
{
    if (poll(&(struct pollfd){terminal->keyboard, POLLIN, 0}, 1, PATIENCE_MS) != 1)
        cr_assert_fail("Waited in vain for %s after: %s", awaited, terminal->screen + terminal->seen_size);
    ssize_t size =
        read(terminal->keyboard, terminal->screen + terminal->size, sizeof terminal->screen - 1 - terminal->size);
    terminal->size += (size_t)MAX(size, 0);
    terminal->screen[terminal->size] = '\0';
    return size > 0;
}

void terminal_await(struct terminal *terminal, const char *text)
{
    const char *found;
    while (!(found = strstr(terminal->screen + terminal->seen_size, text)))
        if (!read_more(terminal, text))
            cr_assert_fail("It ended without \"%s\" after: %s", text, terminal->screen + terminal->seen_size);
    terminal->seen_size = (size_t)(found - terminal->screen) + strlen(text);
}

int terminal_finish(struct terminal *terminal)
{
    while (read_more(terminal, "the end"))
        continue;
    int outcome;
    struct termios modes;
    cr_assert(waitpid(terminal->process, &outcome, 0) == terminal->process);
    terminal->process = 0;
    cr_assert(tcgetattr(terminal->keyboard, &modes) == 0 && (modes.c_lflag & ECHO) && (modes.c_lflag & ICANON));
    close(terminal->keyboard);
    return WIFEXITED(outcome) ? WEXITSTATUS(outcome) : 128 + WTERMSIG(outcome);
}

void terminal_close(struct terminal *terminal)
{
    if (terminal->process <= 0)
        return;
    kill(terminal->process, SIGKILL);
    waitpid(terminal->process, NULL, 0);
    close(terminal->keyboard);
    terminal->process = 0;
}
