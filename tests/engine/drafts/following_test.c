/* What a drafter keeps of a sequence, and that answers through the scheduler do not depend on it. */
#include <math.h>
#include <stdio.h>

#include "tests/engine/drafts/rig.h"
#include "tests/support/jobs.h"
#include "tests/support/runs.h"

TestSuite(following, .fini = stage_stop);

static const struct script script = {1, 50, .step_count = 25};

/* Has the controller believe that drafts are right and cost nothing, so that nothing depends on the clock. */
static void flatter_drafts(void *context, uint32_t layer, const uint32_t *choices, uint32_t row_count)
{
    (void)layer, (void)choices, (void)row_count;
    struct speculation *speculation = context;
    speculation->drafting = (struct drafting){.plain_s = 1e9, .plain_count = UINT32_MAX};
    speculation->proposal_chance = 1;
    for (size_t kind = 0; kind < DRAFT_KINDS; kind++)
        speculation->odds[kind] = odds_of(1);
}

static void start(struct path path, sluice_options options)
{
    stage_stop();
    stage.path = path;
    options.draft_tokens = 3;
    stage_start(options, (sluice_scheduling){0});
    stage.model->speculation.echoes = false;
    stage.model->pass.observer = (sluice_observer){flatter_drafts, NULL, &stage.model->speculation};
}

static sluice_progress run_as_alone(struct script what)
{
    struct trial_job *job = job_start(what);
    assert_as_alone(job);
    return job_progress(job);
}

Test(following, a_heads_drafts_change_no_bit)
{
    for (const char *const *family = (const char *[]){"qwen35moe", "glm-dsa", "deepseek4", NULL}; *family; family++) {
        char name[32];
        snprintf(name, sizeof name, "%s.gguf", *family);
        start(small_model(*family, "Q4_K", MTP_INSIDE, name),
              (sluice_options){.spec = "mtp", .cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.3});
        cr_assert_gt(run_as_alone(script).drafted_tokens, 50, "%s", *family);
        cr_assert_gt(run_as_alone((struct script){1, 50, .step_count = 9, .forced_count = 2}).drafted_tokens, 9);
    }
}

Test(following, a_head_leaves_a_paused_prompt_as_it_was)
{
    start(small_model("qwen35moe", "Q4_K", MTP_INSIDE, "model.gguf"), (sluice_options){.parallel = 2});
    struct trial_job *answer = job_start((struct script){1, 10, .step_count = 60});
    AWAIT(answer->step_count > 0);
    run_as_alone((struct script){2, 600, .step_count = 2});
    assert_as_alone(answer);
    cr_assert_gt(job_progress(answer).drafted_tokens, 0);
}

Test(following, a_model_that_drafts_for_itself_is_always_right)
{
    for (const char *const *family = (const char *[]){"qwen3moe", "qwen35moe", "gpt-oss", NULL}; *family; family++) {
        char name[32];
        snprintf(name, sizeof name, "%s.gguf", *family);
        struct path path = small_model(*family, "Q4_K", MTP_NONE, name);
        start(path, (sluice_options){.draft_path = path.text});
        for (uint32_t seed = 1; seed <= 2; seed++) {
            sluice_progress progress = run_as_alone((struct script){seed, 70, 66, .step_count = 41, .is_greedy = true});
            cr_assert(progress.accepted_tokens >= 28 && progress.accepted_tokens + 3 >= progress.drafted_tokens,
                      "%s accepted %u of %u", *family, progress.accepted_tokens, progress.drafted_tokens);
        }
    }
}

Test(following, the_command_gives_the_same_answer_with_any_drafter)
{
    struct path path = small_model("qwen35moe", "Q4_K", MTP_INSIDE, "model.gguf");
    struct path small = small_model("llama", "Q4_K", MTP_NONE, "small.gguf");
    for (const char *const *temperature = (const char *[]){"0", "1", NULL}; *temperature; temperature++) {
#define ANSWER(...)                                                                                                \
    logits_hash(SLUICE("run", path.text, "--raw", "--json", "--ignore-eos", "-n", "24", "-p", "1, 2, 3", "--seed", \
                       "1", "--temp", *temperature, "-c", "256", __VA_ARGS__))
        struct short_text plain = ANSWER("--spec", "off");
        cr_assert_str_eq(ANSWER("--spec", "mtp").text, plain.text);
        cr_assert_str_eq(ANSWER("--draft", small.text).text, plain.text);
    }
}

static struct logits draft_after(sluice_model *model, const int32_t *tokens, uint32_t count)
{
    struct logits logits;
    struct drafter *drafter = model->speculation.drafter;
    cr_assert(drafter_begin(drafter, tokens, count) && drafter_next(drafter, &(int32_t){0}, &(float){0}));
    memcpy(logits.values, drafter_logits(drafter), sizeof logits.values);
    return logits;
}

