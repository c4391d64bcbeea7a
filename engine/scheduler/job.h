/* What the scheduler runs: a prompt, and someone who says how it goes on. It knows nothing of text. */
#pragma once

#include "engine/sequence.h"

struct job;

/* Called on the scheduler's thread, never two at once for one job. Neither may withdraw it. */
struct job_ops {
    /* Gets the logits that follow `sequence`, which it may change, and yields the tokens to feed next: one, or several
     * where there is no choice. They last until the next call. None ends the job; they never overfill the context. */
    size_t (*advance)(struct job *job, const sluice_sequence *sequence, float *logits, const int32_t **tokens);
    /* The last call, unless the job was withdrawn first. `error` has a message unless `result` is OK. */
    void (*end)(struct job *job, status result, const struct error *error);
};

/* The owner sets the first four fields, and zeroes the rest. */
struct job {
    const struct job_ops *ops;
    const int32_t *prompt; /* at least one token, and fewer than the context holds */
    size_t prompt_count;
    bool prompt_only; /* no logits are wanted: advance() is never called */

    struct ticket *ticket; /* the scheduler's */
};

/* These serve any thread, and none waits for the model. */

/* BUSY if the queue is full. After OK, the job stays put until scheduler_withdraw(). */
status scheduler_submit(sluice_scheduler *scheduler, struct job *job, struct error *error);

/* Cancels the job unless it has ended; what was computed for it is kept for a retry. No call reaches it after this. */
void scheduler_withdraw(sluice_scheduler *scheduler, struct job *job);

/* Fills in the fields that sluice_progress lists before `output_tokens`, unless the job is withdrawn. */
void scheduler_progress(sluice_scheduler *scheduler, const struct job *job, sluice_progress *progress);
