/* Reads that nobody waits for: stocking and guesses. */
#include "tests/support/pager_rig.h"

TestSuite(foresight, .init = rig_lay_out_alike, .fini = rig_clean_up);

Test(foresight, a_full_sized_cache_ends_up_whole)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 1}, .has_guests = true});
    rig_settle();
    cr_assert_eq(rig_held_count(), ALL_EXPERTS);
}

Test(foresight, an_idle_cache_fills_with_the_hottest)
{
    static float prior[ALL_EXPERTS];
    for (uint32_t i = 0; i < ALL_EXPERTS; i++)
        prior[i] = (float)(i % EXPERT_COUNT) / EXPERT_COUNT;
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 0.25, .prior = prior}, .has_guests = true});
    rig_settle();
    for (uint32_t i = 0; i < ALL_EXPERTS; i++)
        cr_assert_eq(pager_holds_expert(rig.pager, i / EXPERT_COUNT, i % EXPERT_COUNT), prior[i] >= 0.75f);
}

Test(foresight, a_right_guess_is_read_once_and_a_wrong_one_is_waste)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 0}, .has_guests = true});
    pager_guess(rig.pager, 1, rig_choices(0, 1), 1);
    ASSERT_DONE(rig_fetch_experts(1, 1, 1));
    for (uint32_t expert = 0; expert <= TOP_K; expert++)
        cr_assert_eq(rig.read_counts[expert_page(&rig.table, 1, expert)], 1);
    cr_assert_eq(pager_stats(rig.pager).guessed_count, TOP_K - 1);
    cr_assert_gt(pager_stats(rig.pager).wasted_bytes, 0);
}

Test(foresight, a_large_batch_reads_no_expert_twice)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 0.25}, .has_guests = true, .stays_cold = true});
    pager_begin_pass(rig.pager, LARGE_BATCH);
    for (uint32_t layer = 0; layer < LAYER_COUNT; layer++) {
        rig_request(layer, rig_choices(0, LARGE_BATCH), LARGE_BATCH);
        if (layer + 1 < LAYER_COUNT)
            pager_guess(rig.pager, layer + 1, rig_choices(0, LARGE_BATCH), LARGE_BATCH);
        ASSERT_DONE(rig_drain());
    }
    cr_assert_gt(pager_stats(rig.pager).guessed_count, 0);
    for (page_id page = DENSE_COUNT; page < PAGE_COUNT; page++)
        cr_assert_eq(rig.read_counts[page], 1, "Page %u was read %u times", page, rig.read_counts[page]);
}
