/* Several drives. */
#include <unistd.h>

#include "tests/support/pager_rig.h"

TestSuite(drives, .init = rig_lay_out, .fini = rig_clean_up);

Test(drives, a_failing_drive_is_dropped_until_none_has_the_data)
{
    rig_start((struct rig_setup){AMPLE, NONE, .further_drives = {WHOLE_COPY}});
    rig.drives[0]->failure_percent = 100;
    reader_prefer(pager_reader(rig.pager), 1);
    ASSERT_DONE(rig_pass(1, 16, NO_GUESSES));
    cr_assert(rig_drive_stats(0).dropped && rig.log_count == 1);
    ASSERT_SAYS(rig.last_log, "A read from /first failed");
    rig.drives[1]->failure_percent = 100;
    cr_assert_eq(rig_pass(2, 16, NO_GUESSES), FAILED);
    ASSERT_SAYS(rig.error.message, "Input/output error");
}

Test(drives, a_dropped_drive_serves_again_after_a_while)
{
    rig_start((struct rig_setup){AMPLE, NONE, .further_drives = {WHOLE_COPY}});
    reader_prefer(pager_reader(rig.pager), 1);
    rig_set_patience(SIM_PATIENCE_NS);
    rig.drives[0]->failure_percent = 100;
    ASSERT_DONE(rig_fetch_experts(0, 0, 1));
    rig.drives[0]->failure_percent = 0;
    uint64_t read_bytes = rig_drive_stats(0).read_bytes;
    usleep(1000);
    ASSERT_DONE(rig_fetch_experts(0, 0, 1));
    cr_assert(rig.log_count > 0 && !rig_drive_stats(0).dropped && rig_drive_stats(0).read_bytes > read_bytes);
}

Test(drives, a_slower_drive_gets_less)
{
    rig_start((struct rig_setup){AMPLE, NONE, .further_drives = {WHOLE_COPY}, .caps = {4e6}});
    for (uint64_t pass = 0; pass < 8; pass++)
        ASSERT_DONE(rig_pass(pass, 16, NO_GUESSES));
    cr_assert_lt(2 * rig_drive_stats(0).read_bytes, rig_drive_stats(1).read_bytes);
}
