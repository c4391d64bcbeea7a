/* A client gives up in the middle of a prompt. */
#include <criterion/criterion.h>

#include "tests/support/jobs.h"

TestSuite(retry, .fini = stage_stop);

static const struct script opening = {1, 300, .shared_count = 300, .step_count = 2};

/* Withdraws a job during the second of its pass's four layers, which the scheduler is left holding in. */
static void give_up_halfway(void)
{
    hold_at(1, opening.prompt_count);
    struct trial_job *job = job_start(opening);
    await_hold();
    scheduler_withdraw(stage.scheduler, &job->job);
}

Test(retry, goes_on_in_the_middle_of_a_parked_pass_even_after_a_side_request)
{
    stage_start((sluice_options){.parallel = 2}, (sluice_scheduling){0});
    give_up_halfway();
    release_hold();
    job_run((struct script){2, 20, .shared_count = 10});
    cr_assert_eq(computed_tokens(), 150 + 20);

    struct trial_job *retry = job_run(opening);
    cr_assert_eq(computed_tokens(), 300 + 20 + 2);
    cr_assert_eq(job_progress(retry).cached_tokens, 150);
    assert_as_alone(retry);
}

Test(retry, may_end_otherwise_than_the_parked_pass)
{
    stage_start((sluice_options){0}, (sluice_scheduling){0});
    give_up_halfway();
    struct trial_job *retry = job_start((struct script){2, 310, .shared_count = 280, .step_count = 2});
    release_hold();
    assert_as_alone(retry);
    cr_assert_eq(computed_tokens(), 150 + 140 + 30 + 2);
}

Test(retry, may_be_shorter_than_the_parked_pass)
{
    stage_start((sluice_options){0}, (sluice_scheduling){0});
    give_up_halfway();
    struct trial_job *retry = job_start((struct script){2, 260, .shared_count = 260, .step_count = 2});
    release_hold();
    assert_as_alone(retry);
    cr_assert_eq(computed_tokens(), 150 + 130 + 2);
}

Test(retry, may_arrive_before_the_first_try_is_withdrawn)
{
    stage_start((sluice_options){.parallel = 2}, (sluice_scheduling){0});
    hold_at(0, 1);
    struct trial_job *first = job_start(opening);
    await_hold();
    struct trial_job *retry = job_start(opening);
    hold_at(2, 1);
    release_hold();
    await_hold();
    scheduler_withdraw(stage.scheduler, &first->job);
    release_hold();
    assert_as_alone(retry);
    cr_assert_eq(computed_tokens(), 300 + 2);
}

Test(retry, that_never_comes_costs_others_neither_the_lane_nor_the_context)
{
    for (uint32_t parallel = 1; parallel <= 2; parallel++) {
        stage_start((sluice_options){.parallel = parallel, .context_tokens = 320}, (sluice_scheduling){0});
        give_up_halfway();
        struct trial_job *other = job_start((struct script){2, 100, .step_count = 2});
        release_hold();
        assert_as_alone(other);
        stage_stop();
    }
}

Test(retry, finds_the_finished_passes_after_a_restart)
{
    struct path folder = scratch_path("prefixes");
    sluice_scheduling scheduling = {.prefix_disk_bytes = 64 * MIB, .prefix_folder = folder.text};
    stage_start((sluice_options){.batch_rows = 128}, scheduling);
    hold_at(1, 1);
    job_start(opening);
    await_hold();
    hold_at(0, 1);
    release_hold();
    await_hold();
    stage.slow_ms = 100; /* so that the second pass is still open */
    stage_stop();

    stage.slow_ms = 0;
    stage_start((sluice_options){0}, scheduling);
    struct trial_job *retry = job_run(opening);
    cr_assert_geq(job_progress(retry).cached_tokens, 128);
    assert_as_alone(retry);
}
