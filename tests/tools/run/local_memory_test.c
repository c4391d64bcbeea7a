/* The states of local layers come out of --ram, like all else. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tools/synth/synth.h"

static struct path model;

static void skip(void)
{
    skip_if_sanitized("the sanitizer's own memory is outside any plan");
}

TestSuite(local_memory, .init = skip);

#define PLAN(...) SLUICE("plan", model.text, "--gpu", "off", "-t", "2", "--json", __VA_ARGS__)

Test(local_memory, large_states_are_planned_named_in_a_refusal_and_stay_within_ram)
{
    struct recipe recipe = recipe_of("gemma4", "tiny", "Q4_K");
    recipe.preset.shape.window.span = 8000;
    recipe.preset.shape.window.kv_head_count = 4;
    model = synth_recipe(&recipe, "model.gguf", 1);
    struct outcome refusal = PLAN("--ram", "60M", "-c", "512");
    cr_assert_eq(refusal.exit_status, 1);
    ASSERT_SAYS(refusal.err, "63.0 MiB for 4 states of its local layers");
    struct short_text ram = word_after(refusal.err, "Use --ram ");
    struct outcome plan = PLAN("--ram", ram.text, "-c", "512");
    cr_assert_eq(json_field(plan, "states") * json_field(plan, "state_bytes"), 63 * MIB);
    cr_assert_gt(json_field(PLAN("--ram", "1G"), "states"), 4);

    struct outcome outcome = SLUICE("bench", model.text, "--json", "--gpu", "off", "-t", "2", "--ram", ram.text, "-c",
                                    "512", "--depth", "400", "--prefill", "64", "--warmup", "0", "-n", "4");
    cr_assert_eq(json_field(outcome, "decode_tokens"), 4);
    cr_assert_leq(outcome.peak_rss_bytes, json_field(plan, "ram.limit_bytes"));
}

static void check_streamed_trunk(const char *family)
{
    struct recipe recipe = recipe_of(family, "tiny", "F32");
    recipe.preset.shape.layer_count = 8;
    recipe.preset.shape.width = 1024;
    recipe.preset.shape.expert_count = MIN(recipe.preset.shape.expert_count, 8);
    recipe.expert_type = recipe.preset.shape.expert_count ? "Q4_K" : NULL;
    model = synth_recipe(&recipe, "model.gguf", 1);
    struct short_text ram = word_after(PLAN("--ram", "1M", "-c", "128", "--batch", "50").err, "Use --ram ");
    struct outcome plan = PLAN("--ram", ram.text, "-c", "128", "--batch", "50");
    cr_assert_gt(json_field(plan, "ram.streamed_trunk_bytes"), json_field(plan, "trunk_bytes") / 2);
    struct outcome small = RUN(model.text, "--gpu", "off", "-t", "2", "--ram", ram.text, "-c", "128", "--batch", "50");
    struct short_text hashes[] = {logits_hash(small), logits_hash(RUN(model.text, "--gpu", "off"))};
    cr_assert_str_eq(hashes[0].text, hashes[1].text);
    cr_assert_leq(small.peak_rss_bytes, json_field(plan, "ram.limit_bytes"));
    remove(model.text);
}

Test(local_memory, a_trunk_larger_than_ram_is_streamed_for_the_same_bits_with_every_mixer)
{
    static const char *const names[] = {"qwen35", "gpt-oss", "gemma4", "deepseek2"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        check_streamed_trunk(names[i]);
}
