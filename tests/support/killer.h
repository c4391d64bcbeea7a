/* Runs a program and ends it with SIGKILL at a seeded moment of its writing. Failures end the test. */
#pragma once

#include "io/base.h"

enum kill_way {
    KILL_BEFORE_CALL, /* as it enters a system call that changes something in the scratch folder */
    KILL_WITHIN_CALL, /* as soon as that call is let go on */
    KILL_BY_CLOCK,    /* at any time of an untraced run */
    KILL_WAY_COUNT
};

enum { CALL_NUMBER_LIMIT = 512 };

/* What a whole run does, as far as that has been seen. It starts zeroed. */
struct habits {
    uint32_t call_counts[CALL_NUMBER_LIMIT];
    uint64_t run_ns;
};

/* False where the system refuses ptrace. */
bool killer_can_trace(void);

/* Returns false if the program ended first, which it must do with success, and learns its habits then. `prepare` is as
 * for run_program(). */
bool run_and_kill(const char *const *argv, void (*prepare)(void), enum kill_way way, uint64_t seed,
                  struct habits *habits);
