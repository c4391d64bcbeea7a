#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>

#include "engine/model.h"
#include "tests/support/card_trials.h"
#include "tests/support/models.h"
#include "tests/support/stored.h"

enum { EXPERTS = 32, LAYERS = 4, STEPS = 6 };

static sluice_model *model;

static void close_model(void)
{
    sluice_close(model);
    model = NULL;
}

TestSuite(lossy, .init = listen_to_log, .fini = close_model);

static void load(struct path path, double cache_share, sluice_options options)
{
    close_model();
    options.cache_limit = SLUICE_CACHE_SHARE;
    options.cache_share = cache_share;
    options.context_tokens = 256;
    options.thread_count = MAX(options.thread_count, 1);
    model = loaded_model(path.text, options);
}

static struct path tiny(const char *family)
{
    char name[100];
    snprintf(name, sizeof name, "%s.gguf", family);
    return synth_model(family, "Q4_K", name, 1);
}

/* Returns what that has added to the misses and the bytes. */
static sluice_stats decode(uint32_t step_count)
{
    sluice_stats before = sluice_get_stats(model);
    sluice_sequence *sequence = new_sequence(model);
    while (step_count-- > 0)
        feed_text(sequence, 1, 1);
    sluice_sequence_free(sequence);
    sluice_stats after = sluice_get_stats(model);
    return (sluice_stats){.read_bytes = after.read_bytes - before.read_bytes,
                          .expert_misses = after.expert_misses - before.expert_misses};
}

Test(lossy, a_value_out_of_range_is_refused_before_the_model_is_looked_for)
{
    const double values[] = {-0.1, 1.1, NAN, INFINITY};
    sluice_error error;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        cr_assert_eq(sluice_open("none", &(sluice_options){.expert_top_p = values[i]}, &model, &error), SLUICE_MISUSED);
        ASSERT_SAYS(error.message, "--expert-top-p takes");
        cr_assert_eq(sluice_open("none", &(sluice_options){.prefer_cached = values[i]}, &model, &error),
                     SLUICE_MISUSED);
        ASSERT_SAYS(error.message, "--prefer-cached takes");
    }
}

Test(lossy, the_log_and_the_layout_say_what_is_in_effect)
{
    const sluice_options both = {.expert_top_p = 0.8, .prefer_cached = 0.2};
    struct path path = tiny("qwen3moe");
    load(path, 0, (sluice_options){.expert_top_p = 1});
    cr_assert(logged("changes the output") == 0 && !lossy_is_on(model->lossy));
    load(path, 0, both);
    cr_assert(logged("--expert-top-p 0.8 drops") == 1 && logged("--prefer-cached 0.2 takes") == 1);
    cr_assert(sluice_get_layout(model).expert_top_p == 0.8 && sluice_get_layout(model).prefer_cached == 0.2);
    load(tiny("llama"), 0, both);
    cr_assert(logged("--expert-top-p 0.8 is skipped") == 1 && logged("--prefer-cached 0.2 is skipped") == 1);
    cr_assert(sluice_get_layout(model).expert_top_p == 1 && sluice_get_layout(model).prefer_cached == 0);
}

/* ---- Whole passes ---- */

static void expect_one_part_and_one_guess(void *context, uint32_t layer, uint64_t missed_bytes, uint64_t busy_ns)
{
    (void)layer, (void)missed_bytes, (void)busy_ns;
    uint32_t part_count = 0, *guesses = model->work.host.guesses;
    for (uint32_t expert = 0; expert < EXPERTS; expert++)
        part_count += model->work.host.groups[expert].part_count;
    cr_assert_eq(part_count, 1);
    for (uint32_t rank = 1; rank < model->blueprint.shape.top_k; rank++)
        cr_assert_eq(guesses[rank], guesses[0]);
    *(bool *)context |= guesses[0] != 0;
}

