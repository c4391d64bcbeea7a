/* The controller against simulated steps, whose times are noisy. */
#include "policy/drafting.h"

#include <criterion/criterion.h>
#include <math.h>

#include "io/base.h"
#include "policy/ngram.h"

struct world {
    double acceptance;
    double slope; /* what each draft adds to a step */
    double fee;   /* of proposing one */
    uint64_t draws;
};

static double draw(struct world *world)
{
    return (double)(scramble(++world->draws) >> 11) * 0x1p-53;
}

/* Returns the speed, where that without drafts is 1. */
static double simulate(struct drafting *drafting, struct odds *odds, struct world world, unsigned token_count)
{
    double seconds = 0;
    unsigned done = 0;
    while (done < token_count) {
        float chances[DRAFT_LIMIT];
        uint32_t offered = 0, right = 0;
        for (int i = 0; i < DRAFT_LIMIT; i++)
            chances[i] = odds_chance(*odds);
        while (offered < drafting_limit(drafting) && drafting_asks(drafting, chances, offered))
            offered++;
        if (offered > 0)
            drafting_note_proposals(drafting, offered, offered * world.fee);
        struct venture venture = drafting_choose(drafting, chances, offered);
        uint32_t count = venture.count;
        for (bool is_right = true; is_right && right < MIN(offered, count + 1); right += is_right)
            odds_note(odds, is_right = draw(&world) < world.acceptance);
        double cost = 1 + world.slope * count;
        drafting_note_step(drafting, venture, &(struct stopwatch){0}, cost * (0.7 + 0.6 * draw(&world)));
        seconds += cost + offered * world.fee;
        done += 1 + MIN(right, count);
    }
    return done / seconds;
}

static double best_speed(struct world world)
{
    double best = 1;
    for (int count = 1; count <= DRAFT_LIMIT; count++)
        best = fmax(best, (1 - pow(world.acceptance, count + 1)) / (1 - world.acceptance) /
                              (1 + count * (world.slope + world.fee)));
    return best;
}

Test(drafting, loses_little_where_drafts_do_not_pay_and_gains_most_where_they_do)
{
    for (int acceptance = 0; acceptance <= 95; acceptance += 19)
        for (int slope = 5; slope <= 125; slope += 30)
            for (int fee = 0; fee <= 20; fee += 20) {
                struct world world = {acceptance / 100.0, slope / 100.0, fee / 100.0, 0};
                struct odds odds = odds_of(0.8f);
                double speed = simulate(&(struct drafting){0}, &odds, world, 3000);
                cr_expect(speed > fmax(0.97, 0.88 * best_speed(world)), "%.3f of %.3f at %d%%, slope %d%%, fee %d%%",
                          speed, best_speed(world), acceptance, slope, fee);
            }
}

Test(drafting, starts_again_once_the_text_or_the_cache_has_changed)
{
    struct world good = {0.9, 0.2, 0.1, 0};
    const struct world bad[] = {{0.1, 0.2, 0.1, 0}, {0.9, 1.5, 0.1, 0}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct drafting drafting = {0};
        struct odds odds = odds_of(0.8f);
        simulate(&drafting, &odds, bad[i], 1000);
        simulate(&drafting, &odds, good, 1500);
        cr_expect_gt(simulate(&drafting, &odds, good, 1000), 0.85 * best_speed(good));
    }
}

Test(drafting, lucky_steps_do_not_outweigh_a_busy_drive)
{
    for (int is_busy = 0; is_busy <= 1; is_busy++) {
        struct drafting drafting = {.hit_rate = 0.6};
        for (int step = 0; step < 8; step++) {
            drafting_note_step(&drafting, (struct venture){0}, &(struct stopwatch){.read_s = is_busy ? 0.95 : 0.2}, 1);
            drafting_note_step(&drafting, (struct venture){1, 0.9, 1.2}, &(struct stopwatch){0}, 1.3);
        }
        cr_expect_eq(drafting_choose(&drafting, (float[]){0.9f}, 1).count, !is_busy);
    }
}

Test(drafting, one_stall_does_not_put_it_off)
{
    struct world world = {0.9, 0.3, 0, 0};
    struct drafting drafting = {0};
    struct odds odds = odds_of(0.8f);
    simulate(&drafting, &odds, world, 10);
    drafting_note_step(&drafting, (struct venture){2, 1.5, 1.5}, &(struct stopwatch){0}, 100);
    cr_expect_gt(simulate(&drafting, &odds, world, 200), 0.8 * best_speed(world));
}

Test(drafting, gives_up_only_on_misses_and_only_while_that_saves_enough)
{
    struct drafting drafting = {.plain_s = 1, .marks = {0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9}};
    struct venture venture = {3, 1.5, 1.2};
    cr_expect(!drafting_gives_up(&drafting, venture, &(struct stopwatch){{0.3, 0.7}, 2, 0.6, 0}), "it will pay");
    cr_expect(!drafting_gives_up(&drafting, venture, &(struct stopwatch){{0.4, 1}, 2, 0.1, 0}), "it is computing");
    cr_expect(!drafting_gives_up(&drafting, venture, &(struct stopwatch){{[6] = 3.2}, 7, 3, 0}), "it is nearly done");
    cr_expect(drafting_gives_up(&drafting, venture, &(struct stopwatch){{0.4, 1}, 2, 0.9, 0}));
    cr_expect_eq(drafting.dearness[3].sum, 3);
}

Test(ngram, finds_the_longest_echo_and_of_those_the_latest)
{
    static const int32_t text[] = {1, 2, 3, 4, 9, 2, 3, 5, 3, 6, 1, 2, 3};
    struct echo echo = find_echo(text, COUNT_OF(text));
    cr_expect(echo.length == 3 && echoed_token(text, COUNT_OF(text), echo, 1) == 9);
    echo = find_echo(text + 1, COUNT_OF(text) - 1);
    cr_expect(echo.length == 2 && echoed_token(text + 1, COUNT_OF(text) - 1, echo, 0) == 5);
    cr_expect(find_echo(text, 1).length == 0 && find_echo(text, 5).length == 0 && find_echo(text, 0).length == 0);
}

Test(ngram, a_loop_is_drafted_round_and_round)
{
    static const int32_t text[] = {7, 8, 7, 8, 7};
    struct echo echo = find_echo(text, COUNT_OF(text));
    for (uint32_t i = 0; i < DRAFT_LIMIT; i++)
        cr_expect_eq(echoed_token(text, COUNT_OF(text), echo, i), i % 2 ? 7 : 8);
}

Test(drafting, a_long_catch_up_waits_until_it_pays_or_has_been_saved_for)
{
    struct drafting drafting = {0};
    for (int step = 0; step < 2; step++)
        drafting_note_step(&drafting, (struct venture){0}, &(struct stopwatch){0}, 1);
    drafting_note_catching_up(&drafting, 100, 2);
    drafting_note_proposals(&drafting, 1, 0.1);
    cr_assert(drafting_catches_up(&drafting, 0.9f, 100));
    int waited_count = 0;
    for (; !drafting_catches_up(&drafting, 0.1f, 100); waited_count++)
        drafting_note_step(&drafting, (struct venture){0}, &(struct stopwatch){0}, 1);
    cr_assert(waited_count >= 199 && waited_count <= 201, "%d", waited_count);
}
