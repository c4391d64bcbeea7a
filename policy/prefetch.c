#include "policy/prefetch.h"

#include <stdlib.h>
#include <string.h>

/* A wrong read delays the next right one and costs the processor a little, so it has to be right more often than not.
 */
#define LEAST_PRECISION 0.55f
#define LEAST_MISSES_PER_LAYER 0.05f
#define PRECISION_GAIN (1.0f / 128)
#define MISS_GAIN (1.0f / 32)

/* Prime, so that all layers take turns. */
enum { THROTTLED_PERIOD = 13 };

struct prefetcher {
    uint32_t expert_count, top_k;
    float precisions[2]; /* of guesses at absent experts: for single tokens, and for batches */
    float misses_per_layer;
    uint32_t call_count;
    uint32_t *picks, pick_count;
    bool picked_for_batch;
    uint32_t votes[];
};

struct prefetcher *prefetcher_create(uint32_t expert_count, uint32_t top_k)
{
    struct prefetcher *self = calloc(1, sizeof *self + 2 * (size_t)expert_count * sizeof(uint32_t));
    if (self)
        *self = (struct prefetcher){expert_count, top_k, {0.7f, 0.9f}, 1, .picks = self->votes + expert_count};
    return self;
}

void prefetcher_destroy(struct prefetcher *prefetcher)
{
    free(prefetcher);
}

void prefetcher_score(struct prefetcher *prefetcher, const bool *chosen, uint32_t miss_count)
{
    float *precision = &prefetcher->precisions[prefetcher->picked_for_batch];
    for (uint32_t i = prefetcher->pick_count; i-- > 0;) /* the likeliest, which are the ones read, weigh most */
        *precision += PRECISION_GAIN * ((float)chosen[prefetcher->picks[i]] - *precision);
    prefetcher->pick_count = 0;
    prefetcher->misses_per_layer += MISS_GAIN * ((float)miss_count - prefetcher->misses_per_layer);
}

float prefetcher_precision(const struct prefetcher *prefetcher, uint32_t token_count)
{
    return prefetcher->precisions[token_count > 1];
}

bool prefetcher_is_due(struct prefetcher *prefetcher, uint32_t token_count)
{
    if (prefetcher->misses_per_layer < LEAST_MISSES_PER_LAYER)
        return false;
    return prefetcher->precisions[token_count > 1] >= LEAST_PRECISION ||
           ++prefetcher->call_count % THROTTLED_PERIOD == 0;
}

const uint32_t *prefetcher_pick(struct prefetcher *prefetcher, const uint32_t *guesses, uint32_t token_count,
                                const bool *at_hand, uint32_t *count)
{
    uint32_t *votes = memset(prefetcher->votes, 0, prefetcher->expert_count * sizeof *votes),
             *picks = prefetcher->picks;
    for (uint32_t t = 0; t < token_count; t++)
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
    prefetcher->pick_count = pick_count;
    prefetcher->picked_for_batch = token_count > 1;
    *count = prefetcher->precisions[token_count > 1] >= LEAST_PRECISION ? pick_count : 0;
    return picks;
}
