#include <criterion/criterion.h>

#include "io/base.h"
#include "policy/tier_plan.h"

static const uint64_t dense_bytes[] = {400, 400, 400, 400, 400, 400, 400, 400, 400, 400, 400, 400,
                                       400, 400, 400, 400, 400, 400, 400, 400, 400, 400, 400, 100};
static const uint64_t expert_bytes[] = {100, 130, 100, 100};
static uint64_t matrix_bytes[COUNT_OF(dense_bytes)];
static const struct page_sizes sizes = {
    dense_bytes, matrix_bytes, COUNT_OF(dense_bytes), expert_bytes, COUNT_OF(expert_bytes), 50, 4, 10};
static struct tier_plan plan;

static struct tier_limits limits_of(uint64_t bytes, double cache_share)
{
    return (struct tier_limits){.bytes = bytes, .cache_share = cache_share, .kv_block_bytes = 170, .kv_block_count = 9};
}

static void make(struct tier_limits limits)
{
    tier_plan_free(&plan);
    cr_assert(tier_plan_make(&sizes, &limits, &plan));
}

static void free_plan(void)
{
    tier_plan_free(&plan);
}

TestSuite(tier_plan, .fini = free_plan);

Test(tier_plan, a_card_pins_the_smallest_matrices_and_the_start_of_the_next)
{
    for (size_t page = 0; page < COUNT_OF(matrix_bytes); page++)
        matrix_bytes[page] = page < 20 ? 4000 : 400;
    struct tier_limits limits = {.is_card = true};
    limits.bytes = tier_needs(&sizes, &limits).trunk_bytes - 4000;
    make(limits);
    size_t first_absent = 0;
    while (plan.pinned[first_absent])
        first_absent++;
    cr_assert(first_absent > 0 && first_absent < 20);
    for (size_t page = first_absent; page < COUNT_OF(matrix_bytes); page++)
        cr_assert_eq(plan.pinned[page], page >= 20);
}

Test(tier_plan, every_budget_is_kept_and_can_lend_the_whole_context)
{
    for (double share = 0; share <= 1; share += 0.125) { // NOLINT(clang-analyzer-security.FloatLoopCounter): exact
        struct tier_limits limits = limits_of(0, share);
        struct tier_needs needs = tier_needs(&sizes, &limits);
        for (limits.bytes = needs.least_bytes; limits.bytes < needs.full_bytes + 2000; limits.bytes += 7) {
            make(limits);
            uint64_t block_count = plan.spare_bytes / limits.kv_block_bytes;
            for (uint32_t c = 0; c < plan.cache_count; c++)
                block_count += plan.caches[c].pool.slot_bytes * plan.caches[c].pool.slot_count / limits.kv_block_bytes;
            bool sound = plan.total_bytes <= limits.bytes && block_count >= limits.kv_block_count &&
                         (limits.bytes < needs.trunk_bytes || plan.streamed_bytes == 0) &&
                         (limits.bytes < needs.full_bytes || plan.cache_bytes == needs.cache_bytes);
            if (!sound)
                cr_assert_fail("%lu bytes, share %g", (unsigned long)limits.bytes, share);
        }
    }
}

Test(tier_plan, states_can_be_lent_too_though_blocks_leave_gaps_in_every_cache)
{
    struct tier_limits limits = limits_of(0, 1);
    limits.state_bytes = 900;
    limits.state_count = 4;
    struct tier_needs needs = tier_needs(&sizes, &limits);
    for (limits.bytes = needs.least_bytes; limits.bytes < needs.full_bytes + 6000; limits.bytes += 7) {
        make(limits);
        uint64_t wanted_bytes = 9 * 170 + 4 * 900, gap_bytes = plan.cache_count * 900;
        bool sound =
            plan.total_bytes <= limits.bytes &&
            (plan.spare_bytes == wanted_bytes || plan.spare_bytes + plan.cache_bytes >= wanted_bytes + gap_bytes);
        if (!sound)
            cr_assert_fail("%lu bytes", (unsigned long)limits.bytes);
    }
}

Test(tier_plan, each_size_of_expert_gets_the_same_share_without_waste)
{
    make(limits_of(1000000, 0.1));
    cr_assert_eq(plan.cache_count, 2);
    cr_assert_eq(plan.caches[0].pool.slot_count, 15);
    cr_assert_eq(plan.caches[1].pool.slot_count, 5);
    cr_assert_eq(plan.cache_bytes, 15 * 100 + 5 * 130);
}

Test(tier_plan, a_trunk_that_does_not_fit_is_pinned_evenly)
{
    make(limits_of(13000, 1));
    unsigned pinned[2] = {0};
    for (uint32_t page = 0; page < sizes.dense_count; page++)
        pinned[2 * page / sizes.dense_count] += plan.pinned[page];
    cr_assert(plan.streamed_bytes > 0 && pinned[0] >= 4);
    cr_assert_leq(abs((int)pinned[0] - (int)pinned[1]), 2);
}

Test(tier_plan, what_a_faster_tier_pins_is_not_pinned_again)
{
    bool above[COUNT_OF(dense_bytes)] = {true, true};
    struct tier_limits limits = limits_of(1000000, 1);
    limits.pinned_above = above;
    make(limits);
    cr_assert(!plan.pinned[0] && !plan.pinned[1] && plan.pinned[2]);
    cr_assert_eq(plan.streamed_bytes, 0);
}
