/* What a benchmark feeds a model: tokens, and perhaps the routing that they are to have. Both repeat without end. */
#pragma once

#include "engine/sluice.h"
#include "policy/routing.h"
#include "tools/arguments.h"

struct workload {
    int32_t *tokens; /* without any, ids are drawn from the seed */
    size_t token_count;
    uint32_t vocabulary_size;
    uint64_t seed;
    struct routing routing; /* it has no tokens unless --routing was given */
    double precision;       /* of the simulated predictor; 0 if there is none */
    double acceptance;      /* of simulated drafts */
};

/* Free it after a failure too. */
status workload_read(struct workload *workload, const struct arguments *arguments, const sluice_model *model,
                     struct error *error);
void workload_free(struct workload *workload);

/* For reports: "random tokens". */
const char *workload_name(const struct workload *workload);

int32_t workload_token(const struct workload *workload, uint64_t index);

/* That token, with the workload's acceptance, and otherwise another. Each index has a draw of its own. */
int32_t workload_draft(const struct workload *workload, uint64_t index);

/* The index of another token from the same request of the trace, a quarter of that away at least. With the same `draw`,
 * neighbours stay neighbours. */
uint64_t workload_elsewhere(const struct workload *workload, uint64_t index, uint64_t draw);

/* The trace's choices for a token. A model with more layers goes round the trace's. */
void workload_route(const struct workload *workload, uint64_t index, uint32_t layer, uint32_t *choices);

/* The same, but each is right only with the workload's precision, and otherwise an expert that was not chosen. */
void workload_guess(const struct workload *workload, uint64_t index, uint32_t layer, uint32_t *guesses);
