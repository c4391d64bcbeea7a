#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/jobs.h"
#include "tests/support/stored.h"

TestSuite(sharing, .fini = stage_stop);

/* The jobs are all queued before the second is looked at. */
static void start_together(struct trial_job **jobs, size_t count, struct script script)
{
    stage.naps = true;
    hold_at(0, 1);
    for (size_t i = 0; i < count; i++) {
        script.seed = i + 1;
        jobs[i] = job_start(script);
        await_hold();
    }
    release_hold();
}

Test(sharing, a_job_alone_gets_the_logits_of_a_plain_sequence_however_it_is_cut)
{
    stage_start((sluice_options){.batch_rows = 24}, (sluice_scheduling){0});
    struct trial_job *job = job_run((struct script){1, 70, .step_count = 7, .forced_count = 30});
    assert_as_alone(job);
    sluice_progress progress = job_progress(job);
    cr_assert(progress.phase == SLUICE_ENDED && progress.number == 1 && progress.wait_s == 0);
    cr_assert(progress.prompt_tokens == 70 && progress.cached_tokens == 0 && progress.prefilled_tokens == 70);
    cr_assert(progress.prefill_s > 0 && progress.decode_s > 0 && progress.after_prefill.read_bytes > 0);
}

Test(sharing, answers_advance_in_one_pass_and_get_what_they_get_alone)
{
    stage_start((sluice_options){.parallel = 4}, (sluice_scheduling){0});
    struct trial_job *jobs[5];
    start_together(jobs, COUNT_OF(jobs), (struct script){.prompt_count = 20, .step_count = 100});
    AWAIT(layers_with_rows(4) > 0);
    stage.naps = false;
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        assert_as_alone(jobs[i]);
    cr_assert_eq(layers_with_rows(5), 0);
    cr_assert_gt(layers_with_rows(60), 0, "short prompts share a pass too");
}

Test(sharing, forced_tokens_and_a_small_cache_change_no_bit)
{
    stage_start((sluice_options){.parallel = 3, .cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.15},
                (sluice_scheduling){0});
    struct trial_job *jobs[3];
    start_together(jobs, 2, (struct script){.prompt_count = 30, .step_count = 45, .forced_count = 5});
    jobs[2] = job_start((struct script){9, 10, .step_count = 9, .forced_count = 40});
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        assert_as_alone(jobs[i]);
}

Test(sharing, answers_that_share_nearly_the_whole_context_run_together)
{
    stage_start((sluice_options){.parallel = 3, .context_tokens = 768}, (sluice_scheduling){0});
    struct trial_job *jobs[3];
    start_together(jobs, 3, (struct script){.prompt_count = 390, .shared_count = 385, .step_count = 50});
    assert_as_alone(jobs[2]);
    cr_assert_gt(layers_with_rows(3), 0);
    cr_assert_eq(computed_tokens(), 390 + 2 * 5 + 3 * 50, "%g", computed_tokens());
}

Test(sharing, the_same_prompt_is_computed_once)
{
    stage_start((sluice_options){.parallel = 4}, (sluice_scheduling){0});
    struct trial_job *jobs[3];
    start_together(jobs, 3, (struct script){.prompt_count = 100, .shared_count = 100});
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        assert_as_alone(jobs[i]);
        cr_assert_eq(job_progress(jobs[i]).cached_tokens, i ? 99 : 0);
    }
    cr_assert_eq(computed_tokens(), 100 + 1 + 1);
}

Test(sharing, the_next_turn_starts_after_the_last_answer)
{
    stage_start((sluice_options){0}, (sluice_scheduling){0});
    job_run((struct script){1, 80, .prompt_only = true});
    job_run((struct script){1, 80, .prompt_only = true});
    cr_assert_eq(computed_tokens(), 80);
    struct trial_job *first = job_run((struct script){1, 90, .step_count = 10});
    struct trial_job *second = job_make((struct script){1, 120, .step_count = 2});
    memcpy(second->tokens, first->tokens, 100 * sizeof *first->tokens);
    job_submit(second);
    assert_as_alone(second);
    cr_assert_eq(job_progress(first).cached_tokens, 80);
    cr_assert_eq(job_progress(second).cached_tokens, 100);
}

