#include <criterion/criterion.h>
#include <unistd.h>

#include "tests/support/jobs.h"
#include "tests/support/stored.h"

TestSuite(trouble, .fini = stage_stop);

static sluice_error error;

Test(trouble, values_that_are_not_finite_end_only_the_job_that_has_them)
{
    stage.damages_token_zero = true;
    stage_start((sluice_options){.parallel = 4}, (sluice_scheduling){0});
    hold_at(0, 1);
    job_start((struct script){1, 5, .step_count = 1});
    await_hold();
    struct trial_job *before = job_start((struct script){2, 10, .step_count = 3});
    struct trial_job *damaged = job_make((struct script){3, 10, .step_count = 3});
    damaged->tokens[7] = 0;
    job_submit(damaged);
    struct trial_job *after = job_start((struct script){4, 10, .step_count = 3});
    release_hold();

    cr_assert_eq(job_await(damaged), FAILED);
    ASSERT_SAYS(damaged->error.message, "not finite");
    assert_as_alone(before);
    assert_as_alone(after);
}

Test(trouble, a_failed_read_ends_its_job_and_the_next_one_works)
{
    stage.simulates_drives = true;
    stage_start((sluice_options){.cache_limit = SLUICE_CACHE_SHARE}, (sluice_scheduling){0});
    stage.drives[0]->failure_percent = 100;
    struct trial_job *job = job_start((struct script){1, 50, .step_count = 3});
    cr_assert_eq(job_await(job), FAILED);
    ASSERT_SAYS(job->error.message, "Input/output error");

    sim_drive_heal(stage.drives[0]);
    assert_as_alone(job_run(job->script));
}

Test(trouble, stopping_does_not_wait_out_a_stalled_drive, .timeout = 50)
{
    stage.simulates_drives = true;
    stage_start((sluice_options){.cache_limit = SLUICE_CACHE_SHARE}, (sluice_scheduling){0});
    stage.drives[0]->naps = stage.drives[0]->is_stalled = true;
    struct trial_job *job = job_start((struct script){.prompt_count = 5});
    AWAIT(stage.drives[0]->event_counts[SIM_HUNG] > 0);
    sluice_scheduler_stop(stage.scheduler);
    stage.scheduler = NULL;
    cr_assert_eq(job_await(job), FAILED);
    ASSERT_SAYS(job->error.message, "does not answer");
    cr_assert_eq(stage.model->storage.patience_ns, USUAL_PATIENCE_NS);
}

Test(trouble, a_model_that_cannot_be_loaded_fails_every_job_with_the_reason)
{
    stage_open((sluice_options){0});
    cr_assert_eq(truncate(stage.path.text, 4096), 0);
    cr_assert_eq(sluice_scheduler_start(stage.model, NULL, &stage.scheduler, &error), SLUICE_OK);
    for (int i = 0; i < 2; i++) {
        struct trial_job *job = job_start((struct script){.prompt_count = 5});
        cr_assert_eq(job_await(job), FAILED);
        ASSERT_SAYS(job->error.message, "cut short");
    }
    cr_assert_eq(sluice_scheduler_get_status(stage.scheduler, &error).state, SLUICE_BROKEN);
    ASSERT_SAYS(error.message, "cut short");
}

static void start_loading_at(const char *rate)
{
    struct path drive = scratch_path(".@%s", rate);
    stage_open((sluice_options){.drives = (const char *[]){drive.text}, .drive_count = 1});
    cr_assert_eq(sluice_scheduler_start(stage.model, NULL, &stage.scheduler, &error), SLUICE_OK);
}

Test(trouble, jobs_queue_while_the_model_loads)
{
    start_loading_at("20M");
    struct trial_job *job = job_start((struct script){1, 2, .step_count = 1});
    assert_as_alone(job);
    sluice_scheduler_status now = sluice_scheduler_get_status(stage.scheduler, NULL);
    cr_assert(now.state == SLUICE_READY && now.load_bytes > 0 && now.loaded_bytes == now.load_bytes);
    cr_assert(now.running_count == 0 && now.queued_count == 0 && now.context_used_tokens == KV_BLOCK_POSITIONS);
    cr_assert(now.prefill_tok_s > 0 && now.decode_tok_s > 0 && now.stats.wait_ns > 0 && now.stats.peak_rss_bytes > 0);
    cr_assert(now.ram.trunk_bytes > 0 && now.ram.cached_bytes > 0 && now.ram.cached_bytes <= now.ram.cache_bytes);
}

Test(trouble, stopping_cancels_the_loading)
{
    start_loading_at("1M");
    struct trial_job *job = job_start((struct script){.prompt_count = 2});
    cr_assert_eq(sluice_scheduler_get_status(stage.scheduler, NULL).state, SLUICE_LOADING);
    sluice_scheduler_stop(stage.scheduler);
    stage.scheduler = NULL;
    cr_assert_eq(job_await(job), CANCELLED);
    cr_assert_neq(stage.model->state, MODEL_LOADED);
}

Test(trouble, a_slow_prompt_tells_its_wait_on_arrival_and_its_progress_within_a_layer)
{
    listen_to_log();
    stage_start((sluice_options){0}, (sluice_scheduling){.logs_progress = true});
    job_run((struct script){1, 100, .prompt_only = true});
    hold_at(2, 1);
    struct trial_job *job = job_start((struct script){1, 300, .prompt_only = true});
    cr_assert_eq(logged("Request 2: 300 prompt tokens, 100 cached; expected wait about "), 1);
    await_hold();
    AWAIT(logged(" of 300 prompt tokens done, ") > 0);
    sluice_progress progress = job_progress(job);
    cr_assert(progress.phase == SLUICE_PREFILLING && progress.wait_s > 0);
    cr_assert(progress.prefilled_tokens > 200 && progress.prefilled_tokens < 250);
}
