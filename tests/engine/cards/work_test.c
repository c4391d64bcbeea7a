/* Whole models on fake cards: who computes what, and that it changes no bit. */
#include <criterion/criterion.h>

#include "tests/support/card_trials.h"
#include "tests/support/fake_card.h"
#include "tests/support/models.h"

TestSuite(work, .init = fake_cards_reset);

static const sluice_options a_third = {.cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.3};

Test(work, every_family_gives_the_cpus_bits_in_any_layout)
{
    check_families("0");
}

Test(work, quantized_safetensors_give_the_cpus_bits)
{
    check_safetensors("0");
}

Test(work, two_cards_give_the_cpus_bits)
{
    check_layouts("gpt-oss", "mixed", ".gguf", "0,1");
    check_layouts("qwen3moe", "NVFP4_PACKED", "", "1,0");
    cr_assert(fake_cards[0].product_count > 0 && fake_cards[1].product_count > 0);
}

struct tally {
    uint64_t cpu_products, card_products, sent_bytes, waits, allocations;
};

static struct tally decode(sluice_model *model, unsigned step_count)
{
    sluice_sequence *sequence = new_sequence(model);
    struct fake_card before = fake_cards[0];
    fake_cpu_product_count = 0;
    for (unsigned step = 0; step < step_count; step++)
        feed_text(sequence, 1, 1);
    struct tally tally = {fake_cpu_product_count, fake_cards->product_count - before.product_count,
                          fake_cards->sent_bytes - before.sent_bytes, fake_cards->wait_count - before.wait_count,
                          fake_cards->allocation_count - before.allocation_count};
    sluice_sequence_free(sequence);
    sluice_close(model);
    return tally;
}

Test(work, the_bus_decides_who_computes_on_what_the_card_lacks)
{
    struct path path = synth_model("qwen3moe", NULL, "model.gguf", 1);
    struct tally all = decode(load_on_cards(path.text, (struct card_layout){a_third, .bus = BUS_TAKES_ALL}), 8),
                 some = decode(load_on_cards(path.text, (struct card_layout){a_third, .bus = BUS_TAKES_SOME}), 8),
                 none = decode(load_on_cards(path.text, (struct card_layout){a_third, .bus = BUS_TAKES_NONE}), 8);
    cr_assert(all.cpu_products == 0 && some.cpu_products > 0 && none.cpu_products > some.cpu_products);
    cr_assert(none.sent_bytes == 0 && some.sent_bytes > 0 && all.sent_bytes > some.sent_bytes);
    cr_assert_eq(all.allocations + some.allocations + none.allocations, 0);
}

Test(work, a_shared_layer_waits_for_the_card_once)
{
    enum { STEPS = 8, WAITS_OUTSIDE_LAYERS = 3 };
    struct path path = synth_model("qwen3moe", NULL, "model.gguf", 1);
    struct card_layout layout = {a_third, .bus = BUS_TAKES_SOME};
    layout.options.prefetch = "off"; /* a guess is a wait of its own */
    sluice_model *model = load_on_cards(path.text, layout);
    uint32_t layer_count = model->blueprint.shape.layer_count;
    struct tally tally = decode(model, STEPS);
    cr_assert(tally.cpu_products > 0 && tally.card_products > 0);
    cr_assert_leq(tally.waits, STEPS * (layer_count + WAITS_OUTSIDE_LAYERS));
}

Test(work, a_trunk_that_the_card_lacks_stays_off_a_slow_bus)
{
    struct path path = synth_model("llama", "Q8_0", "model.gguf", 1);
    struct tally tally =
        decode(load_on_cards(path.text, (struct card_layout){.bus = BUS_TAKES_NONE, .lacks_trunk = true}), 2);
    cr_assert(tally.cpu_products > 0 && tally.card_products > 0 && tally.sent_bytes == 0);
}

static void check_failures(const char *path, struct card_layout layout, unsigned card)
{
    static const int32_t tokens[] = {5, 6, 7, 8, 9};
    struct logits expected = converse_on_cpu(path, NULL), logits;
    sluice_model *model = load_on_cards(path, layout);
    sluice_error error;
    sluice_status result = SLUICE_FAILED;
    unsigned failure_count = 0;
    for (unsigned wait = 1; result != SLUICE_OK; wait += 1 + wait / 8) {
        sluice_sequence *sequence = new_sequence(model);
        fake_cards[card].waits_until_failure = wait;
        result = sluice_sequence_feed(sequence, tokens, COUNT_OF(tokens), logits.values, NULL, &error);
        if (result != SLUICE_OK)
            ASSERT_SAYS(error.message, "fell off the bus");
        failure_count += result != SLUICE_OK;
        fake_cards[card].waits_until_failure = 0;
        sluice_sequence_free(sequence);
    }
    cr_assert_gt(failure_count, 2);
    ASSERT_SAME_LOGITS(converse(model), expected);
    sluice_close(model);
}

Test(work, a_card_that_fails_at_any_moment_ends_the_request_and_spoils_nothing)
{
    struct path path = synth_model("qwen3moe", NULL, "model.gguf", 1);
    check_failures(path.text, (struct card_layout){a_third, BUS_TAKES_SOME, .lacks_trunk = true}, 0);
    check_failures(path.text, (struct card_layout){a_third, BUS_TAKES_SOME, .trunk_stays_on_cpu = true}, 0);
    struct card_layout both = {a_third, .bus = BUS_TAKES_SOME};
    both.options.gpu = "0,1";
    check_failures(path.text, both, 1);
}
