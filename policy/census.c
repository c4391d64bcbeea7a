#include "policy/census.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

uint64_t tally_bytes(struct tally_shape shape)
{
    return shape.layer_count * (sizeof(struct tally_layer) + shape.expert_count * sizeof(double));
}

bool tally_create(struct tally *tally, struct tally_shape shape)
{
    *tally = (struct tally){shape, calloc(1, tally_bytes(shape))};
    if (!tally->layers)
        return false;
    double *uses = (double *)(tally->layers + shape.layer_count);
    for (size_t layer = 0; layer < shape.layer_count; layer++)
        tally->layers[layer].uses = uses + layer * shape.expert_count;
    return true;
}

void tally_free(struct tally *tally)
{
    free(tally->layers);
    tally->layers = NULL;
}

void tally_clear(struct tally *tally)
{
    for (struct tally_layer *layer = tally->layers; layer < tally->layers + tally->shape.layer_count; layer++) {
        layer->tokens = layer->weight = 0;
        memset(layer->uses, 0, tally->shape.expert_count * sizeof *layer->uses);
    }
}

/* It meets the weight of as many decoded tokens at TALLY_STEP_ROWS. */
static double prompt_weight(uint64_t tokens)
{
    return sqrt(TALLY_STEP_ROWS * (double)tokens);
}

void tally_count(struct tally *tally, uint32_t layer, const uint32_t *choices, uint32_t token_count,
                 uint64_t *prompt_tokens)
{
    if (token_count == 0)
        return;
    uint64_t before = *prompt_tokens;
    *prompt_tokens = token_count > TALLY_STEP_ROWS ? before + token_count : 0;
    double weight = *prompt_tokens ? prompt_weight(*prompt_tokens) - prompt_weight(before) : token_count;
    double each = weight / token_count;

    struct tally_layer *counts = &tally->layers[layer];
    counts->tokens += token_count;
    counts->weight += weight;
    for (size_t i = 0; i < (size_t)token_count * tally->shape.top_k; i++)
        if (choices[i] < tally->shape.expert_count)
            counts->uses[choices[i]] += each;
}

static void blend(struct tally_layer *into, double keep, const struct tally_layer *from, double gain,
                  uint32_t expert_count)
{
    into->tokens = fmin(into->tokens + from->tokens, TALLY_LIMIT);
    into->weight = keep * into->weight + gain * from->weight;
    for (uint32_t expert = 0; expert < expert_count; expert++) /* rounding must not lift a use above the weight */
        into->uses[expert] = fmin(keep * into->uses[expert] + gain * from->uses[expert], into->weight);
}

void tally_add(struct tally *tally, const struct tally *other)
{
    /* Two full histories fit. More is scaled down, or it would take too long to fade. */
    const double most = 2 * TALLY_MEMORY_TOKENS;
    for (uint32_t layer = 0; layer < tally->shape.layer_count; layer++) {
        double scale = most / fmax(most, tally->layers[layer].weight + other->layers[layer].weight);
        blend(&tally->layers[layer], scale, &other->layers[layer], scale, tally->shape.expert_count);
    }
}

void tally_append(struct tally *tally, const struct tally *later)
{
    for (uint32_t layer = 0; layer < tally->shape.layer_count; layer++) {
        double age = later->layers[layer].weight / TALLY_MEMORY_TOKENS;
        double mean_fading = age > 0 ? -expm1(-age) / age : 1; /* the newcomers fade by those among them that follow */
        blend(&tally->layers[layer], exp(-age), &later->layers[layer], mean_fading, tally->shape.expert_count);
    }
}

uint64_t tally_tokens(const struct tally *tally)
{
    double most = 0;
    for (uint32_t layer = 0; layer < tally->shape.layer_count; layer++)
        most = fmax(most, tally->layers[layer].tokens);
    return (uint64_t)most;
}

double tally_frequency(const struct tally *tally, uint32_t layer, uint32_t expert)
{
    const struct tally_layer *counts = &tally->layers[layer];
    return counts->weight > 0 ? counts->uses[expert] / counts->weight : 0;
}

static int hotter_first(const void *left, const void *right)
{
    const struct ranked_expert *a = left, *b = right;
    if (a->frequency != b->frequency)
        return a->frequency > b->frequency ? -1 : 1;
    if (a->layer != b->layer)
        return a->layer < b->layer ? -1 : 1;
    return (a->expert > b->expert) - (a->expert < b->expert);
}

struct ranked_expert *tally_ranking(const struct tally *tally)
{
    size_t count = (size_t)tally->shape.layer_count * tally->shape.expert_count;
    struct ranked_expert *ranking = malloc(count * sizeof *ranking);
    if (!ranking)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        uint32_t layer = i / tally->shape.expert_count, expert = i % tally->shape.expert_count;
        ranking[i] = (struct ranked_expert){layer, expert, tally_frequency(tally, layer, expert)};
    }
    qsort(ranking, count, sizeof *ranking, hotter_first);
    return ranking;
}

double ranking_coverage(const struct ranked_expert *ranking, size_t count, double share)
{
    double covered = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        double part = fmax(0, fmin(1, share * (double)count - (double)i));
        covered += part * ranking[i].frequency;
        total += ranking[i].frequency;
    }
    return total > 0 ? covered / total : 0;
}
