/* Picks a token from logits. It keeps nothing from one call to the next, and allocates nothing in one. */
#include <stdlib.h>

#include "engine/sequence.h"
#include "kernels/formulas.h"

struct candidate {
    float logit;
    int32_t token;
};

struct sluice_sampler {
    sluice_sampling settings;
    uint32_t choice_count; /* the vocabulary without its padding */
    uint32_t *repeats;     /* for each token; all 0 between calls */
    struct candidate candidates[];
};

static bool is_within(float value, float low, float high)
{
    return value >= low && value <= high;
}

static status create(const struct shape *shape, const sluice_sampling *settings, sluice_sampler **result,
                     struct error *error)
{
    *result = NULL;
    if (!is_within(settings->temperature, 0, 1e6f) || !is_within(settings->top_p, 0, 1) ||
        !is_within(settings->min_p, 0, 1) || !is_within(settings->repeat_penalty, 0, 1e6f) ||
        !is_within(settings->presence_penalty, -1e6f, 1e6f) || !is_within(settings->frequency_penalty, -1e6f, 1e6f))
        return MISUSE(error, "A sampling setting is out of range: top-p and min-p go from 0 to 1, the temperature and "
                             "the repeat penalty from 0 to a million, the other penalties as far on either side of 0.");
    uint32_t vocabulary_size = shape->vocabulary_size;
    sluice_sampler *sampler =
        calloc(1, sizeof *sampler + vocabulary_size * (sizeof(struct candidate) + sizeof(uint32_t)));
    if (!sampler)
        return FAIL_NO_MEMORY(error);
    sampler->settings = *settings;
    sampler->choice_count = unpadded_vocabulary_size(shape);
    sampler->repeats = (uint32_t *)(void *)(sampler->candidates + vocabulary_size);
    *result = sampler;
    return OK;
}

sluice_status sluice_sampler_create(const sluice_model *model, const sluice_sampling *sampling,
                                    sluice_sampler **sampler, sluice_error *error)
{
    return (sluice_status)create(&model->blueprint.shape, sampling, sampler, inner_error(error));
}

void sluice_sampler_free(sluice_sampler *sampler)
{
    free(sampler);
}

static void penalize(sluice_sampler *sampler, const int32_t *tokens, uint32_t length)
{
    const sluice_sampling *settings = &sampler->settings;
    uint32_t first = settings->penalty_window ? length - MIN(length, settings->penalty_window) : 0;
    for (uint32_t i = first; i < length; i++)
        sampler->repeats[tokens[i]]++;
    for (uint32_t i = first; i < length; i++) {
        uint32_t *repeats = &sampler->repeats[tokens[i]];
        float *logit = &sampler->candidates[tokens[i]].logit;
        if (*repeats == 0)
            continue;
        if (settings->repeat_penalty > 0)
            *logit = *logit > 0 ? *logit / settings->repeat_penalty : *logit * settings->repeat_penalty;
        *logit -= (float)*repeats * settings->frequency_penalty + settings->presence_penalty;
        *repeats = 0;
    }
}

static bool is_worse(struct candidate a, struct candidate b)
{
    return a.logit < b.logit || (a.logit == b.logit && a.token > b.token);
}

/* In a heap whose root is the worst. */
static void sift_down(struct candidate *heap, uint32_t count, uint32_t at)
{
    struct candidate moved = heap[at];
    for (uint32_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], moved))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

/* Puts the best `best_count` first, in descending order; the rest are lost. */
static void sort_best(struct candidate *candidates, uint32_t count, uint32_t best_count)
{
    for (uint32_t at = best_count / 2; at-- > 0;)
        sift_down(candidates, best_count, at);
    for (uint32_t i = best_count; i < count; i++) {
        if (is_worse(candidates[0], candidates[i])) {
            candidates[0] = candidates[i];
            sift_down(candidates, best_count, 0);
        }
    }
    while (best_count > 1) {
        struct candidate worst = candidates[0];
        candidates[0] = candidates[--best_count];
        candidates[best_count] = worst;
        sift_down(candidates, best_count, 0);
    }
}

static double odds(struct candidate candidate, float peak, float temperature)
{
    return exponential((candidate.logit - peak) / temperature);
}

static double total_odds(const struct candidate *candidates, uint32_t count, float peak, float temperature)
{
    double total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += odds(candidates[i], peak, temperature);
    return total;
}

static uint32_t keep_above(struct candidate *candidates, uint32_t count, float least_logit)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++)
        if (candidates[i].logit >= least_logit)
            candidates[kept++] = candidates[i];
    return kept;
}

/* Keeps the fewest candidates whose probabilities reach `top_p`. */
static uint32_t keep_nucleus(struct candidate *candidates, uint32_t count, float peak, float top_p)
{
    double total = total_odds(candidates, count, peak, 1), sum = 0;
    /* Those below this cannot hold the last 1 - top_p even together, so they need no sorting. */
    count = keep_above(candidates, count, peak + (float)log((1.0 - top_p) / count));
    sort_best(candidates, count, count);
    uint32_t kept = 0;
    while (kept < count && sum < top_p * total)
        sum += odds(candidates[kept++], peak, 1);
    return kept;
}

int32_t sluice_sample(sluice_sampler *sampler, const sluice_sequence *sequence, const float *logits)
{
    const sluice_sampling *settings = &sampler->settings;
    struct candidate *candidates = sampler->candidates;
    uint32_t count = sampler->choice_count, position = (uint32_t)sluice_sequence_length(sequence);
    for (uint32_t token = 0; token < count; token++)
        candidates[token] = (struct candidate){logits[token], (int32_t)token};
    penalize(sampler, sequence->tokens, position);

    uint32_t top_k = settings->temperature == 0 ? 1 : settings->top_k;
    if (top_k > 0 && top_k < count) {
        sort_best(candidates, count, top_k);
        count = top_k;
    }
    struct candidate best = candidates[0];
    for (uint32_t i = 1; i < count; i++)
        best = candidates[i].logit > best.logit ? candidates[i] : best;
    if (count == 1 || !isfinite(best.logit))
        return best.token;

    if (settings->top_p > 0 && settings->top_p < 1)
        count = keep_nucleus(candidates, count, best.logit, settings->top_p);
    if (settings->min_p > 0)
        count = keep_above(candidates, count, best.logit + logf(settings->min_p));

    double noise = (double)(scramble(scramble(settings->seed) + position) >> 11) * 0x1p-53;
    double left = noise * total_odds(candidates, count, best.logit, settings->temperature);
    for (uint32_t i = 0; i < count; i++)
        if ((left -= odds(candidates[i], best.logit, settings->temperature)) < 0)
            return candidates[i].token;
    return best.token;
}
