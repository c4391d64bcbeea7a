/* Whatever is drafted, and whatever becomes of it, a job sees the logits that it sees alone. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/models/family.h"
#include "engine/scheduler/parts.h"
#include "tests/support/jobs.h"

TestSuite(drafts, .fini = stage_stop);

/* It ends past the edge of a block and of a window. */
static const struct script script = {1, 40, .step_count = 45};

static struct trial_job *known;
static uint32_t wrong_period;
static int32_t wrong_token;

/* Also has the controller believe that drafts cost nothing, so that nothing depends on the clock. */
static int32_t draft_from_known(void *context, uint32_t position, float *probability)
{
    struct speculation *speculation = context;
    speculation->drafting.plain_s = 1e9;
    speculation->drafting.reading_share = 0;
    *probability = 1;
    return wrong_period && position % wrong_period == 0 ? wrong_token : known->tokens[position];
}

/* Runs a job without drafts, and has the next drafted from that. */
static void start(const char *family, sluice_options options, struct script first, uint32_t period)
{
    stage_stop();
    stage_cast(family);
    options.spec = "ngram";
    stage_start(options, (sluice_scheduling){0});
    struct speculation *speculation = &stage.model->speculation;
    speculation->echoes = false;
    known = job_run(first);
    wrong_period = period;
    wrong_token = 7;
    speculation->pretence = (struct pretence){draft_from_known, speculation};
    speculation->drafting.plain_s = 1e9;
}

static sluice_progress repeat(struct script again)
{
    struct trial_job *job = job_run(again);
    cr_assert(job->hash == known->hash && job->token_count == known->token_count);
    return job_progress(job);
}

Test(drafts, right_and_wrong_ones_change_no_bit_in_any_family)
{
    for (const struct family *const *family = families; *family; family++) {
        start((*family)->name, (sluice_options){0}, script, 5);
        sluice_progress progress = repeat(script);
        cr_assert(progress.accepted_tokens >= 25 && progress.drafted_tokens > progress.accepted_tokens + 5,
                  "%s accepted %u of %u", (*family)->name, progress.accepted_tokens, progress.drafted_tokens);
        sluice_stats stats = sluice_scheduler_get_status(stage.scheduler, NULL).stats;
        cr_assert(stats.accepted_tokens == progress.accepted_tokens && stats.decoded_tokens == 2 * script.step_count);
    }
}

Test(drafts, the_answer_is_a_sound_prefix_for_the_next_turn)
{
    for (const char *const *family = local_families; *family; family++) {
        start(*family, (sluice_options){.parallel = 2}, (struct script){1, 40, .step_count = 90}, 7);
        struct trial_job *other = job_run((struct script){1, 40, .step_count = 80});
        struct trial_job *sequel = job_make((struct script){1, 125, .step_count = 2});
        cr_assert_gt(job_progress(other).accepted_tokens, 40);
        memcpy(sequel->tokens, other->tokens, 120 * sizeof *other->tokens);
        job_submit(sequel);
        assert_as_alone(sequel);
        cr_assert_eq(job_progress(sequel).cached_tokens, 120);
    }
}

Test(drafts, they_may_follow_forced_tokens_and_fill_the_context)
{
    struct script forced = {1, 29, .step_count = 49, .forced_count = 3};
    start("qwen35moe", (sluice_options){.context_tokens = 128}, forced, 0);
    cr_assert_gt(repeat(forced).accepted_tokens, 20);
    cr_assert_eq(known->token_count, 126);
}

Test(drafts, a_step_takes_no_more_than_its_limit_its_batch_or_its_states_allow)
{
    start("qwen3moe", (sluice_options){.draft_tokens = 2}, script, 0);
    repeat(script);
    cr_assert(layers_with_rows(3) > 0 && layers_with_rows(4) == 0);
    start("qwen3moe", (sluice_options){.batch_rows = 5}, script, 0);
    cr_assert(repeat(script).accepted_tokens > 30 && layers_with_rows(6) == 0);
    stage.state_count = 1;
    start("qwen35moe", (sluice_options){0}, script, 0);
    cr_assert_eq(repeat(script).drafted_tokens, 0);
}

Test(drafts, one_that_makes_a_step_fail_does_not_end_the_job)
{
    stage.damages_token_zero = true;
    for (const char *const *family = (const char *[]){"qwen3moe", "qwen35moe", NULL}; *family; family++) {
        start(*family, (sluice_options){0}, script, 20);
        wrong_token = 0;
        cr_assert_gt(repeat(script).accepted_tokens, 0);
    }
}

/* Within the second layer, every step comes to seem far dearer than a plain one, and to have waited long. */
static void raise_prices(void *context, uint32_t layer, const uint32_t *choices, uint32_t row_count)
{
    (void)choices, (void)row_count;
    struct drafting *drafting = context;
    stage.scheduler->current->pass.wait_ns += 1000000000000;
    *drafting = (struct drafting){.plain_s = layer == 1 ? 1e-9 : 1e9, .plain_count = UINT32_MAX};
    for (int mark = 0; mark < PACE_MARKS; mark++)
        drafting->marks[mark] = (mark + 1.0) / PACE_MARKS;
}

Test(drafts, they_can_be_dropped_in_mid_pass)
{
    struct script brief = {1, 60, .step_count = 8};
    for (const char *const *family = (const char *[]){"qwen35moe", "gpt-oss", "deepseek4", NULL}; *family; family++) {
        start(*family, (sluice_options){.cache_limit = SLUICE_CACHE_SHARE}, brief, 0);
        stage.model->pass.observer = (sluice_observer){raise_prices, NULL, &stage.model->speculation.drafting};
        repeat(brief);
        cr_assert_gt(stage.model->speculation.dropped_count, 0, "%s", *family);
    }
}

Test(drafts, a_step_is_not_charged_with_the_misses_of_its_prompt)
{
    char drive[PATH_MAX + 16];
    const char *drives[] = {drive};
    snprintf(drive, sizeof drive, "%s@100M", scratch_path(".").text);
    sluice_options uncached = {.cache_limit = SLUICE_CACHE_SHARE, .drives = drives, .drive_count = 1};
    start("qwen3moe", uncached, (struct script){1, 60, .step_count = 2}, 0);
    sluice_layout layout = sluice_get_layout(stage.model);
    double token_bytes = (double)layout.expert_bytes * layout.top_k / layout.expert_count;
    double charged = stage.model->speculation.watch.read_s * sluice_get_drive_stats(stage.model, 0).bytes_per_s;
    cr_assert(charged > token_bytes / 2 && charged < 2 * token_bytes, "%g of %g", charged, token_bytes);
}

Test(drafts, a_wrong_option_is_refused_before_the_model_is_looked_for)
{
    const struct {
        sluice_options options;
        const char *message;
    } cases[] = {{{.spec = "eagle"}, "auto, off, mtp or ngram"},
                 {{.draft_tokens = 16}, "takes 1 to 15"},
                 {{.spec = "ngram", .draft_path = "small.gguf"}, "no use for --draft"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sluice_error error;
        cr_assert_eq(sluice_open("absent.gguf", &cases[i].options, &stage.model, &error), SLUICE_MISUSED);
        ASSERT_SAYS(error.message, cases[i].message);
    }
}
