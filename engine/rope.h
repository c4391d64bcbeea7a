/* Rotary position angles. They are worked out on the host, so that every back end turns by the same bits. */
#pragma once

#include "engine/models/shape.h"

/* Writes the frequency of each of the dimensions / 2 pairs, with the model's scaling. */
void rope_frequencies(const struct rope *rope, float *frequencies);

/* Writes one position's cosines, then its sines. */
void rope_turns(const struct rope *rope, const float *frequencies, uint32_t position, float *turns);
