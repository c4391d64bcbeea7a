/* Runs sluice in a terminal of its own, and types at it. Failures end the test. */
#pragma once

#include <sys/types.h>

#include "io/base.h"

struct terminal {
    pid_t process;
    int keyboard;
    char screen[1 << 18]; /* all that it has written */
    size_t size, seen_size;
};

#define TERMINAL_START(terminal, ...) terminal_start(terminal, (const char *[]){"sluice", __VA_ARGS__, NULL})
void terminal_start(struct terminal *terminal, const char *const *argv);

void terminal_type(struct terminal *terminal, const char *keys);

/* Waits for `text` to appear after what was last awaited. */
void terminal_await(struct terminal *terminal, const char *text);

/* Waits for the program to end, asserts that it left the terminal as it found it, and returns its exit status. */
int terminal_finish(struct terminal *terminal);

/* Kills the program if it still runs. */
void terminal_close(struct terminal *terminal);
