/* Decides which guesses at a coming layer's experts are worth making and reading. Every guess is scored, read or not,
 * so a throttled prefetcher notices when its guesses improve. Single tokens, batches and each reach keep separate
 * scores. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A guess is made one layer early, and for few tokens two layers early as well. */
enum { REACH_LIMIT = 2 };

struct guess {
    uint32_t layer, token_count;
    uint32_t reach;  /* how many layers early it is, from 1 */
    bool is_certain; /* it costs nothing, is always read, and is not scored */
};

struct prefetcher;

/* NULL if memory is short. */
struct prefetcher *prefetcher_create(uint32_t expert_count, uint32_t top_k);
void prefetcher_destroy(struct prefetcher *prefetcher);

/* Learns what a layer's tokens chose, as a flag for each expert, and how many of those were absent. */
void prefetcher_score(struct prefetcher *prefetcher, uint32_t layer, const bool *chosen, uint32_t miss_count);

/* Whether a guess is worth its computing now, which goes through as many bytes as `cost` experts have. */
bool prefetcher_is_due(struct prefetcher *prefetcher, struct guess guess, float cost);

/* The share of recent guesses at the next layer's absent experts that were right. */
float prefetcher_precision(const struct prefetcher *prefetcher, uint32_t token_count);

/* Takes top_k guesses for each token, best first, and a flag for each expert that is at hand. Returns the absent ones
 * to read, likeliest first; they last until the next call. */
const uint32_t *prefetcher_pick(struct prefetcher *prefetcher, struct guess guess, const uint32_t *guesses,
                                const bool *at_hand, uint32_t *count);
