/* Whatever the scheduler does to a job with windowed or recurrent layers, it gets the bits that it gets alone. */
#include <criterion/criterion.h>

#include "tests/support/jobs.h"
#include "tests/support/stored.h"

TestSuite(states, .fini = stage_stop);

static void start_with(const char *family, sluice_options options, uint32_t state_count, uint64_t disk_bytes)
{
    stage_stop();
    stage_cast(family);
    stage.state_count = state_count;
    struct path folder = scratch_path("prefixes");
    stage_start(options, (sluice_scheduling){
                             .logs_progress = true, .prefix_disk_bytes = disk_bytes, .prefix_folder = folder.text});
    listen_to_log();
}

static void start(const char *family, sluice_options options, uint32_t state_count)
{
    start_with(family, options, state_count, 0);
}

static uint32_t cached_tokens(struct trial_job *job)
{
    assert_as_alone(job);
    return job_progress(job).cached_tokens;
}

Test(states, a_raw_prompt_is_reused_at_its_end_at_its_answers_and_where_another_has_left_it)
{
    start("gpt-oss", (sluice_options){0}, 0);
    struct script script = {1, 150, .shared_count = 100, .step_count = 5};
    struct trial_job *first = job_run(script);
    cr_assert_eq(cached_tokens(job_run(script)), 149);

    struct trial_job *sequel = job_make((struct script){1, 170, .step_count = 1});
    memcpy(sequel->tokens, first->tokens, 155 * sizeof *first->tokens);
    job_submit(sequel);
    cr_assert_eq(cached_tokens(sequel), 155);
    cr_assert_eq(cached_tokens(job_run((struct script){2, 150, .shared_count = 100})), 0);
    double before = computed_tokens();
    cr_assert_eq(cached_tokens(job_run((struct script){3, 150, .shared_count = 100})), 100);
    cr_assert_eq(computed_tokens() - before, 50);
}

Test(states, prompts_that_wait_together_compute_their_common_start_once)
{
    start("qwen35moe", (sluice_options){.parallel = 3}, 0);
    hold_at(STAGE_LAYERS - 1, 1);
    job_start((struct script){9, 2, .prompt_only = true});
    await_hold();
    struct trial_job *jobs[3];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = job_start((struct script){i + 1, 150, .shared_count = 100});
    release_hold();
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        cr_assert_eq(cached_tokens(jobs[i]), i ? 100 : 0);
}

/* Withdraws a job in the third layer of a pass, and has another ready. */
static struct trial_job *replace(struct script script, uint32_t least_rows, struct script successor)
{
    hold_at(2, least_rows);
    struct trial_job *job = job_start(script);
    await_hold();
    scheduler_withdraw(stage.scheduler, &job->job);
    job = job_start(successor);
    release_hold();
    return job;
}

Test(states, a_parked_pass_is_taken_over_whole_or_up_to_a_snapshot)
{
    for (const char *const *family = local_families; *family; family++) {
        start(*family, (sluice_options){0}, 0);
        struct script script = {1, 200, .step_count = 2};
        cr_assert_eq(cached_tokens(replace(script, 200, script)), 150);

        script = (struct script){2, 201, .shared_count = 200, .step_count = 2};
        cr_assert_eq(cached_tokens(replace(script, 200, (struct script){3, 210, 200, .step_count = 2})), 150);

        start(*family, (sluice_options){0}, 0);
        cr_assert_eq(cached_tokens(replace(script, 200, (struct script){3, 210, 190, .step_count = 2})), 0);
    }
}

static void check_parked_pass_yields(const char *family, uint32_t context_tokens, uint32_t state_count)
{
    start_with(family, (sluice_options){.context_tokens = context_tokens}, state_count, GIB);
    struct script saved = {1, 150, .step_count = 2};
    job_run(saved);
    cr_assert_eq(cached_tokens(replace((struct script){.seed = 2, 200}, 200, saved)), 149);
}

Test(states, a_parked_pass_gives_up_its_states_for_a_saved_prefix)
{
    check_parked_pass_yields("qwen35moe", 2048, 2);
}

Test(states, a_parked_pass_gives_up_its_blocks_for_a_saved_prefix)
{
    check_parked_pass_yields("gpt-oss", 256, 0);
    check_parked_pass_yields("qwen3moe", 256, 0);
}

