/* Makes a reply out of logits: picks tokens, turns them into events, and says when it is over. One thread at a time. */
#pragma once

#include "engine/requests/constraint.h"
#include "engine/requests/events.h"

/* Starts zeroed. */
struct generation {
    sluice_progress counts; /* for the owner to read: the fields from `output_tokens` on */
    struct buffer batch;    /* and the tokens to feed next */

    const sluice_model *model;
    const struct brief *brief;
    struct event_queue *events;
    sluice_sampler *sampler;
    struct constraint constraint;
    struct matcher *matcher; /* the constraint's, for as long as it holds the reply */
    struct reply_parser parser;
    float *logprobs; /* NULL unless they are wanted */
    sluice_candidate alternatives[SLUICE_ALTERNATIVE_LIMIT];
    size_t room; /* in the context, for the batch */
};

/* The brief and the queue outlive it, and it does not move. Free it after a failure too. */
status generation_init(struct generation *generation, sluice_model *model, const struct brief *brief,
                       const sluice_sampling *sampling, struct event_queue *events, struct error *error);
void generation_free(struct generation *generation);

/* Takes the logits that follow `sequence`, and changes them. Afterwards the reply has finished or there is a batch. */
status generation_step(struct generation *generation, const sluice_sequence *sequence, float *logits,
                       struct error *error);
