/* A trial's steps with drafts. These are made and minded as a scheduler's are, and held against the workload's own next
 * tokens. */
#pragma once

#include "tools/bench/trial.h"

static inline bool trial_speculates(const struct trial *trial)
{
    return trial->model->speculation.limit > 0;
}

/* Puts the workload's simulated drafts in place of all others. The model has to be planned again after this. */
void simulate_drafts(struct trial *trial);

/* Feeds the workload's next token, and as many of those after it as were drafted right: up to `limit` in all. The
 * sequence's length tells how many. */
status feed_with_drafts(struct trial *trial, uint32_t limit, struct error *error);
