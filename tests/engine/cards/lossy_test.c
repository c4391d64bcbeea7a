#include <criterion/criterion.h>
#include <stdio.h>

#include "tests/support/card_trials.h"
#include "tests/support/fake_card.h"
#include "tests/support/models.h"

TestSuite(lossy, .init = fake_cards_reset);

static struct logits converse_once(sluice_model *model)
{
    struct logits logits = converse(model);
    sluice_close(model);
    return logits;
}

Test(lossy, top_p_gives_the_cpus_bits_on_a_card_that_has_all_experts_or_some)
{
    static const char *const families[] = {"qwen35moe", "inkling"}; /* both weigh their shared FFNs */
    const sluice_options all = {.expert_top_p = 0.6, .thread_count = 1};
    sluice_options some = all;
    some.cache_limit = SLUICE_CACHE_SHARE;
    some.cache_share = 0.3;
    const struct card_layout layouts[] = {
        {.options = all}, {some, .bus = BUS_TAKES_SOME}, {some, BUS_TAKES_SOME, .trunk_stays_on_cpu = true}};
    for (size_t f = 0; f < COUNT_OF(families); f++) {
        char name[100];
        snprintf(name, sizeof name, "%s.gguf", families[f]);
        struct path path = synth_model(families[f], "Q4_K", name, 1);
        struct logits expected = converse_once(loaded_model(path.text, all));
        for (size_t i = 0; i < COUNT_OF(layouts); i++)
            cr_assert(same_bits(converse_once(load_on_cards(path.text, layouts[i])), expected), "%s, %zu", name, i);
    }
}

Test(lossy, what_a_card_holds_needs_no_stand_in)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "model.gguf", 1);
    struct card_layout layout = {.options = {.prefer_cached = 1, .thread_count = 1}};
    ASSERT_SAME_LOGITS(converse_once(load_on_cards(path.text, layout)), converse_on_cpu(path.text, NULL));
}
