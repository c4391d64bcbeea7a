#include "policy/prefetch.h"

#include <stdlib.h>
#include <string.h>

/* A wrong read delays the next right one and costs the processor a little, so it has to be right more often than not.
 */
#define LEAST_PRECISION 0.55f
#define PRECISION_GAIN (1.0f / 128)
#define MISS_GAIN (1.0f / 32)

/* The bytes that a layer must miss for each byte that a guess computes on. Memory is several times as fast as a drive;
 * the second guess only evens out layers that miss more than others. */
static const float least_misses[REACH_LIMIT] = {0.25f, 2};

/* Prime, so that all layers take turns. */
enum { THROTTLED_PERIOD = 13 };

/* A guess that waits for its layer. */
struct wager {
    struct guess guess;
    uint32_t *picks, pick_count;
};

struct prefetcher {
    uint32_t expert_count, top_k;
    float precisions[REACH_LIMIT][2]; /* of guesses at absent experts: for single tokens, and for batches */
    float misses_per_layer;
    uint32_t call_counts[REACH_LIMIT];
    struct wager wagers[REACH_LIMIT][REACH_LIMIT]; /* [layer modulo the limit][reach - 1] */
    uint32_t votes[];
};

struct prefetcher *prefetcher_create(uint32_t expert_count, uint32_t top_k)
{
    size_t list_count = 1 + REACH_LIMIT * REACH_LIMIT;
    struct prefetcher *self = calloc(1, sizeof *self + list_count * expert_count * sizeof(uint32_t));
    if (!self)
        return NULL;
    *self = (struct prefetcher){expert_count, top_k, {{0.7f, 0.9f}, {0.6f, 0.6f}}, .misses_per_layer = 1};
    for (size_t i = 0; i + 1 < list_count; i++)
        self->wagers[i / REACH_LIMIT][i % REACH_LIMIT].picks = self->votes + (i + 1) * expert_count;
    return self;
}

void prefetcher_destroy(struct prefetcher *prefetcher)
{
    free(prefetcher);
}

static float *precision_of(struct prefetcher *prefetcher, struct guess guess)
{
    return &prefetcher->precisions[guess.reach - 1][guess.token_count > 1];
}

void prefetcher_score(struct prefetcher *prefetcher, uint32_t layer, const bool *chosen, uint32_t miss_count)
{
    struct wager *wagers = prefetcher->wagers[layer % REACH_LIMIT];
    for (struct wager *wager = wagers; wager < wagers + REACH_LIMIT; wager++) {
        /* The likeliest, which are the ones read, weigh most. */
        for (uint32_t i = wager->guess.layer == layer ? wager->pick_count : 0; i-- > 0;) {
            float *precision = precision_of(prefetcher, wager->guess);
            *precision += PRECISION_GAIN * ((float)chosen[wager->picks[i]] - *precision);
        }
        wager->pick_count = 0;
    }
    prefetcher->misses_per_layer += MISS_GAIN * ((float)miss_count - prefetcher->misses_per_layer);
}

float prefetcher_precision(const struct prefetcher *prefetcher, uint32_t token_count)
{
    return prefetcher->precisions[0][token_count > 1];
}

bool prefetcher_is_due(struct prefetcher *prefetcher, struct guess guess, float cost)
{
    if (guess.is_certain)
        return true;
    if (prefetcher->misses_per_layer < cost * least_misses[guess.reach - 1])
        return false;
    return *precision_of(prefetcher, guess) >= LEAST_PRECISION ||
           ++prefetcher->call_counts[guess.reach - 1] % THROTTLED_PERIOD == 0;
}

const uint32_t *prefetcher_pick(struct prefetcher *prefetcher, struct guess guess, const uint32_t *guesses,
                                const bool *at_hand, uint32_t *count)
{
    struct wager *wager = &prefetcher->wagers[guess.layer % REACH_LIMIT][guess.reach - 1];
    uint32_t *votes = memset(prefetcher->votes, 0, prefetcher->expert_count * sizeof *votes), *picks = wager->picks;
    for (uint32_t t = 0; t < guess.token_count; t++)
        for (uint32_t rank = 0; rank < prefetcher->top_k; rank++)
            votes[*guesses++] += prefetcher->top_k - rank;

    uint32_t pick_count = 0;
    for (uint32_t expert = 0; expert < prefetcher->expert_count; expert++) {
        if (votes[expert] == 0 || at_hand[expert])
            continue;
        uint32_t place = pick_count++;
        for (; place > 0 && votes[picks[place - 1]] < votes[expert]; place--)
            picks[place] = picks[place - 1];
        picks[place] = expert;
    }
    *wager = (struct wager){guess, picks, guess.is_certain ? 0 : pick_count};
    *count = guess.is_certain || *precision_of(prefetcher, guess) >= LEAST_PRECISION ? pick_count : 0;
    return picks;
}
