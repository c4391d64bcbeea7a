#include "tests/support/jobs.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/support/engine.h"

enum { JOB_LIMIT = 64, NAP_US = 500, NAP_LIMIT = 200000 };

struct job_stage stage;

static struct trial_job *jobs[JOB_LIMIT];
static unsigned job_count;
static atomic_uint ended_count, held_layer, held_rows;
static atomic_bool is_holding;
static sluice_model *reference;
static sluice_error error;

void nap_or_fail(unsigned nap_count, const char *awaited)
{
    if (nap_count == NAP_LIMIT)
        cr_assert_fail("It never came true that %s", awaited);
    usleep(NAP_US);
}

static void note_layer(void *context, uint32_t layer, const uint32_t *choices, uint32_t row_count)
{
    (void)context, (void)choices;
    if (stage.layer_count < STAGE_LOG_LIMIT) {
        stage.rows[stage.layer_count] = row_count;
        stage.layer_count++;
    }
    if (row_count > stage.slow_rows && stage.slow_ms)
        usleep(1000 * stage.slow_ms);
    if (stage.naps)
        usleep(1000);
    if (held_rows == 0 || row_count < held_rows || layer != held_layer)
        return;
    held_rows = 0;
    for (is_holding = true; is_holding;)
        usleep(NAP_US);
}

void hold_at(uint32_t layer, uint32_t least_rows)
{
    held_layer = layer;
    held_rows = least_rows;
}

void await_hold(void)
{
    AWAIT(is_holding);
}

void release_hold(void)
{
    is_holding = false;
}

double computed_tokens(void)
{
    double rows = 0;
    for (unsigned i = 0, count = stage.layer_count; i < count; i++)
        rows += stage.rows[i];
    return rows / STAGE_LAYERS;
}

unsigned layers_with_rows(uint32_t row_count)
{
    unsigned found = 0;
    for (unsigned i = 0, count = stage.layer_count; i < count; i++)
        found += stage.rows[i] == row_count;
    return found;
}

static void damage_token_zero(void)
{
    sluice_model *model;
    cr_assert_eq(
        sluice_open(stage.path.text, &(sluice_options){.gpu = "off", .census = SLUICE_CENSUS_IGNORE}, &model, &error),
        SLUICE_OK);
    off_t offset = (off_t)blueprint_matrix(&model->blueprint, ROLE_EMBEDDING, 0, 0)->offset;
    sluice_close(model);
    int fd = open(stage.path.text, O_WRONLY | O_CLOEXEC);
    cr_assert(pwrite(fd, "\xff\xff\xff\xff", 4, offset) == 4 && close(fd) == 0);
}

void stage_cast(const char *family)
{
    if (*stage.path.text)
        unlink(stage.path.text);
    stage.path = synth_model(family, "Q4_K", "model.gguf", 1);
    if (stage.damages_token_zero)
        damage_token_zero();
}

static void simulate_drives(void)
{
    struct storage *storage = &stage.model->storage;
    for (uint32_t m = 0; m < storage->mount_count; m++) {
        struct mount *mount = &storage->mounts[m];
        mount->drive->ops->close(mount->drive);
        stage.drives[m] = sim_drive_open(m);
        mount->drive = &stage.drives[m]->drive;
        mount->cap_bytes_per_s = 0;
    }
}

void stage_open(sluice_options options)
{
    if (!*stage.path.text)
        stage_cast("qwen3moe");
    options.gpu = options.gpu ? options.gpu : "off";
    options.census = SLUICE_CENSUS_IGNORE;
    options.thread_count = 1;
    options.context_tokens = options.context_tokens ? options.context_tokens : 2048;
    cr_assert_eq(sluice_open(stage.path.text, &options, &stage.model, &error), SLUICE_OK, "%s", error.message);
    if (stage.state_count)
        stage.model->budget.state_count = stage.state_count;
    if (stage.simulates_drives)
        simulate_drives();
}

void stage_start(sluice_options options, sluice_scheduling scheduling)
{
    stage_open(options);
    cr_assert_eq(sluice_load(stage.model, NULL, &error), SLUICE_OK, "%s", error.message);
    stage.layer_count = 0;
    sluice_observe(stage.model, &(sluice_observer){.route = note_layer});
    cr_assert_eq(sluice_scheduler_start(stage.model, &scheduling, &stage.scheduler, &error), SLUICE_OK, "%s",
                 error.message);
}