Test(following, a_draft_model_keeps_what_is_common_and_skips_the_middle_of_a_long_text)
{
    struct path path = small_model("llama", "Q4_K", MTP_NONE, "model.gguf");
    sluice_model *model = loaded_model(path.text, (sluice_options){.draft_path = path.text, .thread_count = 1});
    struct drafter *drafter = model->speculation.drafter;
    int32_t tokens[1100];
    memcpy(tokens, some_text(), sizeof tokens);
    cr_assert_eq(drafter_lag(drafter, tokens, 1100), 1024);
    drafter_forget(drafter);
    cr_assert_eq(drafter_lag(drafter, tokens, 100), 100);
    drafter_catch_up(drafter, tokens, 100);
    cr_assert_eq(drafter_lag(drafter, tokens, 100), 1);

    tokens[70] ^= 1;
    drafter_forget(drafter);
    cr_assert_eq(drafter_lag(drafter, tokens, 90), 20);
    struct logits expected;
    sluice_sequence *sequence = new_sequence(model);
    cr_assert_eq(sluice_sequence_feed(sequence, tokens, 90, expected.values, NULL, &(sluice_error){0}), SLUICE_OK);
    ASSERT_SAME_LOGITS(draft_after(model, tokens, 90), expected);
    sluice_sequence_free(sequence);
    sluice_close(model);
}

/* It reaches one block far. */
static sluice_model *with_short_drafter(struct path path, const char *draft_path)
{
    sluice_model *model = with_drafter(path, draft_path);
    ((sluice_model *)drafter_model(model->speculation.drafter))->budget.context_tokens = 3 * KV_BLOCK_POSITIONS;
    return model;
}

Test(following, a_drafter_starts_afresh_when_its_context_is_full)
{
    struct path path = small_model("qwen35", "Q4_K", MTP_INSIDE, "model.gguf");
    struct path small = small_model("llama", "Q4_K", MTP_NONE, "small.gguf");
    for (int is_head = 0; is_head <= 1; is_head++) {
        sluice_model *model = with_short_drafter(path, is_head ? NULL : small.text);
        sluice_sequence *sequence = new_sequence(model);
        struct logits two[2];
        for (uint32_t count = 10; count < 300; count += 29) {
            draft_twice(sequence, some_text(), count, two);
            cr_assert_leq(drafter_model(model->speculation.drafter)->kv.used_count, 2);
        }
        sluice_sequence_free(sequence);
        sluice_close(model);
    }
}

Test(following, a_head_drafts_nothing_from_a_row_that_it_has_not_seen)
{
    sluice_model *model = with_drafter(small_model("qwen35", "Q4_K", MTP_INSIDE, "model.gguf"), NULL);
    sluice_sequence *sequence = new_sequence(model);
    int32_t tokens[12];
    memcpy(tokens, some_text(), sizeof tokens);
    model->pass.onlooker = (struct onlooker){show_rows, &(struct viewing){sequence, tokens, 8}};
    cr_assert_eq(sluice_sequence_feed(sequence, tokens, 10, NULL, NULL, &(sluice_error){0}), SLUICE_OK);
    cr_assert_eq(drafter_lag(model->speculation.drafter, tokens, 11), 10);
    cr_assert_not(drafter_begin(model->speculation.drafter, tokens, 12));
    tokens[9] ^= 1; /* it was a wrong draft */
    cr_assert_not(drafter_begin(model->speculation.drafter, tokens, 11));
    cr_assert(drafter_begin(model->speculation.drafter, tokens, 10));
    sluice_sequence_free(sequence);
    sluice_close(model);
}

Test(following, a_damaged_head_costs_only_its_drafts)
{
    start(small_model("qwen35moe", "Q4_K", MTP_INSIDE, "model.gguf"), (sluice_options){0});
    *weights_host_vector(&drafter_model(stage.model->speculation.drafter)->weights, ROLE_OUTPUT_NORM, 0) = NAN;
    cr_assert_eq(run_as_alone(script).drafted_tokens, 0);
}

#ifdef __SANITIZE_ADDRESS__
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's, for which gcc has no header
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));

/* Other threads may still be starting. */
static _Thread_local unsigned allocation_count;

static void count_allocation(const volatile void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
    allocation_count++;
}

static void ignore_free(const volatile void *memory)
{
    (void)memory;
}

Test(following, drafting_allocates_nothing)
{
    struct path path = small_model("deepseek4", "Q4_K", MTP_INSIDE, "model.gguf");
    struct path small = small_model("qwen35moe", "Q4_K", MTP_NONE, "small.gguf");
    cr_assert(__sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_free));
    for (int is_head = 0; is_head <= 1; is_head++) {
        sluice_model *model = with_drafter(path, is_head ? NULL : small.text);
        sluice_sequence *sequence = new_sequence(model);
        struct logits two[2];
        unsigned before = allocation_count;
        for (uint32_t count = 60; count < 70; count++)
            draft_twice(sequence, some_text(), count, two);
        unsigned after = allocation_count;
        cr_assert(before > 0 && after == before);
        sluice_sequence_free(sequence);
        sluice_close(model);
    }
}
#else
Test(following, drafting_allocates_nothing)
{
    cr_skip_test("only the sanitizer build counts allocations");
}
#endif
