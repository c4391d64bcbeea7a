/* The tiers of cards and RAM, as one cache. */
#include "tests/support/pager_rig.h"

TestSuite(cards, .init = rig_lay_out_alike, .fini = rig_clean_up);

static unsigned count_on_cpu(uint32_t layer, uint32_t first)
{
    unsigned count = 0;
    rig_request(layer, rig_choices(first, 1), 1);
    for (uint32_t expert = first; expert < first + TOP_K; expert++)
        count += pager_processor_of(rig.pager, expert) == ON_CPU;
    ASSERT_DONE(rig_drain());
    return count;
}

/* The higher an expert's number, the hotter. */
static const float *rising_prior(void)
{
    static float prior[ALL_EXPERTS];
    for (uint32_t i = 0; i < ALL_EXPERTS; i++)
        prior[i] = (float)(i % EXPERT_COUNT) / EXPERT_COUNT;
    return prior;
}

Test(cards, the_card_starts_with_the_hottest_and_a_short_ram_with_the_next)
{
    rig_start((struct rig_setup){AMPLE, AMPLE, {.share = 0.25, .prior = rising_prior()}, .bus = RIG_BUS_USELESS});
    rig_settle();
    cr_assert_eq(rig_held_count(), ALL_EXPERTS / 2);
    cr_assert_eq(count_on_cpu(1, EXPERT_COUNT - TOP_K), 0);
    cr_assert_eq(count_on_cpu(1, EXPERT_COUNT / 2 + TOP_K), TOP_K);
    cr_assert_eq(pager_stats(rig.pager).expert_misses, 0);
}

Test(cards, what_the_policy_drops_serves_until_another_takes_its_slot)
{
    struct keeping keeping = {"layer-lru", 1, .prior = rising_prior(), .idle_vram = 0.75};
    rig_start((struct rig_setup){AMPLE, AMPLE, keeping, .bus = RIG_BUS_USELESS});
    size_t copied_bytes = rig.copied_bytes;
    for (uint32_t first = 0; first < EXPERT_COUNT / 2; first += TOP_K)
        cr_assert_eq(count_on_cpu(0, first), TOP_K);
    cr_assert_eq(count_on_cpu(0, EXPERT_COUNT - TOP_K), 0);
    cr_assert_eq(rig.copied_bytes, copied_bytes);
}

Test(cards, experts_in_use_move_up)
{
    rig_start((struct rig_setup){
        AMPLE, AMPLE, {.share = 1, .prior = rising_prior(), .idle_vram = 0.75}, .bus = RIG_BUS_EVEN});
    rig_settle();
    cr_assert_gt(count_on_cpu(0, 0), 0);
    for (int step = 0; step < 8; step++)
        count_on_cpu(0, 0);
    cr_assert_eq(count_on_cpu(0, 0), 0);
    cr_assert_eq(pager_stats(rig.pager).expert_misses, 0);
}

static uint64_t misses_of(struct rig_setup setup)
{
    rig_start(setup);
    for (uint64_t pass = 0; pass < 300; pass++)
        ASSERT_DONE(rig_pass(pass, 1, NO_GUESSES));
    return pager_stats(rig.pager).expert_misses;
}

Test(cards, a_card_and_a_short_ram_miss_about_as_often_as_one_cache_of_their_size)
{
    uint64_t joint = misses_of((struct rig_setup){AMPLE, AMPLE, {.share = 0.25}, .bus = RIG_BUS_EVEN});
    struct cache_usage ram, vram;
    pager_usage(rig.pager, &ram, &vram);
    cr_assert_eq(rig_held_count() * rig.table.sizes.expert_bytes[0], ram.held_bytes + vram.held_bytes);
    uint64_t single = misses_of((struct rig_setup){AMPLE, NONE, .keeping = {.share = 0.5}});
    cr_assert_leq(joint, single + single / 5);
}

Test(cards, the_cpu_gets_its_pieces_while_copies_are_under_way)
{
    rig_start((struct rig_setup){AMPLE, LEAST, {.share = 1}, .bus = RIG_BUS_EVEN});
    rig_settle();
    rig.bus_is_stalled = true;
    pager_request_experts(rig.pager, 0, rig_choices(EXPERT_COUNT - TOP_K, 1), 1);
    struct pieces pieces;
    ASSERT_DONE(pager_next(rig.pager, &pieces, &rig.error));
    cr_assert(pieces.count > 0 && pieces.items[0].processor == ON_CPU && rig_copies_under_way() > 0);
    pager_abandon(rig.pager);
    cr_assert_eq(rig_copies_under_way(), 0);
}

Test(cards, a_large_batch_sends_the_next_layer_once_its_own_is_done)
{
    rig_start((struct rig_setup){AMPLE, HALF_EXPERTS, {.share = 1}, .has_guests = true});
    rig_settle();
    pager_begin_pass(rig.pager, LARGE_BATCH);
    struct guess guess = {1, LARGE_BATCH, 1, false};
    rig.bus_is_stalled = true;
    rig_request(0, rig_choices(0, LARGE_BATCH), LARGE_BATCH);
    cr_assert(pager_wants_guess(rig.pager, guess, 1));
    pager_guess(rig.pager, guess, rig_choices(0, LARGE_BATCH));
    ASSERT_DONE(rig_drain());
    cr_assert_gt(rig_copies_under_way(), 0);
    size_t before = rig.copied_bytes;
    ASSERT_DONE(rig_fetch_experts(1, 0, LARGE_BATCH));
    cr_assert_leq(rig.copied_bytes - before, EXPERT_COUNT * page_bytes(&rig.table.pages[DENSE_COUNT]));
    pager_end_pass(rig.pager);
    cr_assert_eq(rig_copies_under_way(), 0);
}

Test(cards, vram_that_is_to_stay_idle_holds_nothing_stale)
{
    rig_start((struct rig_setup){AMPLE, AMPLE, .keeping = {.share = 0.5, .idle_vram = 0.75}});
    for (uint64_t pass = 0; pass < 40; pass++)
        ASSERT_DONE(rig_pass(pass, 1, NO_GUESSES));
    struct cache_usage ram, vram;
    pager_usage(rig.pager, &ram, &vram);
    cr_assert_eq(vram.held_bytes, ALL_EXPERTS / 8 * rig.table.sizes.expert_bytes[0]);
}

Test(cards, each_of_two_serves_its_own_layers)
{
    rig_start((struct rig_setup){AMPLE, AMPLE, {.share = 1}, .has_second_card = true});
    for (uint32_t layer = 0; layer < LAYER_COUNT; layer++) {
        cr_assert_eq(count_on_cpu(layer, 0), 0);
        cr_assert_eq(pager_processor_of(rig.pager, 0), card_processor(layer > 0));
    }
}
