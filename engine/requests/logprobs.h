/* The probabilities that logits stand for. */
#pragma once

#include "engine/sluice.h"

/* Writes the logarithm of each token's probability, and the `best_count` likeliest tokens, best first. */
void logprobs_measure(const float *logits, uint32_t count, float *logprobs, sluice_candidate *best,
                      uint32_t best_count);
