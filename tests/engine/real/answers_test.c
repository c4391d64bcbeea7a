/* Trained models against transformers in float32. A test is skipped unless its model has been downloaded. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"
#include "tools/synth/synth.h"

/* Of a logit. Keys and values are halves here, which can tip a close choice of experts. */
static const double tolerance = 0.1;

enum { TOKEN_LIMIT = 32 };

static void require_downloaded(const char *name)
{
    struct error error;
    struct checkpoint *checkpoint = NULL;
    if (checkpoint_open(name, &checkpoint, &error) != OK)
        cr_skip_test("needs `sluice pull %s`", name);
    checkpoint_close(checkpoint);
}

static size_t prompt_tokens(const sluice_model *model, const json_t *example, int32_t tokens[TOKEN_LIMIT])
{
    sluice_error error;
    const char *prompt = json_string_value(json_object_get(example, "prompt"));
    int32_t *found = NULL;
    size_t found_count = 0, count = tokens_from_json(json_object_get(example, "tokens"), tokens, TOKEN_LIMIT);
    cr_assert(sluice_tokenize(model, prompt, strlen(prompt), 0, &found, &found_count, &error) == SLUICE_OK, "%s",
              error.message);
    cr_assert(found_count == count && memcmp(found, tokens, count * sizeof *tokens) == 0, "%s", prompt);
    free(found);
    return count;
}

static void expect_answer(sluice_model *model, const json_t *example)
{
    sluice_error error;
    sluice_sequence *sequence = NULL;
    sluice_sampler *greedy = NULL;
    cr_assert(sluice_sequence_create(model, &sequence, &error) == SLUICE_OK, "%s", error.message);
    cr_assert(sluice_sampler_create(model, &(sluice_sampling){0}, &greedy, &error) == SLUICE_OK, "%s", error.message);
    float *logits = calloc(sluice_vocabulary_size(model), sizeof *logits);
    int32_t tokens[TOKEN_LIMIT];
    size_t count = prompt_tokens(model, example, tokens), index = 0;
    double worst = 0;
    json_t *step = NULL;
    json_array_foreach (json_object_get(example, "steps"), index, step) {
        cr_assert(sluice_sequence_feed(sequence, tokens, count, logits, NULL, &error) == SLUICE_OK, "%s",
                  error.message);
        size_t best_count = tokens_from_json(json_object_get(step, "tokens"), tokens, TOKEN_LIMIT);
        for (size_t i = 0; i < best_count; i++)
            worst = fmax(
                worst, fabs(logits[tokens[i]] - json_number_value(json_array_get(json_object_get(step, "logits"), i))));
        cr_expect_eq(sluice_sample(greedy, sequence, logits), tokens[0], "step %zu", index);
        count = 1;
    }
    cr_log_info("Logits are off by up to %.4f.", worst);
    cr_expect(index > 0 && worst < tolerance, "Logits are off by up to %.4f.", worst);
    free(logits);
    sluice_sampler_free(greedy);
    sluice_sequence_free(sequence);
}

/* Returns what the run counted. */
static sluice_stats expect_answers(const char *path, const char *fixture_name, uint64_t ram_bytes)
{
    json_t *fixture = oracle_fixture(fixture_name), *example = NULL;
    sluice_model *model = load_on_cpu(path, ram_bytes);
    size_t index = 0;
    json_array_foreach (json_object_get(fixture, "cases"), index, example)
        expect_answer(model, example);
    sluice_stats stats = sluice_get_stats(model);
    sluice_close(model);
    json_decref(fixture);
    return stats;
}

#define GRANITE "ibm-granite/granite-3.1-1b-a400m-instruct"
#define SMOLLM2 "HuggingFaceTB/SmolLM2-135M-Instruct"

Test(real, granite_streams_and_answers_as_in_transformers)
{
    require_downloaded(GRANITE);
    sluice_stats stats = expect_answers(GRANITE, "granite.json", GIB);
    cr_expect(stats.expert_misses > UINT64_C(24) * 32, "No expert was read twice.");
}

Test(real, smollm2_answers_as_in_transformers)
{
    require_downloaded(SMOLLM2);
    expect_answers(SMOLLM2, "smollm2.json", GIB);
}

Test(real, upcycled_smollm2_answers_as_the_original)
{
    struct error error;
    require_downloaded(SMOLLM2);
    struct path path = scratch_path("upcycled");
    ASSERT_OK(synth_upcycle(SMOLLM2, 4, 1, &(struct destination){.path = path.text}, &error));
    cr_expect(expect_answers(path.text, "smollm2.json", GIB).expert_misses > 0);
}
