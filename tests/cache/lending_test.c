/* Memory that the cache does without. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/pager_rig.h"

TestSuite(lending, .init = rig_lay_out_alike, .fini = rig_clean_up);

static unsigned settle_and_count(void)
{
    rig_settle();
    return rig_held_count();
}

Test(lending, lent_memory_leaves_the_cache_and_comes_back)
{
    static struct loan loans[2 * KV_BLOCK_COUNT];
    rig_start((struct rig_setup){AMPLE, NONE, .keeping = {.share = 0.5}});
    for (size_t b = 0; b < COUNT_OF(loans); b++) {
        cr_assert(pager_lend(rig.pager, &loans[b], KV_BLOCK_BYTES));
        cr_assert_eq(settle_and_count() < ALL_EXPERTS / 2, b >= KV_BLOCK_COUNT, "the spare room goes first");
    }
    for (size_t b = 0; b < COUNT_OF(loans); b++)
        pager_repay(rig.pager, &loans[b]);
    cr_assert_eq(settle_and_count(), ALL_EXPERTS / 2);
}

static bool is_resident(uint8_t *address)
{
    unsigned char flags;
    cr_assert(mincore(address - (uintptr_t)address % (uintptr_t)getpagesize(), 1, &flags) == 0);
    return flags & 1;
}

Test(lending, a_shortage_gets_memory_back_even_below_a_loan_that_ends_within_a_page)
{
    static struct loan loan;
    rig_start((struct rig_setup){AMPLE, NONE, .keeping = {.share = 1}});
    cr_assert(pager_lend(rig.pager, &loan, MIB + 256));
    unsigned held_count = settle_and_count();
    uint8_t *given = loan.data - 40 * KIB;
    *given = 1;
    rig_report_memory(0, 0);
    cr_assert_not(is_resident(given));
    cr_assert(settle_and_count() < held_count && rig.log_count == 1);
    ASSERT_SAYS(rig.last_log, "short of memory");
    rig_report_memory(1000, 8 * GIB);
    cr_assert_eq(settle_and_count(), held_count);
}

Test(lending, a_loan_from_the_front_comes_back_whatever_was_lent_after_it)
{
    static struct loan later;
    rig_start((struct rig_setup){AMPLE, NONE, .keeping = {.share = 1}});
    uint64_t bytes = align_down(pager_lendable_bytes(rig.pager) / 2, 256);
    uint8_t *front = pager_lend_front(rig.pager, bytes);
    memset(front, 7, bytes);
    cr_assert(pager_lend(rig.pager, &later, align_down(bytes / 4, 256)) && later.data >= front + bytes);
    cr_assert_leq(settle_and_count(), ALL_EXPERTS / 2);
    cr_assert(front[0] == 7 && memcmp(front, front + 1, bytes - 1) == 0);
    pager_repay_front(rig.pager);
    cr_assert_gt(settle_and_count(), ALL_EXPERTS * 3 / 4);
}

static unsigned lend_all(struct loan *loans, unsigned limit, uint64_t bytes)
{
    unsigned count = 0;
    while (count < limit && pager_lend(rig.pager, &loans[count], bytes))
        count++;
    cr_assert_lt(count, limit);
    return count;
}

Test(lending, a_shortage_takes_nothing_from_what_the_context_can_borrow)
{
    static struct loan loans[64];
    rig_start((struct rig_setup){AMPLE, NONE, .keeping = {.share = 1}});
    uint64_t bytes = align_down(pager_lendable_bytes(rig.pager) / 40, 256);
    unsigned count = lend_all(loans, COUNT_OF(loans), bytes);
    for (unsigned i = count; i-- > 0;)
        pager_repay(rig.pager, &loans[i]);
    rig_report_memory(0, 0);
    ASSERT_SAYS(rig.last_log, "short of memory");
    cr_assert_eq(lend_all(loans, COUNT_OF(loans), bytes), count);
}

Test(lending, a_loan_made_during_a_shortage_does_not_keep_the_cache_small_after_it)
{
    static struct loan loan;
    rig_start((struct rig_setup){AMPLE, NONE, .keeping = {.share = 1}});
    uint64_t bytes = MIB + 256, lendable_bytes = pager_lendable_bytes(rig.pager);
    rig_report_memory(0, 0);
    cr_assert(pager_lend(rig.pager, &loan, bytes));
    memset(loan.data, 7, bytes);
    cr_assert_not(is_resident(loan.data - 40 * KIB));
    rig_report_memory(1000, 8 * GIB);
    cr_assert_eq(pager_lendable_bytes(rig.pager), lendable_bytes - bytes);
    rig_settle();
    cr_assert(loan.data[0] == 7 && memcmp(loan.data, loan.data + 1, bytes - 1) == 0);
}
