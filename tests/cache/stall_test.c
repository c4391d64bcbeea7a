/* Reads that do not come back. The simulated drive keeps writing to their slots, and the rig checks every byte. */
#include <errno.h>
#include <unistd.h>

#include "tests/support/pager_rig.h"

TestSuite(stall, .init = rig_lay_out_alike, .fini = rig_clean_up, .timeout = 50);

/* Experts 0 to 3 of the first layer never land. */
static void strand_experts(void)
{
    rig_set_patience(SIM_PATIENCE_NS);
    rig.drives[0]->is_stalled = true;
    cr_assert_eq(rig_fetch_experts(0, 0, 1), FAILED);
    ASSERT_SAYS(rig.error.message, "The drive of /first does not answer");
}

Test(stall, a_silent_drive_times_out_and_is_refused_until_it_answers)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 0.25}, .stays_cold = true});
    strand_experts();
    rig_set_patience(USUAL_PATIENCE_NS);
    unsigned read_count = rig.drives[0]->event_counts[SIM_READ];
    cr_assert_eq(rig_pass(1, 16, RIGHT_GUESSES), FAILED);
    ASSERT_SAYS(rig.error.message, "/first does not answer");
    cr_assert_eq(pager_restart(rig.pager, &(struct keeping){0}, &rig.error), FAILED);
    rig_settle();
    cr_assert_eq(rig.drives[0]->event_counts[SIM_READ], read_count);

    rig.drives[0]->is_stalled = false;
    rig_await_answers();
    ASSERT_SAYS(rig.last_log, "/first answers again");
    ASSERT_DONE(rig_pass(1, 16, RIGHT_GUESSES));
}

Test(stall, a_second_drive_serves_from_then_on_even_if_the_cache_is_short_of_those_slots)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 0.03}, .further_drives = {WHOLE_COPY}, .stays_cold = true});
    reader_prefer(pager_reader(rig.pager), 1);
    strand_experts();
    for (uint64_t pass = 0; pass < 8; pass++)
        ASSERT_DONE(rig_pass(pass, pass % 2 ? 1 : 16, NO_GUESSES));
}

Test(stall, a_request_for_which_no_slot_is_left_is_refused)
{
    rig_start((struct rig_setup){LEAST, NONE, .further_drives = {WHOLE_COPY}});
    rig_settle();
    reader_prefer(pager_reader(rig.pager), 1);
    strand_experts();
    cr_assert_eq(rig_fetch_experts(1, 0, 1), FAILED);
    ASSERT_SAYS(rig.error.message, "/first does not answer");
}

Test(stall, no_loan_covers_a_slot_that_may_yet_be_written_to)
{
    rig_start((struct rig_setup){AMPLE, NONE, {.share = 1}, .stays_cold = true});
    uint64_t bytes = align_down(pager_lendable_bytes(rig.pager), 256);
    strand_experts();
    struct loan loan = {0};
    cr_assert(pager_lendable_bytes(rig.pager) < bytes && !pager_lend(rig.pager, &loan, bytes));
    cr_assert_null(pager_lend_front(rig.pager, bytes));
    cr_assert_eq(pager_check_stall(rig.pager, &rig.error), FAILED);

    rig.drives[0]->is_stalled = false;
    pager_end_pass(rig.pager); /* the cache may be stocked */
    rig_await_answers();
    cr_assert(pager_lend(rig.pager, &loan, bytes));
}

Test(stall, a_read_that_is_put_off_for_ever_times_out_too)
{
    rig_start((struct rig_setup){AMPLE, NONE, .stays_cold = true});
    rig_set_patience(SIM_PATIENCE_NS);
    rig.drives[0]->failure = EAGAIN;
    rig.drives[0]->failure_percent = 100;
    rig.drives[0]->delay_percent = 0;
    cr_assert_eq(rig_fetch_experts(0, 0, 1), FAILED);
    ASSERT_SAYS(rig.error.message, "/first does not answer");
}

Test(stall, a_guess_that_has_failed_is_read_again_when_it_is_wanted)
{
    rig_start((struct rig_setup){AMPLE, NONE, .has_guests = true});
    sim_drive_heal(rig.drives[0]);
    rig.drives[0]->failure_percent = 100;
    pager_guess(rig.pager, (struct guess){1, 1, 1, false}, rig_choices(0, 1));
    cr_assert_gt(rig.drives[0]->event_counts[SIM_FAILED], 0);
    rig.drives[0]->failure_percent = 0;
    ASSERT_DONE(rig_fetch_experts(1, 0, 1));
}

/* Whether a read counts as overdue after so many listens, 0.1 ms or more apart, with a patience of 0.01 ms. */
static bool is_given_up(double cap_bytes_per_s, int listen_count)
{
    static _Alignas(BLOCK_BYTES) uint8_t block[BLOCK_BYTES];
    struct drive *drive = &sim_drive_open(0)->drive;
    struct mount mount = {.cap_bytes_per_s = cap_bytes_per_s, .drive = drive};
    struct request request = {.read = {.buffer = block, .bytes = sizeof block}};
    struct channel channel;
    channel_init(&channel, &mount);
    channel_push(&channel, &request);
    channel_refill(&channel);
    bool is_silent = false;
    for (int i = 0; i < listen_count; i++) {
        usleep(100);
        is_silent = channel_is_silent(&channel, 10240);
    }
    drive->ops->forsake(drive);
    drive->ops->close(drive);
    return is_silent;
}

Test(stall, neither_a_cap_nor_a_stopped_process_passes_for_one)
{
    cr_assert(is_given_up(0, 40));
    cr_assert_not(is_given_up(1, 40));
    cr_assert_not(is_given_up(0, 2));
}
