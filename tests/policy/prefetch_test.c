#include <criterion/criterion.h>

#include "policy/prefetch.h"

enum { RIGHT, WRONG, LAYER_COUNT = 2000 };

/* Counts for each reach in how many layers a guess was read. Each layer misses one expert. */
static void run(struct prefetcher *prefetcher, const uint32_t *experts, float cost, unsigned *read_counts)
{
    static const bool at_hand[2] = {false, false}, chosen[2] = {[RIGHT] = true};
    read_counts[0] = read_counts[1] = 0;
    for (uint32_t layer = 0; layer < LAYER_COUNT; layer++) {
        prefetcher_score(prefetcher, layer, chosen, 1);
        for (uint32_t reach = 1; reach <= REACH_LIMIT; reach++) {
            struct guess guess = {layer + reach, 1, reach, false};
            uint32_t count = 0;
            if (prefetcher_is_due(prefetcher, guess, cost))
                prefetcher_pick(prefetcher, guess, &experts[reach - 1], at_hand, &count);
            read_counts[reach - 1] += count;
        }
    }
}

Test(prefetch, each_reach_throttles_itself_when_wrong_and_recovers)
{
    for (unsigned erring = 0; erring < REACH_LIMIT; erring++) {
        struct prefetcher *prefetcher = prefetcher_create(2, 1);
        uint32_t experts[REACH_LIMIT] = {RIGHT, RIGHT};
        unsigned counts[REACH_LIMIT];
        experts[erring] = WRONG;
        run(prefetcher, experts, 0.1f, counts);
        cr_assert_lt(counts[erring], 100);
        cr_assert_eq(counts[1 - erring], LAYER_COUNT);
        experts[erring] = RIGHT;
        run(prefetcher, experts, 0.1f, counts);
        run(prefetcher, experts, 0.1f, counts);
        cr_assert_eq(counts[erring], LAYER_COUNT);
        prefetcher_destroy(prefetcher);
    }
}

Test(prefetch, a_dear_router_is_run_early_once_or_not_at_all)
{
    struct prefetcher *prefetcher = prefetcher_create(2, 1);
    unsigned counts[REACH_LIMIT];
    run(prefetcher, (uint32_t[]){RIGHT, RIGHT}, 1, counts);
    cr_assert(counts[0] == LAYER_COUNT && counts[1] == 0);
    run(prefetcher, (uint32_t[]){RIGHT, RIGHT}, 5, counts);
    cr_assert(counts[0] == 0 && counts[1] == 0);
    prefetcher_destroy(prefetcher);
}
