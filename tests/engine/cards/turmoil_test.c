/* Drafts amid other jobs: they change no bit, and take nothing that those need. */
#include <criterion/criterion.h>

#include "engine/scheduler/parts.h"
#include "tests/support/fake_card.h"
#include "tests/support/jobs.h"

TestSuite(turmoil, .init = fake_cards_reset, .fini = stage_stop);

enum { TALK_COUNT = 4, JOB_COUNT = 12 };

/* Jobs as they went without drafts. Each of the second half goes on from the answer of one in the first. */
static struct trial_job talks[TALK_COUNT];
static const struct trial_job *talk_of_request[1 + JOB_COUNT];
static uint64_t request_count;

static struct trial_job *start_talk(const struct trial_job *talk)
{
    struct trial_job *job = job_make(talk->script);
    memcpy(job->tokens, talk->tokens, talk->script.prompt_count * sizeof *job->tokens);
    talk_of_request[++request_count] = talk;
    job_submit(job);
    return job;
}

static void rehearse(const char *family)
{
    stage_stop();
    stage_cast(family);
    stage.state_count = 0;
    stage_start((sluice_options){.spec = "off"}, (sluice_scheduling){0});
    for (uint32_t i = 0; i < TALK_COUNT; i++) {
        struct trial_job *job = job_make((struct script){1 + i, 45 + 30 * i, 40, 24, i % 2, .prompt_only = false});
        if (i >= TALK_COUNT / 2)
            memcpy(job->tokens, talks[i - TALK_COUNT / 2].tokens,
                   talks[i - TALK_COUNT / 2].token_count * sizeof *job->tokens);
        job_submit(job);
        assert_as_alone(job);
        memcpy(&talks[i], job, sizeof *job);
    }
}

/* Also has the controller believe that drafts are free and sure, so that their number does not depend on the clock. */
static int32_t draft_from_talk(void *context, uint32_t position, float *probability)
{
    struct speculation *speculation = context;
    speculation->drafting = (struct drafting){.plain_s = 1e9, .plain_count = UINT32_MAX};
    speculation->drafting.dearness[DRAFT_LIMIT].weight = 1e9;
    speculation->proposal_chance = *probability = 1;
    speculation->odds[DRAFT_KINDS - 1] = odds_of(1);
    uint64_t number = stage.scheduler->followed_number;
    return scramble(number << 16 | position) % 4 == 0 ? 7 : talk_of_request[number]->tokens[position];
}

static void start(sluice_options options, uint32_t state_count, uint64_t disk_bytes)
{
    static unsigned folder_count;
    stage_stop();
    stage.state_count = state_count;
    options.spec = "ngram";
    struct path folder = scratch_path("prefixes-%u", folder_count++);
    stage_start(options, (sluice_scheduling){.prefix_disk_bytes = disk_bytes, .prefix_folder = folder.text});
    struct speculation *speculation = &stage.model->speculation;
    speculation->echoes = false;
    speculation->pretence = (struct pretence){draft_from_talk, speculation};
    speculation->drafting = (struct drafting){.plain_s = 1e9, .plain_count = UINT32_MAX};
    request_count = 0;
}

static void assert_as_rehearsed(struct trial_job *job, const struct trial_job *talk)
{
    cr_assert_eq(job_await(job), OK, "%s", job->error.message);
    cr_assert_eq(job->hash, talk->hash);
}

/* Each job comes in the middle of the last one's answer, and a third are withdrawn there. */
static void check_turmoil(sluice_options options, uint32_t state_count, uint64_t seed)
{
    options.context_tokens = 320;
    start(options, state_count, 8 * MIB);
    struct trial_job *jobs[JOB_COUNT];
    for (size_t i = 0; i < JOB_COUNT; i++) {
        uint64_t dice = scramble(seed << 8 | i);
        jobs[i] = start_talk(&talks[dice % TALK_COUNT]);
        AWAIT(jobs[i]->step_count >= (dice >> 8) % 24 || jobs[i]->end_rank > 0);
        if (i % 3 == 1)
            scheduler_withdraw(stage.scheduler, &jobs[i]->job);
    }
    for (size_t i = 0; i < JOB_COUNT; i++)
        if (i % 3 != 1)
            assert_as_rehearsed(jobs[i], talk_of_request[1 + i]);
    sluice_scheduler_stop(stage.scheduler);
    stage.scheduler = NULL;
    const struct kv_store *kv = &stage.model->kv;
    cr_assert(stage.model->speculation.accepted_count > 0 && kv->used_count == 0);
    for (uint32_t s = 0; s < kv->locals.limit; s++)
        cr_assert(!kv->locals.states[s].loan.lender, "State %u has not gone back to the cache", s);
}

Test(turmoil, changes_no_bit_and_leaks_nothing_on_the_cpu_or_a_card)
{
    uint64_t seed = 0;
    for (const char *const *family = (const char *[]){"qwen35moe", "gpt-oss", "qwen3moe", NULL}; *family; family++) {
        rehearse(*family);
        check_turmoil((sluice_options){.parallel = 3, .batch_rows = 24}, 6, ++seed);
        check_turmoil((sluice_options){.parallel = 2, .gpu = "0"}, 0, ++seed);
    }
}

Test(turmoil, drafts_leave_a_new_prompt_the_states_for_its_snapshots)
{
    rehearse("qwen35moe");
    start((sluice_options){.parallel = 2}, 7, 0);
    stage.model->budget.draft_state_count = 0; /* so that they take only free ones */
    hold_at(STAGE_LAYERS - 1, 1);
    struct trial_job *answer = start_talk(&talks[0]);
    await_hold();
    struct trial_job *prompt = start_talk(&talks[1]);
    release_hold();
    assert_as_rehearsed(answer, &talks[0]);
    assert_as_rehearsed(prompt, &talks[1]);
    struct trial_job *again = start_talk(&talks[1]);
    assert_as_rehearsed(again, &talks[1]);
    uint32_t cached_count = job_progress(again).cached_tokens;
    cr_assert_eq(cached_count, talks[1].script.prompt_count - 1, "%u tokens were reused", cached_count);
}
