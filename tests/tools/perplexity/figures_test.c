/* The figures, against the same worked out from tokens that are fed one by one; and what it takes to get them. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/engine.h"
#include "tests/tools/perplexity/rig.h"
#include "tools/perplexity/forecast.h"
#include "tools/synth/synth.h"

static sluice_error error;

enum { LENGTH = 21, CHUNK_COUNT = 3, SCORED = CHUNK_COUNT * 10, TEXT_TOKENS = CHUNK_COUNT * LENGTH + 9 };

struct slow_run {
    double log_probabilities[SCORED][TINY_VOCABULARY];
    double losses[SCORED];
    int tops[SCORED];
};

static void note_row(struct slow_run *run, size_t row, const float *logits, int32_t next_token)
{
    double total = 0;
    for (int token = 0; token < TINY_VOCABULARY; token++) {
        total += exp((double)logits[token]);
        run->tops[row] = logits[token] > logits[run->tops[row]] ? token : run->tops[row];
    }
    for (int token = 0; token < TINY_VOCABULARY; token++)
        run->log_probabilities[row][token] = logits[token] - log(total);
    run->losses[row] = -run->log_probabilities[row][next_token];
}

static void run_slowly(struct path path, struct path text, bool has_bos, struct slow_run *run)
{
    sluice_model *model = loaded_model(path.text, (sluice_options){.thread_count = 1});
    sluice_sequence *sequence = new_sequence(model);
    char digits[TEXT_TOKENS];
    int32_t *tokens;
    size_t count, size = read_start(text, digits, sizeof digits), row = 0;
    cr_assert_eq(sluice_tokenize(model, digits, size, SLUICE_ADD_BOS, &tokens, &count, &error), SLUICE_OK);
    cr_assert_eq(count, (size_t)TEXT_TOKENS + has_bos);
    for (int32_t *chunk = tokens; chunk + LENGTH <= tokens + count; chunk += LENGTH) {
        chunk[0] = has_bos ? TINY_VOCABULARY - 1 : chunk[0];
        sluice_sequence_truncate(sequence, 0);
        for (size_t at = 0; at + 1 < LENGTH; at++) {
            struct logits logits;
            cr_assert_eq(sluice_sequence_feed(sequence, chunk + at, 1, logits.values, NULL, &error), SLUICE_OK);
            if (at >= LENGTH / 2)
                note_row(run, row++, logits.values, chunk[at + 1]);
        }
    }
    cr_assert_eq(row, SCORED);
    free(tokens);
    sluice_sequence_free(sequence);
    sluice_close(model);
}

static double mean_of(const double *values)
{
    double sum = 0;
    for (size_t i = 0; i < SCORED; i++)
        sum += values[i];
    return sum / SCORED;
}

static double error_of(const double *values)
{
    double squares = 0;
    for (size_t i = 0; i < SCORED; i++)
        squares += pow(values[i] - mean_of(values), 2);
    return sqrt(squares / (SCORED - 1) / SCORED);
}

Test(figures, perplexity_is_that_of_each_chunks_second_half_with_bos_or_without)
{
    struct path model = synth_model("granitemoe", "Q8_0", "m.gguf", 1), text = write_digits("t.txt", TEXT_TOKENS, 1);
    static struct slow_run slow[2];
    for (int has_bos = 0; has_bos < 2; has_bos++) {
        if (has_bos)
            switch_bos_on(model);
        run_slowly(model, text, has_bos, &slow[has_bos]);
        struct outcome outcome = SCORE(model, text, "-c", "21");
        double perplexity = exp(mean_of(slow[has_bos].losses));
        ASSERT_CLOSE(json_field(outcome, "perplexity"), perplexity);
        ASSERT_CLOSE(json_field(outcome, "perplexity_error"), perplexity * error_of(slow[has_bos].losses));
        cr_assert(json_field(outcome, "scored_tokens") == SCORED && json_field(outcome, "chunks") == CHUNK_COUNT);
    }
    cr_assert_gt(fabs(mean_of(slow[0].losses) - mean_of(slow[1].losses)), 1e-4, "BOS should matter");
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

Test(figures, divergence_and_agreement_are_those_of_the_whole_distributions)
{
    struct path first = synth_model("llama", "Q8_0", "a.gguf", 1), second = synth_model("llama", "Q4_K", "b.gguf", 1);
    struct path text = write_digits("t.txt", TEXT_TOKENS, 1), saved = scratch_path("a.logits");
    static struct slow_run p, q;
    run_slowly(first, text, false, &p);
    run_slowly(second, text, false, &q);
    double divergences[SCORED] = {0}, agreements[SCORED], added[SCORED];
    for (size_t row = 0; row < SCORED; row++) {
        for (size_t t = 0; t < TINY_VOCABULARY; t++)
            divergences[row] +=
                exp(p.log_probabilities[row][t]) * (p.log_probabilities[row][t] - q.log_probabilities[row][t]);
        agreements[row] = p.tops[row] == q.tops[row];
        added[row] = q.losses[row] - p.losses[row];
    }
    qsort(divergences, SCORED, sizeof *divergences, ascending);
    cr_assert_gt(divergences[0], 1e-3);

    cr_assert_eq(SCORE(first, text, "-c", "21", "--save", saved.text).exit_status, 0);
    struct outcome outcome = SCORE(second, text, "-c", "21", "--against", saved.text);
    const struct {
        const char *field;
        double value;
    } expected[] = {
        {"against.perplexity", exp(mean_of(p.losses))},
        {"against.ratio", exp(mean_of(added))},
        {"against.ratio_error", exp(mean_of(added)) * error_of(added)},
        {"against.kl_mean", mean_of(divergences)},
        {"against.kl_error", error_of(divergences)},
        {"against.kl_p50", divergences[14]},
        {"against.kl_p90", divergences[26]},
        {"against.kl_p99", divergences[29]},
        {"against.kl_max", divergences[29]},
        {"against.top1_agreement", mean_of(agreements)},
        {"against.top1_error", error_of(agreements)},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        cr_assert_float_eq(json_field(outcome, expected[i].field), expected[i].value, 1e-3 * expected[i].value,
                           "%s: %s", expected[i].field, outcome.out);
}

/* Zipf's law, steep as in a trained model. */
Test(figures, a_digest_of_a_large_vocabulary_is_small_and_loses_little)
{
    enum { SIZE = 260000 };
    static float p[SIZE], q[SIZE], weights[2][SIZE];
    static struct likely_token likely[SIZE];
    for (uint32_t token = 0; token < SIZE; token++) {
        p[token] = 30 - 1.7f * logf((float)(token * UINT64_C(7919) % SIZE + 1));
        q[token] = p[token] + (float)(scramble(token) % 1000) / 1000;
    }
    struct forecast saved = forecast_make(p, SIZE, weights[0]), other = forecast_make(q, SIZE, weights[1]);
    struct digest digest = {.likely = likely};
    forecast_digest(&saved, 5, &digest);
    double exact = 0;
    for (uint32_t token = 0; token < SIZE; token++)
        exact += exp(forecast_log_probability(&saved, token)) *
                 (forecast_log_probability(&saved, token) - forecast_log_probability(&other, token));
    cr_assert_lt(digest.count, SIZE / 50);
    cr_assert_lt(forecast_divergence(&saved, &digest), 1e-7);
    cr_assert_float_eq(forecast_divergence(&other, &digest), exact, exact / 100);

    q[0] = 500; /* all other weights become 0 */
    other = forecast_make(q, SIZE, weights[1]);
    cr_assert(isfinite(forecast_divergence(&other, &digest)));
}