Test(lossy, a_dropped_expert_is_neither_read_nor_guessed_at_nor_computed)
{
    static const char *const families[] = {"qwen3moe", "deepseek4"}; /* the second looks some up by token */
    for (size_t f = 0; f < COUNT_OF(families); f++) {
        struct path path = tiny(families[f]);
        load(path, 0, (sluice_options){.expert_top_p = 0.01, .prefetch = "off"});
        sluice_stats stats = decode(STEPS);
        cr_assert_eq(stats.expert_misses, (uint64_t)STEPS * sluice_get_layout(model).layer_count);
        cr_assert_lt(stats.read_bytes, stats.expert_misses * model->weights.pages.sizes.expert_bytes[0] * 5 / 4);

        load(path, 0.2, (sluice_options){.expert_top_p = 0.01});
        bool has_guessed = false;
        memset(model->work.host.guesses, 0, sluice_get_layout(model).top_k * sizeof(uint32_t));
        model->pass.probe = (struct probe){.observe = expect_one_part_and_one_guess, .context = &has_guessed};
        decode(STEPS);
        cr_assert(has_guessed);
    }
}

Test(lossy, top_p_gives_the_same_bits_at_any_cache_batch_and_thread_count)
{
    struct path path = tiny("deepseek2");
    load(path, 1, (sluice_options){0});
    struct logits exact = converse(model);
    load(path, 1, (sluice_options){.expert_top_p = 0.6});
    struct logits expected = converse(model);
    cr_assert(!same_bits(expected, exact));
    load(path, 0.2, (sluice_options){.expert_top_p = 0.6, .batch_rows = 3, .thread_count = 2});
    ASSERT_SAME_LOGITS(converse(model), expected);
}

Test(lossy, stand_ins_save_misses)
{
    struct path path = tiny("qwen3moe");
    uint64_t misses[2];
    for (int margin = 0; margin < 2; margin++) {
        load(path, 0.5, (sluice_options){.prefer_cached = margin, .policy = "layer-lru"});
        decode(20);
        misses[margin] = decode(20).expert_misses;
    }
    cr_assert_lt(4 * misses[1], misses[0]);
}

static void expect_distinct(void *context, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    (void)layer;
    uint32_t seen = 0, top_k = model->blueprint.shape.top_k;
    for (uint32_t rank = 0; rank < top_k; rank++)
        seen |= 1u << choices[rank];
    cr_assert_eq((uint32_t)__builtin_popcount(seen), top_k);
    *(uint32_t *)context += token_count;
}

Test(lossy, an_observer_hears_the_routers_own_choices_once)
{
    load(tiny("qwen3moe"), 0.3, (sluice_options){.expert_top_p = 0.5, .prefer_cached = 0.5});
    uint32_t row_count = 0;
    sluice_observe(model, &(sluice_observer){.route = expect_distinct, .context = &row_count});
    decode(STEPS);
    cr_assert_eq(row_count, STEPS * LAYERS);
}

/* ---- Made-up logits, for two choices in a row ---- */

static struct {
    uint32_t cached[EXPERTS], missing[EXPERTS];
    float logits[2][EXPERTS], ratings[2][EXPERTS], biases[EXPERTS];
    uint32_t choices[2][2];
    struct share shares[2][2];
    struct router router;
} rig;

static void set_up_rig(enum rating rating)
{
    load(tiny("qwen3moe"), 0.5, (sluice_options){.policy = "layer-lru"});
    decode(STEPS);
    uint32_t cached_count = 0, missing_count = 0;
    for (uint32_t expert = 0; expert < EXPERTS; expert++) {
        rig.logits[0][expert] = rig.logits[1][expert] = -20;
        *(pager_holds_expert(model->pager, 0, expert) ? &rig.cached[cached_count++] : &rig.missing[missing_count++]) =
            expert;
    }
    cr_assert(cached_count >= 2 && missing_count >= 3);
    rig.router = (struct router){.choices = *rig.choices,
                                 .shares = *rig.shares,
                                 .logits = *rig.logits,
                                 .ratings = *rig.ratings,
                                 .biases = rig.biases,
                                 .row_count = 1,
                                 .expert_count = EXPERTS,
                                 .top_k = 2,
                                 .share_count = 2,
                                 .group_count = 1,
                                 .top_groups = 1,
                                 .rating = rating,
                                 .renormalize = true,
                                 .scale = 1};
}

/* `score` is a sigmoid's value, or in proportion to a softmax's. */
static void score(uint32_t row, uint32_t expert, float score)
{
    rig.logits[row][expert] = logf(rig.router.rating == RATE_BY_SOFTMAX ? score : score / (1 - score));
}

