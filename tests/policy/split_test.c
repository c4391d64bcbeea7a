#include <criterion/criterion.h>

#include "policy/split.h"

#define PAGE_BYTES 2.5e6

enum { CHORE_LIMIT = 128 };

static struct chore chores[CHORE_LIMIT];

/* Made-up rates, like those of a desktop. */
static struct splitter desktop(double bus_bytes_per_s)
{
    return (struct splitter){{{1 / 40e9, 1 / 200e9}, {1 / 400e9, 1 / 8000e9}, 1 / bus_bytes_per_s, 15e-6, 0, true}, 0};
}

static uint32_t split_alike(struct splitter *splitter, uint32_t count, uint32_t token_count, enum standing standing)
{
    for (uint32_t i = 0; i < count; i++)
        chores[i] = (struct chore){i, token_count, standing};
    return split_chores(splitter, PAGE_BYTES, chores, count);
}

Test(split, one_token_uses_the_bus_only_while_the_cpu_is_busy_anyway)
{
    struct splitter slow = desktop(3e9), fast = desktop(20e9);
    cr_assert_eq(split_alike(&slow, 6, 1, STANDING_PASSING), 0);
    cr_assert_eq(split_alike(&fast, 6, 1, STANDING_PASSING), 2);
    cr_assert_eq(split_alike(&fast, 1, 1, STANDING_PASSING), 0);
}

Test(split, a_long_prompt_crosses_and_a_short_one_mostly_stays)
{
    struct splitter splitter = desktop(12e9);
    cr_assert_geq(split_alike(&splitter, 128, 256, STANDING_PASSING), 118);
    cr_assert_leq(split_alike(&splitter, 80, 2, STANDING_PASSING), 20);
}

Test(split, the_card_gets_its_own_and_then_those_with_most_tokens)
{
    struct splitter splitter = desktop(12e9);
    struct chore mixed[] = {
        {0, 1, STANDING_PASSING}, {1, 90, STANDING_PASSING}, {2, 1, STANDING_RESIDENT}, {3, 1, STANDING_KEPT}};
    cr_assert_eq(split_chores(&splitter, PAGE_BYTES, mixed, 4), 2);
    cr_assert(mixed[0].page == 2 && mixed[1].page == 1 && mixed[2].page == 3 && mixed[3].page == 0);
}

Test(split, a_slow_bus_still_moves_experts_up_for_a_small_share_of_the_time)
{
    enum { LAYER_COUNT = 10000, MISS_COUNT = 6 };
    struct splitter splitter = desktop(3e9);
    unsigned moved_count = 0;
    for (unsigned layer = 0; layer < LAYER_COUNT; layer++)
        moved_count += split_alike(&splitter, MISS_COUNT, 1, STANDING_KEPT);
    double layer_s = MISS_COUNT * PAGE_BYTES / 40e9, lost_s = moved_count * (PAGE_BYTES / 3e9 - layer_s);
    cr_assert(moved_count > 100 && lost_s < 0.03 * LAYER_COUNT * layer_s);
}
