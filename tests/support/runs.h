/* Reads what `sluice run --json` and its siblings print. Failures end the test. */
#pragma once

#include "io/units.h"
#include "tests/support/command.h"

/* Greedy, on a prompt that crosses a block of keys and values. */
#define RUN_WITH(prepare, model, ...)                                                                     \
    SLUICE_WITH(prepare, "run", model, "--raw", "--json", "--temp", "0", "--ignore-eos", "-n", "8", "-p", \
                "0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377, 610, 987, 1597, 2584, 4181", __VA_ARGS__)
#define RUN(model, ...) RUN_WITH(NULL, model, __VA_ARGS__)

/* The number at a dotted path, such as "ram.cache_bytes", of a run that succeeded. */
double json_field(struct outcome outcome, const char *path);

struct short_text logits_hash(struct outcome outcome);

unsigned count_of(const char *text, const char *part);

/* The word that follows `before`, less any punctuation at its end. */
struct short_text word_after(const char *text, const char *before);

/* Skips the test in a sanitizer build. */
void skip_if_sanitized(const char *because);
