/* --record, --timeline and --stats, for run and bench. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "engine/sluice.h"
#include "tools/arguments.h"

struct watch {
    const struct arguments *arguments;
    sluice_model *model;
    bool is_prompt;            /* the caller says so, for the recording */
    size_t prompt_tokens_left; /* or else, before the start, how many tokens the prompt has */
    bool pass_is_prompt;
    struct recorder *recorder;
    FILE *timeline;
    uint64_t origin_ns;
    atomic_uint span_count;
};

/* Opens the files, before the model is loaded. Close the watch after a failure too. */
status watch_open(struct watch *watch, const struct arguments *arguments, sluice_model *model, struct error *error);

/* Once it is loaded. */
void watch_start(struct watch *watch);

/* With --stats, logs where the time of `token_count` decoded tokens went between two readings, and what became of
 * the drafts. */
void watch_log_stats(const struct watch *watch, sluice_stats before, sluice_stats after, size_t token_count,
                     double seconds);

/* Before the model is closed. Returns `result`, unless that is OK and a file could not be finished. */
status watch_close(struct watch *watch, status result, struct error *error);
