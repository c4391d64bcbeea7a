/* How often a model's experts are used, kept between runs and merged between processes. Call from the team's leader. */
#pragma once

#include "io/error.h"

struct census_setup {
    const char *state_folder; /* as for state_folder(), and copied */
    uint64_t identity;
    uint32_t layer_count, expert_count, top_k;
    bool read_only;     /* benchmarks learn from it and leave it as it is */
    int save_period_ms; /* 0 for the usual half minute */
};

struct census;

/* A census that is absent or damaged starts empty. That of a dense model stays so, and touches no file. */
status census_open(const struct census_setup *setup, struct census **census, struct error *error);

/* Saves what was counted. Takes NULL too. */
void census_close(struct census *census);

/* [layer][expert]: the share of tokens that chose it, as stored when the census was opened. NULL if it was empty. */
const float *census_frequencies(const struct census *census);

/* Counts `token_count` tokens' top_k choices each: all of a pass in one call, as their number tells a prompt from
 * decoding. It allocates nothing and never waits for the disk; a thread of its own saves the counts now and then. */
void census_count(struct census *census, uint32_t layer, const uint32_t *choices, uint32_t token_count);

/* The most memory that an open census takes, while it saves too. */
uint64_t census_bytes(uint32_t layer_count, uint32_t expert_count);
