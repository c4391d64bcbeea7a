/* Memory that the cache does without. */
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
    pager_be_neighbourly(rig.pager, 0, 0, GIB);
    cr_assert_not(is_resident(given));
    cr_assert(settle_and_count() < held_count && rig.log_count == 1);
    ASSERT_SAYS(rig.last_log, "short of memory");
    pager_be_neighbourly(rig.pager, 1000, 8 * GIB, GIB);
    cr_assert_eq(settle_and_count(), held_count);
}
