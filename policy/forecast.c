/* A chance is a blend of moving averages of use, corrected by clues about the very next token. How far to trust each
 * clue is learned by least squares, so one that says nothing about a model comes to count for nothing. */
#include "policy/forecast.h"

#include <stdlib.h>

#include "policy/policies.h"
#include "policy/precedents.h"

enum { AVERAGE_COUNT = 4 };
enum clue {
    PRECEDENT, /* it was chosen after tokens like the last */
    LAST_USE,  /* the last token chose it */
    LAST_RANK, /* as one of its best */
    CLUE_COUNT
};

static const float gains[AVERAGE_COUNT] = {1.0f / 4, 1.0f / 16, 1.0f / 64, 1.0f / 1024};
static const float weights[AVERAGE_COUNT] = {0.25f, 0.45f, 0.2f, 0.1f};
static const float doubt = 0.02f;         /* the blend's weight against the precedents' */
static const float reach = 0.7f;          /* a clue is about one token, and a slot is kept for longer */
static const float learning_rate = 0.02f; /* for each token */
static const float tiny = 1e-12f;         /* keeps averages from becoming denormal, which is slow */

struct record {
    float averages[AVERAGE_COUNT]; /* the slowest starts from the prior */
    float clues[CLUE_COUNT];       /* each as a difference from the blend */
    float expected;                /* of the next token */
    bool ever_chosen;
};

struct forecast {
    struct eviction_setup cache;
    struct precedents *precedents;
    float trust[CLUE_COUNT];
    uint64_t lesson_count; /* the first count for more */
    float *chances;
    float *votes;            /* [expert], for the layer at hand; 0 between tokens */
    struct record records[]; /* [layer][expert] */
};

static float clamp(float value, float least, float most)
{
    return value < least ? least : value > most ? most : value;
}

/* One step of normalized least mean squares, on how the last forecast turned out. */
static void learn(struct forecast *self, const struct record *records, const uint32_t *choices)
{
    float slopes[CLUE_COUNT] = {0}, powers[CLUE_COUNT] = {0};
    for (uint32_t e = 0; e < self->cache.expert_count; e++) {
        for (int c = 0; c < CLUE_COUNT; c++) {
            slopes[c] -= records[e].clues[c] * records[e].expected;
            powers[c] += records[e].clues[c] * records[e].clues[c];
        }
    }
    float layer_count = (float)self->cache.layer_count;
    float rate = learning_rate / layer_count + 1 / ((float)++self->lesson_count + 2 * layer_count);
    for (int c = 0; c < CLUE_COUNT; c++) {
        for (uint32_t rank = 0; rank < self->cache.top_k; rank++)
            slopes[c] += is_repeat(choices, rank) ? 0 : records[choices[rank]].clues[c];
        float step = rate * slopes[c] / (powers[c] + 0.1f);
        self->trust[c] = clamp(self->trust[c] + step, 0, 1);
    }
}

/* Visits each choice and each expert once, however long the batch. */
static void average(const struct eviction_setup *cache, struct record *records, const uint32_t *choices,
                    uint32_t token_count)
{
    float remains[AVERAGE_COUNT], worth[AVERAGE_COUNT];
    for (int a = 0; a < AVERAGE_COUNT; a++) {
        remains[a] = 1;
        worth[a] = gains[a];
        for (uint32_t t = 0; t < token_count; t++)
            remains[a] = remains[a] * (1 - gains[a]) + tiny;
    }
    for (uint32_t e = 0; e < cache->expert_count; e++)
        for (int a = 0; a < AVERAGE_COUNT; a++)
            records[e].averages[a] = records[e].averages[a] * remains[a] + tiny;
    for (size_t t = token_count; t-- > 0;) {
        for (uint32_t rank = 0; rank < cache->top_k; rank++) {
            if (is_repeat(&choices[t * cache->top_k], rank))
                continue;
            struct record *record = &records[choices[t * cache->top_k + rank]];
            record->ever_chosen = true;
            for (int a = 0; a < AVERAGE_COUNT; a++)
                record->averages[a] += worth[a];
        }
        for (int a = 0; a < AVERAGE_COUNT; a++)
            worth[a] = worth[a] * (1 - gains[a]) + tiny;
    }
}

