/* What Kimi-K3, GLM-5.2, DeepSeek-V4 and Inkling have beyond the maths that the oracles check. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <unistd.h>

#include "engine/batches.h"
#include "engine/models/latent.h"
#include "engine/sequence.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"
#include "tests/support/stored.h"
#include "tools/synth/synth.h"

/* Past two coarsely compressed entries, and far past what the indexers choose. */
enum { LENGTH = 270 };

static const sluice_options plain = {.thread_count = 1, .context_tokens = 1024};
static const sluice_options uncached = {.thread_count = 1, .cache_limit = SLUICE_CACHE_SHARE};

static sluice_error error;
static sluice_model *model;
static sluice_sequence *first, *second;

static void stop(void)
{
    sluice_sequence_free(first);
    sluice_sequence_free(second);
    sluice_close(model);
    first = second = NULL;
    model = NULL;
}

TestSuite(giants, .fini = stop);

static void start(struct path path, sluice_options options)
{
    stop();
    model = loaded_model(path.text, options);
    first = new_sequence(model);
}

static struct path model_of(const char *family)
{
    scratch_remove("model.gguf");
    return synth_model(family, NULL, "model.gguf", 1);
}

static void check_cuts(const char *family, const char *kv)
{
    struct path path = model_of(family);
    start(path, (sluice_options){.thread_count = 1, .kv = kv});
    struct logits expected = feed_text(first, 1, LENGTH), logits;

    start(path,
          (sluice_options){
              .thread_count = 2, .kv = kv, .batch_rows = 37, .cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.1});
    for (size_t count = 1; count <= 15; count++)
        feed_text(first, 1, count);
    while (sluice_sequence_length(first) < 131)
        feed_text(first, 1, 1);
    cr_assert_eq(sluice_sequence_fork(first, &second, &error), SLUICE_OK);
    feed_text(first, 2, 9);
    logits = feed_text(second, 1, LENGTH - 131);
    cr_assert(same_bits(logits, expected), "%s", family);
}

Test(giants, cuts_forks_threads_and_the_cache_change_no_bit)
{
    for (const char *const *family = giant_families; *family; family++)
        check_cuts(*family, "f16");
    check_cuts("glm-dsa", "q4");
    check_cuts("deepseek4", "q8");
}

/* One of them has nothing to choose among yet, and the other completes a coarse entry. */
static void check_sharing(const char *family)
{
    start(model_of(family), plain);
    second = new_sequence(model);
    feed_text(first, 1, 9);
    feed_text(second, 2, 126);
    int32_t tokens[] = {7, 8, 9, 10, 11};
    struct logits together[2], alone;
    cr_assert(kv_table_extend(&first->table, 2) && kv_table_extend(&second->table, 3));
    cr_assert(trail_open(&first->table.trail, 11, true) && trail_open(&second->table.trail, 129, true));
    struct segment segments[] = {{&first->table, tokens, 2, together[0].values, 0},
                                 {&second->table, tokens + 2, 3, together[1].values, 0}};
    ASSERT_OK(batch_run(model, segments, 2, (struct headway){0}, inner_error(&error)));

    sluice_sequence_truncate(first, 9);
    sluice_sequence_truncate(second, 126);
    cr_assert_eq(sluice_sequence_feed(first, tokens, 2, alone.values, NULL, &error), SLUICE_OK);
    cr_assert(same_bits(together[0], alone), "%s", family);
    cr_assert_eq(sluice_sequence_feed(second, tokens + 2, 3, alone.values, NULL, &error), SLUICE_OK);
    cr_assert(same_bits(together[1], alone), "%s", family);
}

Test(giants, sequences_in_one_pass_get_the_logits_that_they_get_alone)
{
    for (const char *const *family = giant_families; *family; family++)
        check_sharing(*family);
}

/* ---- GLM-5.2 ---- */

