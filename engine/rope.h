/* Rotary position angles. They are worked out on the host, so that every back end turns by the same bits. */
#pragma once

#include "engine/models/shape.h"

/* That of global layers, then that of windows. */
enum { ROPE_COUNT = 2 };

struct frequencies {
    uint32_t pair_count;
    double magnitude;
    float of_pairs[HEAD_SIZE_LIMIT / 2];
};

/* With the model's scaling. */
void rope_frequencies(const struct rope *rope, struct frequencies *frequencies);

/* Writes one position's cosines, then its sines. */
void rope_turns(const struct frequencies *frequencies, uint32_t position, float *turns);
