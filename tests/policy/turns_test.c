#include <criterion/criterion.h>

#include "policy/turns.h"

/* Seconds for a token. A turn's first tokens find the cache cold, and cost what they do together. */
struct machine {
    double together_s, apart_s, wait_share;
};

struct outcome {
    double token_s, apart_share, longest_turn_s;
};

static struct outcome run_four_answers(struct turns *turns, struct machine machine)
{
    enum { TOKEN_COUNT = 20000 };
    struct outcome outcome = {0};
    double turn_s = 0;
    for (uint32_t tokens = 0, steps = 0; tokens < TOKEN_COUNT;) {
        uint32_t count = turns->is_apart ? 1 : 4;
        double seconds = count * (turns->is_apart && steps >= 3 ? machine.apart_s : machine.together_s);
        tokens += count;
        steps++;
        outcome.token_s += seconds / TOKEN_COUNT;
        outcome.apart_share += turns->is_apart ? 1.0 / TOKEN_COUNT : 0;
        turn_s += turns->is_apart ? seconds : 0;
        outcome.longest_turn_s = turn_s > outcome.longest_turn_s ? turn_s : outcome.longest_turn_s;
        if (turns_note_step(turns, count, seconds, seconds * machine.wait_share))
            turn_s = steps = 0;
    }
    return outcome;
}

Test(turns, answers_that_do_not_wait_for_weights_stay_together)
{
    cr_assert_eq(run_four_answers(&(struct turns){0}, (struct machine){0.012, 0.02, 0.05}).apart_share, 0);
}

Test(turns, the_faster_way_is_found_and_little_goes_to_trying_the_other)
{
    struct turns turns = {0};
    cr_assert_lt(run_four_answers(&turns, (struct machine){0.06, 0.04, 0.6}).token_s, 0.04 * 1.03);
    cr_assert_lt(run_four_answers(&turns, (struct machine){0.03, 0.04, 0.6}).token_s, 0.03 * 1.05);
    cr_assert_lt(run_four_answers(&turns, (struct machine){0.03, 0.02, 0.6}).token_s, 0.02 * 1.07);
}

Test(turns, a_slow_model_takes_shorter_turns)
{
    struct outcome outcome = run_four_answers(&(struct turns){0}, (struct machine){1, 0.5, 0.9});
    cr_assert_gt(outcome.apart_share, 0.95);
    cr_assert_lt(outcome.longest_turn_s, 21);
}
