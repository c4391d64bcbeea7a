#include <criterion/criterion.h>
#include <math.h>

#include "engine/sequence.h"
#include "tests/support/engine.h"

enum { VOCABULARY = 8, DRAWS = 20000 };

static sluice_error error;
static sluice_model model = {.blueprint.shape.vocabulary_size = VOCABULARY};
static sluice_sequence *sequence;
static float logits[VOCABULARY];

/* Tokens 5, 2, 7 and 0 have probabilities 0.4, 0.3, 0.2 and 0.1. */
static void set_up(void)
{
    static const float odds[VOCABULARY] = {0.1f, 1e-20f, 0.3f, 1e-20f, 1e-20f, 0.4f, 1e-20f, 0.2f};
    for (int i = 0; i < VOCABULARY; i++)
        logits[i] = logf(odds[i]) + 3;
    sequence = calloc(1, sizeof *sequence + DRAWS * sizeof(int32_t));
}

static void clean_up(void)
{
    free(sequence);
}

TestSuite(sampler, .init = set_up, .fini = clean_up);

static int32_t sample(sluice_sampling settings)
{
    sluice_sampler *sampler;
    if (sluice_sampler_create(&model, &settings, &sampler, &error) != SLUICE_OK)
        cr_assert_fail("%s", error.message);
    int32_t token = sluice_sample(sampler, sequence, logits);
    sluice_sampler_free(sampler);
    return token;
}

static void check_shares(sluice_sampling settings, double of_5, double of_2, double of_7, double of_0)
{
    const double expected[VOCABULARY] = {[5] = of_5, [2] = of_2, [7] = of_7, [0] = of_0};
    unsigned counts[VOCABULARY] = {0};
    settings.penalty_window = 1;
    for (sequence->table.length = 0; sequence->table.length < DRAWS; sequence->table.length++)
        counts[sample(settings)]++;
    for (int token = 0; token < VOCABULARY; token++) {
        double share = expected[token] / (of_5 + of_2 + of_7 + of_0);
        cr_assert_leq(fabs((double)counts[token] / DRAWS - share), share > 0 ? 0.015 : 0, "token %d", token);
    }
}

Test(sampler, greedy_takes_the_best_and_the_lower_id_of_a_tie)
{
    cr_assert_eq(sample((sluice_sampling){0}), 5);
    logits[3] = logits[5];
    cr_assert_eq(sample((sluice_sampling){0}), 3);
}

Test(sampler, temperature_reshapes_the_odds)
{
    check_shares((sluice_sampling){.temperature = 1}, 4, 3, 2, 1);
    check_shares((sluice_sampling){.temperature = 0.5f}, 16, 9, 4, 1);
}

Test(sampler, each_filter_cuts_the_tail)
{
    check_shares((sluice_sampling){.temperature = 1, .top_k = 2}, 4, 3, 0, 0);
    check_shares((sluice_sampling){.temperature = 1, .top_p = 0.75f}, 4, 3, 2, 0);
    check_shares((sluice_sampling){.temperature = 1, .top_p = 1e-30f}, 1, 0, 0, 0);
    check_shares((sluice_sampling){.temperature = 1, .min_p = 0.6f}, 4, 3, 0, 0);
    check_shares((sluice_sampling){.temperature = 1, .top_k = 3, .top_p = 0.75f}, 4, 3, 0, 0);
}

Test(sampler, banned_tokens_are_never_picked)
{
    for (int token = 0; token < VOCABULARY; token++)
        logits[token] = token == 2 || token == 7 ? logits[token] : -INFINITY;
    cr_assert_eq(sample((sluice_sampling){0}), 2);
    check_shares((sluice_sampling){.temperature = 1, .top_k = 5, .top_p = 0.999f, .repeat_penalty = 2}, 0, 3, 2, 0);
}

Test(sampler, noise_depends_on_seed_and_position_alone)
{
    unsigned differences = 0;
    for (; sequence->table.length < 100; sequence->table.length++) {
        int32_t token = sample((sluice_sampling){.temperature = 1, .seed = 1});
        cr_assert_eq(sample((sluice_sampling){.temperature = 1, .seed = 1}), token);
        differences += sample((sluice_sampling){.temperature = 1, .seed = 2}) != token;
    }
    cr_assert_gt(differences, 40);
}

Test(sampler, penalties_count_recent_tokens)
{
    memcpy(sequence->tokens, (int32_t[]){5, 5, 2}, 3 * sizeof(int32_t));
    sequence->table.length = 3;
    cr_assert_eq(sample((sluice_sampling){.presence_penalty = 0.3f}), 5);
    cr_assert_eq(sample((sluice_sampling){.frequency_penalty = 0.3f}), 2);
    cr_assert_eq(sample((sluice_sampling){.presence_penalty = 1}), 7);
    cr_assert_eq(sample((sluice_sampling){.presence_penalty = 1, .penalty_window = 1}), 5);
    cr_assert_eq(sample((sluice_sampling){.repeat_penalty = 2}), 7);
}

Test(sampler, settings_out_of_range_are_refused)
{
    sluice_sampler *sampler;
    cr_assert_eq(sluice_sampler_create(&model, &(sluice_sampling){.temperature = NAN}, &sampler, &error),
                 SLUICE_MISUSED);
    cr_assert_eq(sluice_sampler_create(&model, &(sluice_sampling){.top_p = 95}, &sampler, &error), SLUICE_MISUSED);
}