Test(states, a_saved_prefix_is_waited_for_while_a_pass_has_all_states)
{
    start_with("gemma4", (sluice_options){.parallel = 2}, 2, GIB);
    job_run((struct script){1, 100, .prompt_only = true});
    job_run((struct script){2, 100, .prompt_only = true});
    hold_at(1, 1);
    job_start((struct script){.seed = 2, 150});
    await_hold();
    struct trial_job *job = job_start((struct script){.seed = 1, 110});
    release_hold();
    cr_assert_eq(cached_tokens(job), 100);
}

Test(states, a_pass_that_is_given_up_keeps_those_before_it_unless_it_worked_in_place)
{
    for (uint32_t state_count = 1; state_count <= 2; state_count++) {
        start("qwen35moe", (sluice_options){.batch_rows = 64}, state_count);
        hold_at(STAGE_LAYERS - 1, 1);
        struct trial_job *job = job_start((struct script){1, 200, .shared_count = 80});
        await_hold();
        hold_at(1, 1);
        release_hold();
        AWAIT(layers_with_rows(64) == STAGE_LAYERS + 2);
        await_hold();
        scheduler_withdraw(stage.scheduler, &job->job);
        job = job_start((struct script){2, 90, .shared_count = 80, .step_count = 2});
        release_hold();
        cr_assert_eq(cached_tokens(job), state_count > 1 ? 64 : 0);
    }
}

Test(states, a_failed_step_costs_the_others_in_it_only_time)
{
    static const char *const untied[] = {"qwen35moe", "gpt-oss"};
    stage.damages_token_zero = true;
    for (size_t i = 0; i < COUNT_OF(untied); i++) {
        start(untied[i], (sluice_options){.parallel = 2}, 0);
        stage.naps = true;
        struct trial_job *sound = job_start((struct script){1, 30, .step_count = 100});
        struct trial_job *damaged = job_start((struct script){2, 30, .step_count = 100});
        hold_at(1, 2);
        for (await_hold(); sound->step_count < 3 || damaged->step_count < 3; await_hold()) {
            hold_at(1, 2);
            release_hold();
        }
        damaged->yields_zero = true;
        release_hold();
        cr_assert_eq(job_await(damaged), FAILED);
        ASSERT_SAYS(damaged->error.message, "not finite");
        stage.naps = false;
        cr_assert_eq(job_await(sound), OK, "%s", sound->error.message);
        assert_as_alone(sound);
    }
}

Test(states, a_failed_read_ends_its_job_and_leaves_sound_snapshots)
{
    stage.simulates_drives = true;
    start("qwen35moe", (sluice_options){.cache_limit = SLUICE_CACHE_SHARE}, 0);
    job_run((struct script){1, 40, .shared_count = 40, .prompt_only = true});
    stage.drives[0]->failure_percent = 100;
    struct trial_job *job = job_start((struct script){1, 90, .shared_count = 40, .step_count = 3});
    cr_assert_eq(job_await(job), FAILED);
    ASSERT_SAYS(job->error.message, "Input/output error");
    sim_drive_heal(stage.drives[0]);
    cr_assert_eq(cached_tokens(job_run(job->script)), 40);
}

/* Prompts branch off each other, and a third are withdrawn at some moment. */
static void check_turmoil(const char *family, uint32_t state_count, uint64_t seed)
{
    start_with(family, (sluice_options){.parallel = 3, .context_tokens = 512, .batch_rows = 48}, state_count, 8 * MIB);
    struct trial_job *jobs[24];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        uint64_t dice = scramble(seed << 8 | i);
        struct script script = {
            1 + dice % 2, 60 + 30 * (dice >> 8 & 3), 50 * (dice >> 12 & 3), dice >> 16 & 15, 3, .prompt_only = false};
        jobs[i] = job_start(script);
        unsigned awaited = stage.layer_count + (dice >> 20 & 15);
        AWAIT(stage.layer_count >= awaited || jobs[i]->end_rank > 0);
        if (i % 3 == 2)
            scheduler_withdraw(stage.scheduler, &jobs[i - (dice >> 24 & 1)]->job);
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        if (jobs[i]->job.ticket)
            assert_as_alone(jobs[i]);
    sluice_scheduler_stop(stage.scheduler);
    stage.scheduler = NULL;
    for (uint32_t s = 0; s < state_count; s++) {
        const struct loan *loan = &stage.model->kv.locals.states[s].loan;
        cr_assert(!loan->lender, "State %u has not gone back to the cache", s);
    }
}

Test(states, turmoil_changes_no_bit_and_leaks_no_state)
{
    check_turmoil("qwen35moe", 3, 1);
    check_turmoil("gemma4", 6, 2);
}