void stage_clear(void)
{
    for (; job_count > 0; job_count--) {
        if (stage.scheduler)
            scheduler_withdraw(stage.scheduler, &jobs[job_count - 1]->job);
        free(jobs[job_count - 1]);
    }
}

void stage_stop(void)
{
    stage_clear();
    held_rows = 0;
    release_hold();
    sluice_scheduler_stop(stage.scheduler);
    sluice_close(stage.model);
    sluice_close(reference);
    stage.scheduler = NULL;
    stage.model = reference = NULL;
}

/* Token 0 is left out, for tests to damage. */
static int32_t token_from(uint64_t value)
{
    return (int32_t)(1 + scramble(value) % (TINY_VOCABULARY - 1));
}

static int32_t likeliest(const float *logits)
{
    int32_t best = 0;
    for (int32_t token = 1; token < TINY_VOCABULARY; token++)
        best = logits[token] > logits[best] ? token : best;
    return best;
}

static size_t advance(struct job *job, const sluice_sequence *sequence, float *logits, const int32_t **tokens)
{
    struct trial_job *self = CONTAINER_OF(job, struct trial_job, job);
    uint64_t history =
        XXH3_64bits_withSeed(sequence->tokens, sluice_sequence_length(sequence) * sizeof(int32_t), self->hash);
    self->hash = XXH3_64bits_withSeed(logits, TINY_VOCABULARY * sizeof *logits, history);
    if (self->step_count == self->script.step_count)
        return 0;
    size_t count = 1 + (self->step_count % 3 == 2 ? self->script.forced_count : 0);
    *tokens = self->tokens + self->token_count;
    for (size_t i = 0; i < count; i++)
        self->tokens[self->token_count++] = self->yields_zero        ? 0
                                            : self->script.is_greedy ? likeliest(logits)
                                                                     : token_from(self->hash + i);
    self->step_count++;
    return count;
}

static void end(struct job *job, status result, const struct error *why)
{
    struct trial_job *self = CONTAINER_OF(job, struct trial_job, job);
    self->result = result;
    if (result != OK)
        self->error = *why;
    self->end_rank = ++ended_count;
    if (stage.on_end)
        stage.on_end();
}

struct trial_job *job_make(struct script script)
{
    static const struct job_ops ops = {advance, end};
    struct trial_job *job = calloc(1, sizeof *job);
    if (!job || job_count == JOB_LIMIT)
        abort();
    job->job = (struct job){&ops, job->tokens, script.prompt_count, script.prompt_only, NULL};
    job->script = script;
    for (; job->token_count < script.prompt_count; job->token_count++)
        job->tokens[job->token_count] =
            token_from(scramble(job->token_count < script.shared_count ? 0 : script.seed) + job->token_count);
    return jobs[job_count++] = job;
}

void job_submit(struct trial_job *job)
{
    cr_assert_eq(scheduler_submit(stage.scheduler, &job->job, inner_error(&error)), OK, "%s", error.message);
}

struct trial_job *job_start(struct script script)
{
    struct trial_job *job = job_make(script);
    job_submit(job);
    return job;
}

status job_await(struct trial_job *job)
{
    AWAIT(job->end_rank > 0);
    return job->result;
}

struct trial_job *job_run(struct script script)
{
    struct trial_job *job = job_start(script);
    cr_assert_eq(job_await(job), OK, "%s", job->error.message);
    return job;
}

sluice_progress job_progress(const struct trial_job *job)
{
    sluice_progress progress = {0};
    scheduler_progress(stage.scheduler, &job->job, &progress);
    return progress;
}

uint64_t hash_alone(const struct trial_job *job)
{
    if (!reference)
        reference = loaded_model(stage.path.text, (sluice_options){.context_tokens = 2048, .thread_count = 1});
    struct trial_job *twin = job_make(job->script);
    sluice_sequence *sequence = new_sequence(reference);
    const int32_t *tokens = job->tokens;
    struct logits logits;
    for (size_t count = job->job.prompt_count; count > 0; count = advance(&twin->job, sequence, logits.values, &tokens))
        if (sluice_sequence_feed(sequence, tokens, count, logits.values, NULL, &error) != SLUICE_OK)
            cr_assert_fail("%s", error.message);
    sluice_sequence_free(sequence);
    return twin->hash;
}

void assert_as_alone(struct trial_job *job)
{
    cr_assert_eq(job_await(job), OK, "%s", job->error.message);
    cr_assert_eq(job->hash, hash_alone(job));
}
