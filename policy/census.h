/* The census's arithmetic: how much each expert is used, and how older use fades. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Use fades to 1/e while this much weight is counted after it, so a layer's weight approaches this number. */
#define TALLY_MEMORY_TOKENS 200000.0

/* No number in a tally is larger, so whole ones are exact. */
#define TALLY_LIMIT 1e15

/* A pass of up to this many rows is taken for a step of decoding, and a larger one for part of a prompt. */
enum { TALLY_STEP_ROWS = 16 };

struct tally_shape {
    uint32_t layer_count, expert_count, top_k;
};

/* Each layer has totals of its own, as the last one sees few of a prompt's tokens. */
struct tally_layer {
    double tokens; /* all that were ever counted */
    double weight; /* what they count for now */
    double *uses;  /* for each expert, the part of that weight which chose it */
};

struct tally {
    struct tally_shape shape;
    struct tally_layer *layers;
};

/* An empty tally; false if memory is short. Nothing else here allocates, but tally_ranking(). */
bool tally_create(struct tally *tally, struct tally_shape shape);
/* Takes a zeroed tally too. */
void tally_free(struct tally *tally);
void tally_clear(struct tally *tally);
uint64_t tally_bytes(struct tally_shape shape);

/* Counts one pass through a layer: top_k choices for each of `token_count` tokens. A decoded token weighs 1. A prompt
 * of n tokens weighs 4 sqrt(n) in all, however it is cut into passes: the cache matters little to it, and one long
 * document should not outweigh many answers. `*prompt_tokens`, the caller's for each layer and 0 at first, keeps the
 * length of the prompt so far. */
void tally_count(struct tally *tally, uint32_t layer, const uint32_t *choices, uint32_t token_count,
                 uint64_t *prompt_tokens);

/* Adds a tally of the same shape as an equal. */
void tally_add(struct tally *tally, const struct tally *other);

/* Adds use that came later, and lets the earlier fade by its weight. Steady use gives the same in any portions. */
void tally_append(struct tally *tally, const struct tally *later);

/* Tokens counted, in the layer that saw most. */
uint64_t tally_tokens(const struct tally *tally);

/* Whether a number from outside lies between 0 and `most`: TALLY_LIMIT for a total, the layer's weight for a use. */
static inline bool tally_accepts(double number, double most)
{
    return number >= 0 && number <= most;
}

/* The share of the layer's tokens that chose the expert; 0 if the layer saw none. */
double tally_frequency(const struct tally *tally, uint32_t layer, uint32_t expert);

struct ranked_expert {
    uint32_t layer, expert;
    double frequency;
};

/* All experts of all layers, hottest first. The caller frees the list; NULL if memory is short. */
struct ranked_expert *tally_ranking(const struct tally *tally);

/* The share of all use that falls on the first `share` (0 to 1) of a ranking; 0 if there is no use. */
double ranking_coverage(const struct ranked_expert *ranking, size_t count, double share);
