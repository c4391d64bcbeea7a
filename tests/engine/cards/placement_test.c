/* Which part of a model goes to which fake card, and what is said about it. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/card_trials.h"
#include "tests/support/fake_card.h"
#include "tests/support/models.h"

static char said[4096];
static sluice_error error;

static void note_log(void *context, const char *line)
{
    (void)context;
    snprintf(said + strlen(said), sizeof said - strlen(said), "%s\n", line);
}

static void set_up(void)
{
    fake_cards_reset();
    sluice_set_log(note_log, NULL);
}

TestSuite(placement, .init = set_up);

static sluice_model *open_family(const char *family, sluice_options options)
{
    sluice_model *model;
    struct path path = scratch_path("%s", family);
    if (access(path.text, F_OK) != 0)
        synth_model(family, NULL, family, 1);
    said[0] = '\0';
    options.census = SLUICE_CENSUS_IGNORE;
    return sluice_open(path.text, &options, &model, &error) == SLUICE_OK ? model : NULL;
}

enum use { REFUSED, UNUSED, EXPERTS_ONLY, TRUNK };

static enum use use_of_card(const char *family, sluice_options options)
{
    sluice_model *model = open_family(family, options);
    enum use use = !model                           ? REFUSED
                   : model->budget.trunk_is_on_card ? TRUNK
                   : model->budget.card_count       ? EXPERTS_ONLY
                                                    : UNUSED;
    sluice_close(model);
    return use;
}

Test(placement, auto_takes_a_card_only_with_vram)
{
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){0}), UNUSED);
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.vram_bytes = 100 * MIB}), TRUNK);
    cr_assert_str_empty(said);
}

Test(placement, auto_leaves_an_untried_back_end_alone)
{
    fake_cards->is_untried = true;
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.vram_bytes = 100 * MIB}), UNUSED);
    ASSERT_SAYS(said, "Give --gpu 0 to try it.");
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.gpu = "0", .vram_bytes = 100 * MIB}), TRUNK);
}

Test(placement, a_card_that_cannot_help_is_left_in_one_line_or_refused)
{
    fake_cards->lacking_types = UINT32_MAX;
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.vram_bytes = 100 * MIB}), UNUSED);
    ASSERT_SAYS(said, "the CPU does the work. The GPU has no kernels for this model's");
    cr_assert_eq(strchr(said, '\n')[1], '\0');
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.gpu = "0"}), REFUSED);
    ASSERT_SAYS(error.message, "Give --gpu off");

    fake_cards->lacking_types = 0;
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.vram_bytes = 1024}), UNUSED);
    ASSERT_SAYS(said, "of VRAM is too little");
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.gpu = "0", .vram_bytes = 2 * GIB}), REFUSED);
    ASSERT_SAYS(error.message, "has only 1.0 GiB free");
}

Test(placement, a_card_slower_than_the_cpu_takes_only_experts)
{
    fake_cards->is_slow = true;
    cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.gpu = "0"}), EXPERTS_ONLY);
    ASSERT_SAYS(said, "takes only experts. The fake card 0 goes through weights at 15 GB/s, and the CPU at 40");
    cr_assert_eq(use_of_card("llama", (sluice_options){.vram_bytes = 100 * MIB}), UNUSED);
    cr_assert_eq(use_of_card("llama", (sluice_options){.gpu = "0"}), TRUNK);
}

Test(placement, a_context_too_large_for_the_card_stays_in_ram)
{
    sluice_options options = {.gpu = "0", .vram_bytes = 100 * MIB, .batch_rows = 8};
    sluice_model *model = open_family("qwen3moe", options);
    options.context_tokens = model->blueprint.shape.context_length;
    options.vram_bytes = kv_blocks_for(options.context_tokens) * model->budget.kv_block_bytes;
    sluice_close(model);
    cr_assert_eq(use_of_card("qwen3moe", options), EXPERTS_ONLY);
    ASSERT_SAYS(said, "or a smaller --ctx");
}

Test(placement, vram_bounds_all_that_is_taken_with_the_drivers_part)
{
    fake_cards->driver_bytes = 30 * MIB;
    fake_cards->is_timed = true;
    for (uint64_t mib = 34; mib <= 70; mib += 12) {
        fake_cards->most_allocated_bytes = 0;
        sluice_model *model =
            open_family("qwen35moe", (sluice_options){.gpu = "0", .vram_bytes = mib * MIB, .ram_bytes = GIB});
        cr_assert(model, "%s", error.message);
        const struct split_rates *rates = &model->processors.all[card_processor(0)].rates;
        cr_assert(isnormal(rates->bus_s) && isnormal(rates->cpu.token_s) && isnormal(rates->card.fetch_s));
        cr_assert_eq(sluice_load(model, NULL, &error), SLUICE_OK, "%s", error.message);
        converse(model);
        cr_assert_leq(fake_cards->most_allocated_bytes + fake_cards->driver_bytes, mib * MIB);
        sluice_close(model);
    }
}

Test(placement, a_second_card_adds_its_memory_to_the_cache)
{
    sluice_options options = {.gpu = "0", .vram_bytes = 30 * MIB, .context_tokens = 128};
    sluice_model *model = open_family("qwen3moe", options);
    double alone = model->budget.vram_share;
    sluice_close(model);
    options.gpu = "0, 1";
    model = open_family("qwen3moe", options);
    const struct tier_plan *first = &model->budget.cards[0].tier, *second = &model->budget.cards[1].tier;
    cr_assert(alone > 0 && model->budget.vram_share > 1.5 * alone, "%f, %f", alone, model->budget.vram_share);
    cr_assert(first->layer_count == second->first_layer && second->pinned_bytes == 0);
    ASSERT_SAYS(processors_name(&model->processors).text, "fake card 0 + fake card 1 + ");
    sluice_close(model);
    cr_assert_eq(use_of_card("llama", options), TRUNK);
    ASSERT_SAYS(said, "All cards but the first are skipped");
}

Test(placement, a_wrong_list_of_cards_is_refused)
{
    static const char *const cases[][2] = {
        {"", "cards' numbers"},   {"0,", "cards' numbers"},  {"0;1", "cards' numbers"},
        {"-1", "cards' numbers"}, {"0,1,0", "card 0 twice"}, {"0,1,2,3,4,5,6,7,8", "up to 8 cards"},
        {"0,5", "no GPU 5"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_eq(use_of_card("qwen3moe", (sluice_options){.gpu = cases[i][0]}), REFUSED);
        ASSERT_SAYS(error.message, cases[i][1]);
    }
}
