/* Rotary position angles. They are worked out on the host, so that every back end turns by the same bits. */
#pragma once

#include "engine/models/shape.h"

/* The angles that each row of a pass gets. Only MIXER_COMPRESSED has the last four. */
enum turning {
    TURN_GLOBAL,
    TURN_WINDOW,
    TURN_GLOBAL_BACK,
    TURN_WINDOW_BACK,
    TURN_FINE_START, /* those of the first position of an entry that ends with the row */
    TURN_COARSE_START,
    TURNING_COUNT,
};

struct frequencies {
    uint32_t pair_count, lag;
    double magnitude;
    float of_pairs[HEAD_SIZE_LIMIT / 2];
};

/* 0 if the model has no use for it. */
uint32_t turning_pair_count(const struct shape *shape, enum turning turning);

/* With the model's scaling. */
void rope_frequencies(const struct shape *shape, enum turning turning, struct frequencies *frequencies);

/* Writes one position's cosines, then its sines. */
void rope_turns(const struct frequencies *frequencies, uint32_t position, float *turns);
