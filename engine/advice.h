/* How a model's makers want it sampled: generation_config.json, or what a GGUF file keeps of that. */
#pragma once

#include "engine/sluice.h"
#include "engine/text/buffer.h"

enum advised {
    ADVISED_TEMPERATURE,
    ADVISED_TOP_K,
    ADVISED_TOP_P,
    ADVISED_MIN_P,
    ADVISED_REPEAT_PENALTY,
    ADVISED_PENALTY_WINDOW,
    ADVISED_COUNT,
};

/* Starts zeroed; the owner frees `bans`. */
struct advice {
    bool has[ADVISED_COUNT];
    double values[ADVISED_COUNT];
    struct buffer bans; /* a sluice_bias for each token that must never be sampled */
};

/* A value that cannot be followed is skipped, with a line in the log. */
status advice_read(const struct checkpoint *checkpoint, uint32_t vocabulary_size, struct advice *advice,
                   struct error *error);
