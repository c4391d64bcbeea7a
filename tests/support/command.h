/* Runs a program as a user would, and keeps what it said. */
#pragma once

#include "tests/support/scratch.h"

struct outcome {
    int exit_status; /* 128 + the signal, if one ended it */
    uint64_t peak_rss_bytes;
    char out[1 << 16], err[1 << 16]; /* the start of each stream */
};

/* Runs `argv` with no input. `prepare`, if not NULL, runs in the child first. */
struct outcome run_program(const char *const *argv, void (*prepare)(void));

/* Repeats the statement after it until a condition holds that a stall of the machine can spoil. */
#define UNTIL_CALM(condition) for (int tries_ = 0; tries_ == 0 || (tries_ < 12 && !(condition)); tries_++)

/* SLUICE("plan", path, "--json") runs the sluice of this build. */
#define SLUICE_WITH(prepare, ...) run_program((const char *[]){build_path("sluice").text, __VA_ARGS__, NULL}, prepare)
#define SLUICE(...) SLUICE_WITH(NULL, __VA_ARGS__)
