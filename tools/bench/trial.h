/* Timed work on a loaded model: the parts that a benchmark is made of. */
#pragma once

#include "engine/sequence.h"

/* The tokens that are fed: a list that repeats, or without one, ids drawn from the seed. */
struct workload {
    const int32_t *tokens;
    size_t count;
    uint64_t seed;
};

struct trial {
    sluice_model *model;
    sluice_sequence *sequence;
    struct workload workload;
    uint64_t fed_count;
    uint32_t depth; /* every measurement starts from this much synthetic context */
    float *logits;
};

/* A number of steps, or if that is negative, as many as fit the time. */
struct stint {
    const char *label;
    int64_t step_count;
    double seconds;
};

struct decoding {
    uint32_t step_count;
    double seconds, hit_rate;
    uint64_t read_bytes;
    /* Computing alone, without the waits for weights. */
    double trunk_s, experts_s;
    uint64_t *missed_bytes; /* [step][layer] */
};

status trial_begin(struct trial *trial, sluice_model *model, struct workload workload, uint32_t depth,
                   struct error *error);
void trial_end(struct trial *trial);

/* Reads every expert, for a cache that holds them all. */
status trial_fill_cache(struct trial *trial, struct error *error);

status trial_prefill(struct trial *trial, uint32_t token_count, double *seconds, struct error *error);

/* With `resident`, every token is routed to experts that are in memory, for no more steps than the last stint had; for
 * none if a layer holds too few. The caller frees `missed_bytes`. */
status trial_decode(struct trial *trial, struct stint stint, bool resident, struct decoding *decoding,
                    struct error *error);

/* The bounds of docs/benchmarks.md, in tokens a second, for the misses of `run` at the computing speed of `compute`. */
struct bounds {
    double ceiling_tok_s, unaided_tok_s;
};

struct bounds trial_bounds(const struct trial *trial, const struct decoding *run, const struct decoding *compute,
                           double drive_bytes_per_s);
