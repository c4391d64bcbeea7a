#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

#include "policy/census.h"

enum { ROW_LIMIT = 2048 };

static struct tally stored, later;

static void create(void)
{
    struct tally_shape shape = {.layer_count = 2, .expert_count = 10, .top_k = 1};
    cr_assert(tally_create(&stored, shape) && tally_create(&later, shape));
}

static void destroy(void)
{
    tally_free(&stored);
    tally_free(&later);
}

TestSuite(tally, .init = create, .fini = destroy);

/* One run of the program, whose every token chooses `expert`. */
static void run(uint32_t layer, uint32_t expert, uint32_t pass_count, uint32_t row_count)
{
    uint32_t choices[ROW_LIMIT];
    for (uint32_t row = 0; row < row_count; row++)
        choices[row] = expert;
    uint64_t prompt_tokens = 0;
    tally_clear(&later);
    for (uint32_t pass = 0; pass < pass_count; pass++)
        tally_count(&later, layer, choices, row_count, &prompt_tokens);
    tally_append(&stored, &later);
}

Test(tally, use_fades_by_tokens_and_not_by_runs)
{
    run(0, 0, 100000, 1);
    run(0, 1, 1000, 1);
    double after_one_run = tally_frequency(&stored, 0, 0);
    tally_clear(&stored);
    run(0, 0, 100000, 1);
    for (int i = 0; i < 100; i++)
        run(0, 1, 10, 1);
    cr_assert_float_eq(tally_frequency(&stored, 0, 0), after_one_run, 1e-9);
    cr_assert(after_one_run > 0.98 && tally_tokens(&stored) == 101000);
}

Test(tally, long_new_use_replaces_the_old)
{
    run(0, 0, 2000000, 1);
    run(0, 1, (uint32_t)TALLY_MEMORY_TOKENS, 1);
    cr_assert_float_eq(tally_frequency(&stored, 0, 0), exp(-1), 1e-3);
    cr_assert_float_eq(stored.layers[0].weight, TALLY_MEMORY_TOKENS, 10);
}

Test(tally, huge_prompt_does_not_drown_decoding_however_it_is_cut)
{
    for (uint32_t layer = 0; layer < 2; layer++)
        run(layer, 0, 5000, 1);
    run(0, 1, 64, 2048);
    run(1, 1, 4096, 32);
    cr_assert(tally_frequency(&stored, 0, 0) > 0.75 && tally_frequency(&stored, 0, 1) > 0.2);
    cr_assert_float_eq(tally_frequency(&stored, 0, 1), tally_frequency(&stored, 1, 1), 1e-9);
}

Test(tally, decoding_ends_a_prompt)
{
    uint32_t choices[64] = {0};
    uint64_t prompt_tokens = 0;
    for (int turn = 0; turn < 2; turn++) {
        tally_count(&stored, 0, choices, 64, &prompt_tokens);
        tally_count(&stored, 0, choices, 1, &prompt_tokens);
    }
    cr_assert(stored.layers[0].weight == 2 * (32 + 1));
}

Test(tally, each_layer_has_its_own_total)
{
    run(0, 3, 1, 1000);
    cr_assert(tally_frequency(&stored, 1, 4) == 0);
    run(1, 4, 1, 1);
    cr_assert_float_eq(tally_frequency(&stored, 0, 3), 1, 1e-9);
    cr_assert(tally_frequency(&stored, 1, 4) == 1 && tally_tokens(&stored) == 1000);
}

Test(tally, adding_without_end_stays_in_bounds_and_still_fades)
{
    later.layers[0].tokens = later.layers[0].weight = later.layers[0].uses[0] = TALLY_LIMIT;
    tally_add(&stored, &later);
    tally_add(&stored, &later);
    cr_assert(tally_accepts(stored.layers[0].tokens, TALLY_LIMIT));
    run(0, 1, 1000000, 1);
    cr_assert(tally_frequency(&stored, 0, 1) > 0.95);
}

Test(tally, ranking_tells_what_the_hottest_cover)
{
    stored.layers[1].weight = 10;
    stored.layers[1].uses[7] = 6;
    stored.layers[1].uses[2] = 4;
    struct ranked_expert *ranking = tally_ranking(&stored);
    cr_assert(ranking[0].layer == 1 && ranking[0].expert == 7 && ranking[1].expert == 2);
    cr_assert_float_eq(ranking_coverage(ranking, 20, 0.05), 0.6, 1e-9);
    cr_assert_float_eq(ranking_coverage(ranking, 20, 0.075), 0.8, 1e-9);
    cr_assert_float_eq(ranking_coverage(ranking, 20, 1), 1, 1e-9);
    cr_assert(ranking_coverage(ranking + 2, 18, 0.5) == 0);
    free(ranking);
}
