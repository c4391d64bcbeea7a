#include <criterion/criterion.h>

#include "policy/placement.h"

enum { LAYERS = 3, EXPERTS = 16, TOP_K = 4, EXPERT_BYTES = 4 << 20 };

static struct tally tally;
static struct placement_problem problem;
static uint32_t holders[LAYERS * EXPERTS];

/* The original on drive 0, and further drives as fast with room for `room_count` experts each. */
static void pose(unsigned further_count, uint64_t room_count)
{
    static const uint64_t expert_bytes[LAYERS] = {EXPERT_BYTES, EXPERT_BYTES, EXPERT_BYTES};
    cr_assert(tally_create(&tally, (struct tally_shape){LAYERS, EXPERTS, TOP_K}));
    problem = (struct placement_problem){&tally, expert_bytes, {{1e9, 0, 0}}, 1 + further_count};
    for (unsigned d = 1; d <= further_count; d++)
        problem.drives[d] = (struct placement_drive){1e9, room_count * EXPERT_BYTES, d};
    for (unsigned i = 0; i < LAYERS * EXPERTS; i++)
        holders[i] = 1;
}

static double gain_of_choice(void)
{
    double seconds = placement_read_seconds(&problem, holders);
    cr_assert(placement_choose(&problem, holders));
    return seconds / placement_read_seconds(&problem, holders);
}

static unsigned held_count(unsigned layer, uint32_t drives)
{
    unsigned count = 0;
    for (unsigned e = 0; e < EXPERTS; e++)
        count += (holders[layer * EXPERTS + e] & drives) == drives;
    return count;
}

static void clean_up(void)
{
    tally_free(&tally);
}

TestSuite(placement, .fini = clean_up);

Test(placement, room_is_spread_over_layers_and_no_expert_is_copied_twice_before_all_once)
{
    pose(2, 15);
    cr_assert_gt(gain_of_choice(), 1.5);
    for (unsigned layer = 0; layer < LAYERS; layer++)
        cr_assert(held_count(layer, 3) == 5 && held_count(layer, 5) == 5 && held_count(layer, 7) == 0);
}

Test(placement, hottest_experts_go_first)
{
    pose(1, 12);
    for (uint32_t layer = 0; layer < LAYERS; layer++)
        tally_count(&tally, layer, (uint32_t[]){9, 11, 13, 15}, 1, &(uint64_t){0});
    cr_assert_gt(gain_of_choice(), 1.95);
    for (unsigned i = 0; i < LAYERS * EXPERTS; i++)
        cr_assert_eq(holders[i], i % EXPERTS > 8 && i % 2 ? 3 : 1);
}

Test(placement, ample_room_gains_the_sum_of_the_rates)
{
    pose(2, 1000);
    problem.drives[1].bytes_per_s = 0.5e9;
    problem.drives[2].bytes_per_s = 0.25e9;
    cr_assert_float_eq(gain_of_choice(), 1.75, 0.05);
    cr_assert_eq(held_count(LAYERS - 1, 7), EXPERTS);
}

Test(placement, copies_on_the_same_disk_gain_nothing)
{
    pose(1, 1000);
    problem.drives[1].reader = 0;
    cr_assert_float_eq(gain_of_choice(), 1, 1e-9);
}