/* Below that of any expert that was ever chosen. */
static float chance_of_stranger(const struct record *record)
{
    return 0.01f * tiny * record->averages[AVERAGE_COUNT - 1];
}

static void predict(struct forecast *self, uint32_t layer, const uint32_t *last_choices, float vote_total)
{
    struct record *records = &self->records[expert_index(&self->cache, layer, 0)];
    float *chances = &self->chances[expert_index(&self->cache, layer, 0)], per_vote = 1 / (vote_total + doubt);
    for (uint32_t e = 0; e < self->cache.expert_count; e++)
        records[e].clues[LAST_USE] = records[e].clues[LAST_RANK] = 0;
    for (uint32_t rank = 0; rank < self->cache.top_k; rank++) {
        if (is_repeat(last_choices, rank))
            continue;
        records[last_choices[rank]].clues[LAST_USE] = 1;
        records[last_choices[rank]].clues[LAST_RANK] = 0.5f - ((float)rank + 0.5f) / (float)self->cache.top_k;
    }
    for (uint32_t e = 0; e < self->cache.expert_count; e++) {
        struct record *record = &records[e];
        float blend = 0, correction = 0;
        for (int a = 0; a < AVERAGE_COUNT; a++)
            blend += weights[a] * record->averages[a];
        record->clues[PRECEDENT] = (self->votes[e] - vote_total * blend) * per_vote;
        record->clues[LAST_USE] -= blend;
        for (int c = 0; c < CLUE_COUNT; c++)
            correction += self->trust[c] * record->clues[c];
        record->expected = blend + correction;
        chances[e] =
            record->ever_chosen ? clamp(blend + reach * correction, 0.1f * blend, 1) : chance_of_stranger(record);
        self->votes[e] = 0;
    }
}

void forecast_route(struct forecast *forecast, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    if (token_count == 0)
        return;
    struct record *records = &forecast->records[expert_index(&forecast->cache, layer, 0)];
    if (token_count == 1)
        learn(forecast, records, choices);
    average(&forecast->cache, records, choices, token_count);
    float vote_total = precedents_vote(forecast->precedents, layer, choices, token_count, forecast->votes);
    predict(forecast, layer, &choices[(size_t)(token_count - 1) * forecast->cache.top_k], vote_total);
}

const float *forecast_chances(const struct forecast *forecast)
{
    return forecast->chances;
}

uint64_t forecast_bytes(uint32_t layer_count, uint32_t expert_count)
{
    return sizeof(struct forecast) + precedents_bytes(layer_count, expert_count) +
           (uint64_t)expert_count * (layer_count * (sizeof(struct record) + sizeof(float)) + sizeof(float));
}

struct forecast *forecast_create(const struct eviction_setup *setup)
{
    size_t total = expert_total(setup);
    struct forecast *self = calloc(1, sizeof *self + total * sizeof *self->records);
    if (!self)
        return NULL;
    self->cache = *setup;
    self->trust[PRECEDENT] = 0.5f;
    self->trust[LAST_USE] = 0.1f;
    self->trust[LAST_RANK] = 0.3f;
    self->precedents = precedents_create(setup->layer_count, setup->expert_count, setup->top_k);
    self->chances = calloc(total + setup->expert_count, sizeof *self->chances);
    if (!self->precedents || !self->chances) {
        forecast_destroy(self);
        return NULL;
    }
    self->votes = self->chances + total;
    for (size_t i = 0; i < total; i++) {
        if (setup->prior && setup->prior[i] > 0)
            self->records[i].averages[AVERAGE_COUNT - 1] = clamp(setup->prior[i], 0, 1);
        self->chances[i] = chance_of_stranger(&self->records[i]);
    }
    return self;
}

void forecast_destroy(struct forecast *forecast)
{
    if (!forecast)
        return;
    free(forecast->precedents);
    free(forecast->chances);
    free(forecast);
}
