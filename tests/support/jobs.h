/* A scheduler on a tiny model, and jobs for it whose every token depends on all bits of the logits so far. One of each
 * test's process. Failures end the test. */
#pragma once

#include <stdatomic.h>

#include "engine/scheduler/job.h"
#include "tests/support/models.h"
#include "tests/support/sim_drive.h"

enum { STAGE_LAYERS = 4, STAGE_LOG_LIMIT = 1 << 16 };

extern struct job_stage {
    struct path path;
    sluice_model *model;
    sluice_scheduler *scheduler;
    uint32_t state_count;    /* of local layers, if fewer than the plan's are wanted */
    bool damages_token_zero; /* its embedding, in the models that are written */
    bool simulates_drives;   /* opening then puts these in place of the model's: */
    struct sim_drive *drives[DRIVE_LIMIT];

    /* The rows of each layer that has run, in order. */
    uint32_t rows[STAGE_LOG_LIMIT];
    atomic_uint layer_count;
    /* Layers of more rows than this take so much longer. */
    atomic_uint slow_rows, slow_ms;
    /* All take a millisecond longer, so that an answer cannot end within one slice of time. */
    atomic_bool naps;
    void (*on_end)(void); /* of any job, on the scheduler's thread; may be NULL */
} stage;

/* Writes a model of that family, to be opened from now on. */
void stage_cast(const char *family);
/* Writes the model, unless that is done, and opens it; the context defaults to 2,048 tokens. */
void stage_open(sluice_options options);
/* Loads it too, and starts the scheduler. */
void stage_start(sluice_options options, sluice_scheduling scheduling);
/* Withdraws the jobs that are left, and frees all. */
void stage_clear(void);
/* That too, and undoes either. */
void stage_stop(void);

/* Has the scheduler's thread stop within the next such layer of a pass of at least that many rows, until released. */
void hold_at(uint32_t layer, uint32_t least_rows);
void await_hold(void);
void release_hold(void);

/* The rows of all layers so far, in passes' worth; and the layers that had just so many rows. */
double computed_tokens(void);
unsigned layers_with_rows(uint32_t row_count);

/* Waits for the condition, and fails after a long while. */
#define AWAIT(condition)                                \
    for (unsigned waited_ = 0; !(condition); waited_++) \
    nap_or_fail(waited_, #condition)

void nap_or_fail(unsigned nap_count, const char *awaited);

/* A prompt of the random text `seed`, whose first `shared_count` tokens are those of text 0. */
struct script {
    uint64_t seed;
    uint32_t prompt_count, shared_count;
    uint32_t step_count;   /* that yield tokens */
    uint32_t forced_count; /* further tokens in every third step */
    bool prompt_only;
    bool is_greedy; /* its tokens are the likeliest instead */
};

struct trial_job {
    struct job job;
    struct script script;
    int32_t tokens[4096]; /* the prompt, and then the answer */
    uint32_t token_count;
    uint64_t hash;
    atomic_bool yields_zero; /* the token that is otherwise left out */
    atomic_uint step_count;
    atomic_uint end_rank; /* 1 for the job that ended first; 0 until it has */
    status result;
    struct error error;
};

/* The job lasts until stage_clear(). The second also submits it, and the third waits for its good end as well. */
struct trial_job *job_make(struct script script);
struct trial_job *job_start(struct script script);
struct trial_job *job_run(struct script script);

void job_submit(struct trial_job *job);
status job_await(struct trial_job *job);
sluice_progress job_progress(const struct trial_job *job);

/* The hash that the job would have after running as a plain sequence of another model. */
uint64_t hash_alone(const struct trial_job *job);

/* Waits for the job, and asserts that it has that hash. */
void assert_as_alone(struct trial_job *job);
