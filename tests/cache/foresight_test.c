/* Reads that nobody waits for: stocking and guesses. */
#include "policy/eviction.h"
#include "policy/replay.h"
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
    pager_guess(rig.pager, (struct guess){1, 1, 1, false}, rig_choices(0, 1));
    ASSERT_DONE(rig_fetch_experts(1, 1, 1));
    for (uint32_t expert = 0; expert <= TOP_K; expert++)
        cr_assert_eq(rig.read_counts[expert_page(&rig.table, 1, expert)], 1);
    cr_assert_eq(pager_stats(rig.pager).guessed_count, TOP_K - 1);
    cr_assert_gt(pager_stats(rig.pager).wasted_bytes, 0);
}

Test(foresight, an_early_guess_outlasts_the_layer_between_and_yields_to_a_later_one)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 0}, .has_guests = true});
    pager_guess(rig.pager, (struct guess){1, 1, 2, false}, rig_choices(0, 1));
    rig_settle();
    ASSERT_DONE(rig_fetch_experts(0, 0, 1));
    cr_assert_eq(pager_stats(rig.pager).wasted_bytes, 0);
    pager_guess(rig.pager, (struct guess){1, 1, 1, false}, rig_choices(1, 1));
    cr_assert_gt(pager_stats(rig.pager).wasted_bytes, 0);
    ASSERT_DONE(rig_fetch_experts(1, 1, 1));
    for (uint32_t expert = 0; expert <= TOP_K; expert++)
        cr_assert_eq(rig.read_counts[expert_page(&rig.table, 1, expert)], 1);
    cr_assert_eq(pager_stats(rig.pager).guessed_count, TOP_K);
}

static void check_large_batch(enum room vram)
{
    rig_start((struct rig_setup){AMPLE, vram, {.share = 0.25}, .has_guests = true, .stays_cold = true});
    bool was_held[PAGE_COUNT]; /* a card is stocked at once */
    for (page_id page = DENSE_COUNT; page < PAGE_COUNT; page++)
        was_held[page] = atomic_exchange(&rig.read_counts[page], 0);
    pager_begin_pass(rig.pager, LARGE_BATCH);
    for (uint32_t layer = 0; layer < LAYER_COUNT; layer++) {
        rig_request(layer, rig_choices(0, LARGE_BATCH), LARGE_BATCH);
        if (layer + 1 < LAYER_COUNT)
            pager_guess(rig.pager, (struct guess){layer + 1, LARGE_BATCH, 1, false}, rig_choices(0, LARGE_BATCH));
        ASSERT_DONE(rig_drain());
    }
    cr_assert_gt(pager_stats(rig.pager).guessed_count, 0);
    for (page_id page = DENSE_COUNT; page < PAGE_COUNT; page++)
        cr_assert(rig.read_counts[page] == 1 || (rig.read_counts[page] == 0 && was_held[page]),
                  "Page %u was read %u times", page, rig.read_counts[page]);
}

Test(foresight, a_large_batch_reads_no_expert_twice)
{
    check_large_batch(NONE);
    check_large_batch(LEAST);
}

Test(foresight, a_large_batch_reads_its_own_layer_before_the_next)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 0.25}, .has_guests = true, .stays_cold = true});
    pager_begin_pass(rig.pager, LARGE_BATCH);
    rig_request(0, rig_choices(0, LARGE_BATCH), LARGE_BATCH);
    pager_guess(rig.pager, (struct guess){1, LARGE_BATCH, 1, false}, rig_choices(0, LARGE_BATCH));
    ASSERT_DONE(rig_drain());
    unsigned last_own = 0, ahead_count = 0;
    for (uint32_t expert = 0; expert < EXPERT_COUNT; expert++)
        last_own = MAX(last_own, rig.read_numbers[expert_page(&rig.table, 0, expert)]);
    for (page_id page = expert_page(&rig.table, 1, 0); page < PAGE_COUNT; page++) {
        cr_assert(rig.read_counts[page] == 0 || rig.read_numbers[page] > last_own);
        ahead_count += rig.read_counts[page];
    }
    cr_assert_gt(ahead_count, 0);
}

Test(foresight, nothing_is_stocked_during_the_first_pass)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 1}, .stays_cold = true});
    pager_begin_pass(rig.pager, 1);
    ASSERT_DONE(rig_fetch_experts(0, 0, 1));
    for (page_id page = DENSE_COUNT + TOP_K; page < PAGE_COUNT; page++)
        cr_assert_eq(rig.read_counts[page], 0);
}

Test(foresight, a_guess_brings_forward_what_waits_to_be_stocked)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 1}, .has_guests = true, .stays_cold = true});
    pager_begin_pass(rig.pager, 1);
    pager_guess(rig.pager, (struct guess){1, 1, 1, false}, rig_choices(0, 1));
    cr_assert_eq(rig.read_counts[expert_page(&rig.table, 1, 0)], 1);
    cr_assert_eq(rig.read_counts[expert_page(&rig.table, 0, 0)], 0);
}

Test(foresight, no_guess_starts_while_demand_fills_the_queue)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 0}, .has_guests = true, .caps = {2e7}});
    rig.drives[0]->is_stalled = true;
    rig_request(0, rig_choices(0, 6), 6);
    pager_guess(rig.pager, (struct guess){1, 1, 1, false}, rig_choices(0, 1));
    unsigned read_count = rig.read_counts[expert_page(&rig.table, 1, 0)];
    rig.drives[0]->is_stalled = false;
    ASSERT_DONE(rig_drain());
    cr_assert_eq(read_count, 0);
    rig_settle();
    cr_assert_eq(rig.read_counts[expert_page(&rig.table, 1, 0)], 1);
}

Test(foresight, hits_are_those_of_a_replay_whatever_is_guessed)
{
    enum { TOKEN_COUNT = 40 };
    struct routed_token tokens[TOKEN_COUNT] = {0};
    uint32_t choices[TOKEN_COUNT * LAYER_COUNT][TOP_K];
    for (uint32_t i = 0; i < COUNT_OF(choices); i++)
        memcpy(choices[i], rig_choices(rig_first_choice(i / LAYER_COUNT, i % LAYER_COUNT), 1), sizeof *choices);
    struct routing routing = {LAYER_COUNT, EXPERT_COUNT, TOP_K, TOKEN_COUNT, tokens, (uint32_t *)choices};
    for (size_t p = 0; eviction_name(p); p++) {
        struct replay_score score;
        cr_assert(replay(&routing, &(struct replay_setup){eviction_name(p), ALL_EXPERTS / 4, .stocked = true}, &score));
        for (enum guessing guessing = NO_GUESSES; guessing <= WRONG_GUESSES; guessing++) {
            rig_start((struct rig_setup){AMPLE, NONE, {.policy = eviction_name(p), .share = 0.25}, .has_guests = true});
            rig_settle();
            for (uint32_t t = 0; t < TOKEN_COUNT; t++)
                ASSERT_DONE(rig_pass(t, 1, guessing));
            cr_assert_eq(pager_stats(rig.pager).expert_hits, score.hit_count, "%s, %d", eviction_name(p), guessing);
        }
    }
}