/* The plan's batch is made small by hand, so that the long prompt borrows from the cache, as does the context. */
Test(sharing, a_long_prompt_pauses_for_an_answer_and_for_a_short_prompt)
{
    stage_start((sluice_options){.parallel = 3, .cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.9},
                (sluice_scheduling){0});
    stage.naps = true;
    hold_at(0, 1);
    struct trial_job *answer = job_start((struct script){1, 60, .step_count = 150});
    await_hold();
    stage.model->budget.work_limits.row_count = 64;
    stage.model->budget.side_limits.row_count = 16;
    stage.slow_rows = 100;
    stage.slow_ms = 150;
    struct trial_job *long_one = job_start((struct script){2, 200, .shared_count = 0, .step_count = 2});
    hold_at(0, 200);
    release_hold();
    await_hold();
    unsigned steps_before = answer->step_count;
    struct trial_job *short_one = job_start((struct script){3, 10, .shared_count = 0});
    hold_at(STAGE_LAYERS - 1, 200);
    release_hold();
    await_hold();
    cr_assert_gt(answer->step_count, steps_before + 2);
    cr_assert_eq(short_one->end_rank, 1);
    stage.naps = false;
    release_hold();
    assert_as_alone(long_one);
    assert_as_alone(short_one);
    assert_as_alone(answer);
}

Test(sharing, a_prompt_that_is_not_short_overtakes_a_far_longer_pass)
{
    stage_start((sluice_options){.parallel = 2}, (sluice_scheduling){0});
    hold_at(0, 1);
    struct trial_job *long_one = job_start((struct script){1, 900, .prompt_only = true});
    await_hold();
    stage.model->budget.side_limits.row_count = 4;
    stage.slow_rows = 100;
    stage.slow_ms = 100;
    struct trial_job *other = job_start((struct script){2, 40, .prompt_only = true});
    release_hold();
    cr_assert(job_await(long_one) == OK && job_await(other) == OK);
    cr_assert_lt(other->end_rank, long_one->end_rank);
}

Test(sharing, a_crowd_that_comes_and_goes_in_little_room_gets_what_it_would_alone)
{
    enum { JOB_COUNT = 30 };
    listen_to_log();
    sluice_options options = {.parallel = 4, .context_tokens = 448, .batch_rows = 40};
    options.cache_limit = SLUICE_CACHE_SHARE;
    options.cache_share = 0.3;
    stage_start(options, (sluice_scheduling){0});
    struct trial_job *jobs[JOB_COUNT];
    for (uint32_t i = 0; i < JOB_COUNT; i++) {
        uint64_t dice = scramble(i);
        jobs[i] = job_start((struct script){1 + dice % 3, 1 + dice / 3 % 220, dice / 1000 % 150, dice / 7 % 24,
                                            dice / 11 % 20, .prompt_only = false});
        unsigned until = stage.layer_count + dice / 13 % 40;
        AWAIT(stage.layer_count >= until || jobs[i]->end_rank > 0);
        if (i % 3 != 0)
            scheduler_withdraw(stage.scheduler, &jobs[i]->job);
    }
    for (uint32_t i = 0; i < JOB_COUNT; i += 3)
        assert_as_alone(jobs[i]);
}

/* Without a cache every step waits for the capped drive. */
Test(sharing, answers_that_wait_for_weights_try_a_long_turn)
{
    struct path drive = scratch_path(".@60M");
    sluice_options options = {.parallel = 2, .cache_limit = SLUICE_CACHE_SHARE, .prefetch = "off"};
    options.drives = (const char *[]){drive.text};
    options.drive_count = 1;
    stage_start(options, (sluice_scheduling){0});
    struct trial_job *jobs[2];
    start_together(jobs, 2, (struct script){.prompt_count = 1, .step_count = 40});
    AWAIT(abs((int)jobs[0]->step_count - (int)jobs[1]->step_count) >= 20 || jobs[0]->end_rank || jobs[1]->end_rank);
    cr_assert(jobs[0]->end_rank == 0 && jobs[1]->end_rank == 0);
    cr_assert_gt(layers_with_rows(2), 0);
}

Test(sharing, answers_take_turns_where_a_step_has_too_few_rows_for_all)
{
    stage_start((sluice_options){.parallel = 2, .batch_rows = 1}, (sluice_scheduling){0});
    stage.naps = true;
    struct trial_job *first = job_start((struct script){1, 2, .step_count = 300});
    AWAIT(first->step_count > 0);
    struct trial_job *second = job_start((struct script){2, 2, .step_count = 3});
    cr_assert_eq(job_await(second), OK);
    stage.naps = false;
    cr_assert_eq(second->end_rank, 1);
    assert_as_alone(first);
    assert_as_alone(second);
}