static void check_batches_and_cache(const char *family)
{
    struct path model = synth_model(family, "Q4_K", "m.gguf", 1), text = write_digits("t.txt", 3 * 70, 1);
    struct path saved = scratch_path("m.logits");
    cr_assert_eq(SCORE(model, text, "-c", "70", "--save", saved.text).exit_status, 0);
    static const char *const flags[] = {"--batch=17", "--batch=256", "--cache=10%"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        struct outcome outcome = SCORE(model, text, "-c", "70", "--against", saved.text, flags[i]);
        cr_assert_lt(json_field(outcome, "against.kl_max"), 1e-7, "%s", flags[i]);
        cr_assert(json_field(outcome, "against.ratio_error") == 0 &&
                  json_field(outcome, "against.top1_agreement") == 1);
    }
    cr_assert_neq(access(scratch_path("state/census").text, F_OK), 0);
}

Test(figures, batches_and_the_cache_change_nothing)
{
    check_batches_and_cache("qwen3moe");
}

Test(figures, each_chunk_has_its_own_recurrent_state)
{
    check_batches_and_cache("qwen35moe");
}

Test(figures, each_chunk_has_its_own_windows)
{
    check_batches_and_cache("gemma4");
}

Test(figures, several_chunks_read_a_streamed_model_once)
{
    struct path model = synth_model("qwen3moe", "Q4_K", "m.gguf", 1), text = write_digits("t.txt", 4 * 64, 1);
    double model_bytes = json_field(SLUICE("plan", model.text, "--gpu", "off", "--json"), "expert_bytes");
    cr_assert_lt(json_field(SCORE(model, text, "-c", "64", "--cache", "0"), "read_bytes"), 1.6 * model_bytes);
    cr_assert_gt(json_field(SCORE(model, text, "-c", "64", "--cache", "0", "--batch", "64"), "read_bytes"),
                 1.6 * model_bytes);
}

Test(figures, the_bytes_for_each_token_are_those_of_its_experts)
{
    struct path model = synth_model("qwen3moe", "Q4_K", "m.gguf", 1), text = write_digits("t.txt", 2 * 16, 1);
    double one_in_each_layer = json_field(SLUICE("plan", model.text, "--gpu", "off", "--json"), "expert_bytes") / 32;
    struct outcome outcome =
        SCORE(model, text, "-c", "16", "--cache", "0", "--batch", "1", "--prefetch", "off", "--expert-top-p", "0.01");
    cr_assert_float_eq(json_field(outcome, "read_bytes_per_token") / one_in_each_layer, 1, 0.15);
}

Test(figures, the_logits_of_a_large_vocabulary_stay_within_ram)
{
    skip_if_sanitized("the sanitizer's own memory would count");
    struct recipe recipe = recipe_of("qwen3moe", "tiny", "Q4_K");
    recipe.preset.shape.vocabulary_size = 100000; /* a chunk's logits take 100 MB */
    struct path model = synth_recipe(&recipe, "m.gguf", 1), text = write_digits("t.txt", 512, 1);
    struct outcome outcome = SCORE(model, text, "--ram", "80M");
    cr_assert_eq(json_field(outcome, "scored_tokens"), 255);
    cr_assert_leq(outcome.peak_rss_bytes, 80 * MIB);
}
