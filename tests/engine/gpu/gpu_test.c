/* Whole models on real cards, against the CPU. */
#include <criterion/criterion.h>

#include "tests/support/card_trials.h"
#include "tests/support/models.h"

static void need_a_card(void)
{
    if (cuda_card_count() == 0)
        cr_skip_test("needs a GPU");
}

TestSuite(gpu, .init = need_a_card);

Test(gpu, every_family_gives_the_cpus_bits_in_any_layout)
{
    check_families("0");
}

Test(gpu, quantized_safetensors_give_the_cpus_bits)
{
    check_safetensors("0");
}

Test(gpu, codebook_weights_give_the_cpus_bits)
{
    check_layouts("qwen3moe", "IQ2_S", ".gguf", "0");
}

Test(gpu, quantized_keys_and_values_give_the_cpus_bits)
{
    static const char *const names[] = {"qwen3moe", "deepseek2", "gpt-oss", "glm-dsa", "deepseek4", "inkling"};
    static const char *const types[] = {"q8", "q4"};
    for (size_t f = 0; f < COUNT_OF(names); f++) {
        struct path path = synth_model(names[f], NULL, names[f], 1);
        for (size_t t = 0; t < COUNT_OF(types); t++) {
            sluice_model *model = load_on_cards(path.text, (struct card_layout){.options.kv = types[t]});
            cr_assert(model->budget.trunk_is_on_card);
            ASSERT_SAME_LOGITS(converse(model), converse_on_cpu(path.text, types[t]));
            sluice_close(model);
        }
    }
}

Test(gpu, two_cards_give_the_cpus_bits)
{
    if (cuda_card_count() < 2)
        cr_skip_test("needs two GPUs");
    check_layouts("gpt-oss", "mixed", ".gguf", "0,1");
}