static void route(double top_p, double margin)
{
    model->pass.lossy = (struct lossy){top_p, margin};
    model->backend->ops->route(model->backend, &rig.router);
    lossy_apply(&model->pass, 0, &rig.router);
}

#define ASSERT_ROW(row, first, second, second_weight)                              \
    cr_assert(rig.choices[row][0] == (first) && rig.choices[row][1] == (second) && \
              fabsf(rig.shares[row][1].weight - (float)(second_weight)) < 1e-5f && \
              fabsf(rig.shares[row][0].weight + rig.shares[row][1].weight - 1) < 1e-5f)

Test(lossy, top_p_keeps_the_weightiest_and_gives_them_the_whole_weight)
{
    set_up_rig(RATE_BY_SIGMOID);
    score(0, 3, 0.6f);
    score(0, 7, 0.2f);
    rig.biases[7] = 1; /* it is chosen first */
    route(0.76, 0);
    ASSERT_ROW(0, 3, 7, 0.25);
    route(0.74, 0);
    ASSERT_ROW(0, 3, 3, 0);
}

Test(lossy, a_stand_in_is_within_the_margin_and_has_its_own_weight)
{
    set_up_rig(RATE_BY_SOFTMAX);
    score(0, rig.cached[0], 12);
    score(0, rig.missing[0], 5);
    score(0, rig.missing[1], 4.5f);
    score(0, rig.cached[1], 4);
    route(0, 0.19);
    ASSERT_ROW(0, rig.cached[0], rig.missing[0], 5.0 / 17);
    route(0, 0.21);
    ASSERT_ROW(0, rig.cached[0], rig.cached[1], 4.0 / 16);
    rig.router.is_told = true;
    rig.choices[0][1] = rig.missing[0];
    route(0, 1);
    ASSERT_ROW(0, rig.cached[0], rig.missing[0], 5.0 / 17);
}

Test(lossy, an_expert_that_would_be_dropped_may_stand_in)
{
    set_up_rig(RATE_BY_SOFTMAX);
    score(0, rig.missing[0], 5);
    score(0, rig.cached[0], 4);
    route(0.5, 0.21);
    ASSERT_ROW(0, rig.cached[0], rig.cached[0], 0);
}

Test(lossy, a_large_bias_does_not_widen_the_margin_and_other_groups_stay_out)
{
    set_up_rig(RATE_BY_SIGMOID);
    for (uint32_t expert = 0; expert < EXPERTS; expert++)
        rig.biases[expert] = 8;
    score(0, rig.missing[0], 0.9f);
    score(0, rig.missing[1], 0.5f);
    score(0, rig.cached[0], 0.3f);
    rig.biases[rig.cached[0]] += 0.1f;
    route(0, 0.19);
    ASSERT_ROW(0, rig.missing[0], rig.missing[1], 0.5 / 1.4);
    route(0, 0.21);
    ASSERT_ROW(0, rig.missing[0], rig.cached[0], 0.3 / 1.2);

    uint32_t pair = 0; /* one group of two, which the cache does not have whole */
    while (pager_holds_expert(model->pager, 0, pair))
        pair += 2;
    cr_assert_lt(pair, EXPERTS);
    for (uint32_t expert = 0; expert < EXPERTS; expert++) {
        rig.biases[expert] = 0;
        score(0, expert, expert == pair ? 0.6f : expert == pair + 1 ? 0.4f : 0.39f);
    }
    rig.router.group_count = EXPERTS / 2;
    route(0, 1);
    ASSERT_ROW(0, pair, pair + 1, 0.4);
}

Test(lossy, what_another_row_needs_anyway_is_at_hand)
{
    set_up_rig(RATE_BY_SOFTMAX);
    rig.router.row_count = 2;
    score(0, rig.cached[0], 12);
    score(0, rig.missing[0], 5);
    score(0, rig.cached[1], 4);
    score(1, rig.missing[0], 3);
    score(1, rig.cached[0], 1);
    route(0, 0.3);
    ASSERT_ROW(0, rig.cached[0], rig.missing[0], 5.0 / 17);
    ASSERT_ROW(1, rig.missing[0], rig.cached[0], 0.25);
}
