/* Decides which guesses at the next layer's experts are worth reading. Every guess is scored, read or not, so a
 * throttled prefetcher notices when its guesses improve. Single tokens and batches keep separate scores. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct prefetcher;

/* NULL if memory is short. */
struct prefetcher *prefetcher_create(uint32_t expert_count, uint32_t top_k);
void prefetcher_destroy(struct prefetcher *prefetcher);

/* Learns what a layer's tokens chose, as a flag for each expert, and how many of those were absent. */
void prefetcher_score(struct prefetcher *prefetcher, const bool *chosen, uint32_t miss_count);

/* Whether a guess is worth its computing now. */
bool prefetcher_is_due(struct prefetcher *prefetcher, uint32_t token_count);

/* The share of recent guesses at absent experts that were right. */
float prefetcher_precision(const struct prefetcher *prefetcher, uint32_t token_count);

/* Takes top_k guesses for each token, best first, and a flag for each expert that is at hand. Returns the absent ones
 * to read, likeliest first; they last until the next call. */
const uint32_t *prefetcher_pick(struct prefetcher *prefetcher, const uint32_t *guesses, uint32_t token_count,
                                const bool *at_hand, uint32_t *count);
