#include <criterion/criterion.h>

#include "tests/support/jobs.h"
#include "tests/support/stored.h"

TestSuite(room, .fini = stage_stop);

static struct error error;

static sluice_scheduler_status status_now(void)
{
    return sluice_scheduler_get_status(stage.scheduler, NULL);
}

Test(room, only_a_full_queue_is_busy_and_a_withdrawn_job_leaves_it_at_once)
{
    stage_start((sluice_options){0}, (sluice_scheduling){.queue_limit = 2});
    hold_at(1, 1);
    job_start((struct script){1, 10, .step_count = 1});
    await_hold();
    struct trial_job *second = job_start((struct script){2, 10, .step_count = 1});
    struct trial_job *third = job_start((struct script){3, 10, .step_count = 1});
    struct trial_job *fourth = job_make((struct script){4, 10, .step_count = 1});
    cr_assert_eq(scheduler_submit(stage.scheduler, &fourth->job, &error), BUSY);
    cr_assert(status_now().running_count == 1 && status_now().queued_count == 2);
    cr_assert(job_progress(third).phase == SLUICE_QUEUED && job_progress(third).wait_s < 0);

    scheduler_withdraw(stage.scheduler, &second->job);
    job_submit(fourth);
    release_hold();
    assert_as_alone(fourth);
    cr_assert(second->end_rank == 0 && third->end_rank == 2 && fourth->end_rank == 3);
    cr_assert_eq(computed_tokens(), 3 * 11);
}

Test(room, a_prompt_that_cannot_run_is_refused)
{
    stage_start((sluice_options){.context_tokens = 128}, (sluice_scheduling){0});
    cr_assert_eq(scheduler_submit(stage.scheduler, &job_make((struct script){.prompt_count = 129})->job, &error),
                 MISUSED);
    ASSERT_SAYS(error.message, "--ctx");
    struct trial_job *job = job_make((struct script){.prompt_count = 5});
    job->tokens[4] = -1;
    cr_assert_eq(scheduler_submit(stage.scheduler, &job->job, &error), MISUSED);
    ASSERT_SAYS(error.message, "vocabulary");
}

Test(room, a_job_waits_for_room_and_one_alone_has_the_whole_context)
{
    stage_start((sluice_options){.parallel = 2, .context_tokens = 256}, (sluice_scheduling){0});
    hold_at(0, 1);
    struct trial_job *first = job_start((struct script){1, 150, .step_count = 20});
    await_hold();
    struct trial_job *second = job_start((struct script){2, 230, .step_count = 26});
    hold_at(2, 1);
    release_hold();
    await_hold();
    cr_assert(status_now().running_count == 1 && status_now().queued_count == 1);
    release_hold();
    assert_as_alone(first);
    assert_as_alone(second);
}

static void check_crowd(const char *family, uint32_t state_count)
{
    stage_stop();
    stage_cast(family);
    stage.state_count = state_count;
    stage_start((sluice_options){.parallel = 3, .context_tokens = 448, .batch_rows = 32},
                (sluice_scheduling){.logs_progress = true});
    listen_to_log();
    struct trial_job *jobs[4];
    stage.naps = true;
    hold_at(0, 1);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = job_start((struct script){i + 1, 50, .shared_count = 40, .step_count = 60, .forced_count = 6});
    await_hold();
    release_hold();
    AWAIT(logged("waits, as the context is full") > 0);
    stage.naps = false;
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        assert_as_alone(jobs[i]);
}

Test(room, jobs_that_outgrow_the_context_are_set_back_and_go_on_with_the_same_tokens)
{
    check_crowd("qwen3moe", 0);
}

Test(room, jobs_with_local_layers_are_set_back_too)
{
    check_crowd("qwen35moe", 0);
    check_crowd("gemma4", 6);
}

Test(room, a_state_for_each_place_is_enough)
{
    check_crowd("qwen35moe", 3);
}

Test(room, the_plan_makes_room_for_requests_and_for_what_the_caller_reserves)
{
    stage_open((sluice_options){0});
    struct budget one = stage.model->budget;
    stage_stop();
    stage_open((sluice_options){.parallel = 4, .reserved_bytes = 100 * MIB});
    const struct budget *four = &stage.model->budget;
    cr_assert_gt(four->program_bytes, one.program_bytes + 99 * MIB);
    cr_assert_gt(four->work_size.backend_bytes, one.work_size.backend_bytes);

    sluice_model *model;
    sluice_options options = {.ram_bytes = 500 * MIB, .reserved_bytes = 500 * MIB, .parallel = 4, .gpu = "off"};
    cr_assert_eq(sluice_open(stage.path.text, &options, &model, (sluice_error *)(void *)&error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "a smaller --parallel");
}
