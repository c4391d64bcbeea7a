/* Whole models on a card, against the CPU. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "engine/model.h"
#include "engine/models/family.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"

static void need_a_card(void)
{
    if (cuda_card_count() == 0)
        cr_skip_test("needs a GPU");
}

TestSuite(gpu, .init = need_a_card);

/* A prompt, a fork in the middle of a block, and some steps of decoding. */
static struct logits converse(const char *path, sluice_options options, struct budget *budget)
{
    sluice_model *model = loaded_model(path, options);
    sluice_sequence *prompt = new_sequence(model), *answer;
    sluice_error error;
    struct logits logits = feed_text(prompt, 1, 100);
    cr_assert_eq(sluice_sequence_fork(prompt, &answer, &error), SLUICE_OK);
    for (int step = 0; step < 5; step++)
        logits = feed_text(answer, 2, 1);
    *budget = model->budget;
    sluice_sequence_free(prompt);
    sluice_sequence_free(answer);
    sluice_close(model);
    return logits;
}

static void compare_with_cpu(const char *family, const char *type, const char *extension)
{
    char name[100];
    snprintf(name, sizeof name, "%s-%s%s", family, type, extension);
    struct path path = synth_model(family, type, name, 1);
    struct budget budget;
    struct logits expected = converse(path.text, (sluice_options){0}, &budget);
    for (uint32_t percent = 1; percent <= 100; percent *= 10) {
        sluice_options options = {
            .gpu = "0", .cache_limit = SLUICE_CACHE_SHARE, .cache_share = percent / 100.0, .batch_rows = percent};
        ASSERT_SAME_LOGITS(converse(path.text, options, &budget), expected);
        cr_assert_gt(budget.vram.pinned_bytes, 0);
    }
}

Test(gpu, every_family_gives_the_cpus_bits_at_any_cache_size)
{
    for (const struct family *const *family = families; *family; family++)
        compare_with_cpu((*family)->name, "mixed", ".gguf");
}

/* These also interleave gate and up, and keep a latent head's two matrices as one. */
Test(gpu, quantized_safetensors_give_the_cpus_bits)
{
    compare_with_cpu("gpt-oss", "BF16", ""); /* its experts are MXFP4_PACKED */
    compare_with_cpu("deepseek2", "FP8", "");
    compare_with_cpu("deepseek2", "INT4_PACKED", "");
    compare_with_cpu("qwen3moe", "NVFP4_PACKED", "");
}

Test(gpu, a_weight_type_that_the_card_lacks_is_named)
{
    struct path path = synth_model("llama", "IQ2_S", "model.gguf", 1);
    sluice_model *model;
    sluice_error error;
    cr_assert_eq(sluice_open(path.text, &(sluice_options){.gpu = "0"}, &model, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "IQ2_S weights");
}

Test(gpu, a_kv_type_that_the_card_lacks_is_refused_or_left_to_the_cpu)
{
    struct path path = synth_model("llama", "F16", "model.gguf", 1);
    sluice_model *model;
    sluice_error error;
    cr_assert_eq(sluice_open(path.text, &(sluice_options){.gpu = "0", .kv = "q8"}, &model, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "Give --kv f16 or --gpu off");
    model = loaded_model(path.text, (sluice_options){.gpu = "auto", .vram_bytes = 256 * MIB, .kv = "q8"});
    cr_assert_eq(model->backend->device_bytes, 0);
    sluice_close(model);
}

Test(gpu, a_trunk_larger_than_vram_is_streamed)
{
    struct path path = synth_model("llama", "F32", "model.gguf", 1);
    struct budget budget;
    struct logits expected = converse(path.text, (sluice_options){0}, &budget);
    sluice_options options = {.gpu = "0", .vram_bytes = 8 * MIB, .context_tokens = 256};
    ASSERT_SAME_LOGITS(converse(path.text, options, &budget), expected);
    cr_assert_gt(budget.vram.streamed_bytes, 0);
}
