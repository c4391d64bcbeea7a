#include "policy/replay.h"

#include <criterion/criterion.h>

enum { TOKENS = 400, CYCLE = 8 };

static struct routed_token tokens[TOKENS];
static uint32_t choices[TOKENS];
static const struct routing routing = {1, CYCLE, 1, TOKENS, tokens, choices};

/* Four requests that go round the experts, each with a prompt of ten tokens. */
static void make_cycle(void)
{
    for (uint32_t t = 0; t < TOKENS; t++) {
        tokens[t] = (struct routed_token){.is_prompt = t % 100 < 10, .starts_request = t % 100 == 0};
        choices[t] = t % CYCLE;
    }
}

static struct replay_score score_of(struct replay_setup setup)
{
    struct replay_score score;
    cr_assert(replay(&routing, &setup, &score));
    return score;
}

TestSuite(replay, .init = make_cycle);

Test(replay, scores_neither_history_nor_prompts)
{
    struct replay_score score = score_of((struct replay_setup){.policy = "lru", .capacity = CYCLE, .history_count = 1});
    cr_assert_eq(replay_request_count(&routing), 4);
    cr_assert_eq(replay_scored_count(&routing, 1), 270);
    cr_assert(score.token_count == 270 && score.lookup_count == 270 && score.hit_count == 270);
    cr_assert_eq(replay_scored_count(&routing, 4), 0);
}

Test(replay, a_cycle_defeats_lru_but_not_belady_or_reuse)
{
    struct replay_setup setup = {.policy = "lru", .capacity = CYCLE - 1, .history_count = 2};
    cr_assert_eq(score_of(setup).hit_count, 0);
    setup.policy = REPLAY_BELADY;
    cr_assert_geq(score_of(setup).hit_count, 157);
    setup.policy = "reuse";
    cr_assert_geq(score_of(setup).hit_count, 90);
}

Test(replay, an_expert_that_is_repeated_counts_once)
{
    static uint32_t doubled[2 * TOKENS];
    for (uint32_t i = 0; i < 2 * TOKENS; i++)
        doubled[i] = choices[i / 2];
    const struct routing repeating = {1, CYCLE, 2, TOKENS, tokens, doubled};
    struct replay_setup setup = {.policy = REPLAY_BELADY, .capacity = CYCLE / 2};
    struct replay_score once = score_of(setup), twice;
    cr_assert(replay(&repeating, &setup, &twice));
    cr_assert(twice.lookup_count == once.lookup_count && twice.hit_count == once.hit_count);
}

Test(replay, tells_which_tokens_missed)
{
    uint16_t misses[90];
    float prior[CYCLE] = {[3] = 1};
    score_of((struct replay_setup){"lru", 1, 1, 3, prior, .misses = misses});
    for (uint32_t i = 0; i < 90; i++)
        cr_assert_eq(misses[i], choices[310 + i] != 3);
}

Test(replay, refuses_an_unknown_policy)
{
    cr_assert_not(replay(&routing, &(struct replay_setup){.policy = "fifo"}, &(struct replay_score){0}));
}
