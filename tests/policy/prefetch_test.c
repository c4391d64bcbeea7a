#include <criterion/criterion.h>

#include "policy/prefetch.h"

/* Returns in how many of 2,000 layers a guess was read. */
static unsigned run(struct prefetcher *prefetcher, uint32_t guess)
{
    static const bool at_hand[2] = {false, false}, chosen[2] = {true, false};
    unsigned read_count = 0;
    for (unsigned layer = 0; layer < 2000; layer++) {
        uint32_t count = 0;
        if (prefetcher_is_due(prefetcher, 1))
            prefetcher_pick(prefetcher, &guess, 1, at_hand, &count);
        prefetcher_score(prefetcher, chosen, 1);
        read_count += count;
    }
    return read_count;
}

Test(prefetch, throttles_itself_when_wrong_and_recovers)
{
    struct prefetcher *prefetcher = prefetcher_create(2, 1);
    cr_assert_lt(run(prefetcher, 1), 100);
    cr_assert_gt(run(prefetcher, 0), 0);
    cr_assert_eq(run(prefetcher, 0), 2000);
    prefetcher_destroy(prefetcher);
}
