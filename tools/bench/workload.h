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
};

/* Free it after a failure too. */
status workload_read(struct workload *workload, const struct arguments *arguments, const sluice_model *model,
                     struct error *error);
void workload_free(struct workload *workload);

/* For reports: "random tokens". */
const char *workload_name(const struct workload *workload);

int32_t workload_token(const struct workload *workload, uint64_t index);

/* The trace's choices for `token_count` tokens from `first` on. A model with more layers goes round the trace's. */
void workload_route(const struct workload *workload, uint64_t first, uint32_t token_count, uint32_t layer,
                    uint32_t *choices);

/* The same, but each is right only with the workload's precision, and otherwise an expert that was not chosen. */
void workload_guess(const struct workload *workload, uint64_t first, uint32_t token_count, uint32_t layer,
                    uint32_t *guesses);