Test(giants, glm_without_indexers_is_exact_as_far_as_it_says)
{
    struct recipe recipe = recipe_of("glm-dsa", "tiny", NULL);
    uint32_t top_k = recipe.preset.shape.index.top_k;
    listen_to_log();
    start(synth_recipe(&recipe, "whole.gguf", 1), plain);
    cr_assert_eq(logged("no indexer"), 0);
    struct logits within = feed_text(first, 1, top_k), beyond = feed_text(first, 1, 1);

    recipe.preset.shape.index.period = 0;
    start(synth_recipe(&recipe, "plain.gguf", 1), plain);
    cr_assert_eq(logged("exact for the first 24 tokens"), 1);
    ASSERT_SAME_LOGITS(feed_text(first, 1, top_k), within);
    cr_assert(!same_bits(feed_text(first, 1, 1), beyond));
}

static void write_no_list(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    latent_write(writer, naming, shape);
}

Test(giants, glms_early_ggufs_have_indexers_in_every_layer_and_no_list)
{
    struct recipe recipe = recipe_of("glm-dsa", "tiny", NULL);
    struct shape *shape = &recipe.preset.shape;
    shape->context_length = 1 << 20;
    shape->index.period = 4;
    shape->index.lead = 3;
    start(synth_recipe(&recipe, "listed.gguf", 1), plain);
    struct logits expected = feed_text(first, 1, 40);

    struct family family = glm_dsa_family;
    family.write = write_no_list;
    recipe.family = &family;
    shape->index.period = 1;
    start(synth_recipe(&recipe, "copied.gguf", 1), plain);
    ASSERT_SAME_LOGITS(feed_text(first, 1, 40), expected);

    shape->context_length = 202752; /* GLM-5's, whose layers do not share */
    start(synth_recipe(&recipe, "older.gguf", 1), plain);
    cr_assert(!same_bits(feed_text(first, 1, 40), expected));
}

/* ---- DeepSeek-V4 ---- */

Test(giants, the_experts_of_hashed_layers_are_read_before_they_are_asked_for)
{
    struct recipe recipe = recipe_of("deepseek4", "tiny", NULL);
    recipe.preset.shape.hashed_layer_count = recipe.preset.shape.layer_count;
    start(synth_recipe(&recipe, "model.gguf", 1), uncached);
    for (int step = 0; step < 8; step++)
        feed_text(first, 1, 1);
    sluice_stats stats = sluice_get_stats(model);
    cr_assert_gt(stats.prefetched_misses, stats.expert_misses / 2);
    cr_assert_eq(stats.wasted_bytes, 0);
}

/* Gives token 0 those experts, and returns whether it can be fed. */
static bool runs_with_choices(struct path path, const int32_t choices[4])
{
    start(path, uncached);
    int file = open(path.text, O_WRONLY);
    off_t offset = (off_t)blueprint_matrix(&model->blueprint, ROLE_CHOICE_TABLE, 0, 0)->offset;
    cr_assert(pwrite(file, choices, 4 * sizeof *choices, offset) > 0 && close(file) == 0);
    start(path, uncached);
    struct logits logits;
    return sluice_sequence_feed(first, (int32_t[]){0}, 1, logits.values, NULL, &error) == SLUICE_OK;
}

Test(giants, a_table_may_repeat_an_expert_but_not_name_one_that_is_absent)
{
    struct path path = model_of("deepseek4");
    cr_assert(runs_with_choices(path, (int32_t[]){31, 31, 5, 31}), "%s", error.message);
    cr_assert(!runs_with_choices(path, (int32_t[]){1, 2, 3, 32}));
    ASSERT_SAYS(error.message, "beyond the model's 32, so ");
    cr_assert(!runs_with_choices(path, (int32_t[]){-1, 2, 3, 4}));
    ASSERT_SAYS(error.message, "model.gguf is damaged");
}

/* ---- Inkling ---- */

Test(giants, the_padding_of_a_vocabulary_is_never_sampled)
{
    struct recipe recipe = recipe_of("inkling", "tiny", NULL);
    recipe.preset.shape.true_vocabulary_size = 500;
    start(synth_recipe(&recipe, "model.gguf", 1), plain);
    sluice_sampler *sampler;
    cr_assert_eq(sluice_sampler_create(model, &(sluice_sampling){0}, &sampler, &error), SLUICE_OK);
    struct logits logits = {.values = {[499] = 1, [500] = 2, [511] = 3}};
    cr_expect_eq(sluice_sample(sampler, first, logits.values), 499);
    sluice_sampler_free(sampler);
}
