/* Timed work on a model: the parts that bench and sweep are made of. */
#pragma once

#include "engine/sequence.h"
#include "tools/bench/workload.h"

enum { REPEAT_MOST = 100 }; /* as --repeat allows */

struct trial {
    sluice_model *model;
    struct workload workload;
    double load_s;
    double drive_rates[DRIVE_LIMIT]; /* each one's best, in bytes a second */

    sluice_sequence *sequence;
    uint64_t fed_count;  /* the place in the workload; set it to 0 to feed the same again */
    uint32_t feed_start; /* the sequence's length when it was there */
    uint32_t depth;      /* every measurement starts from this much synthetic context */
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
    double seconds;
    sluice_stats before, after;
    uint64_t sent_bytes, cpu_expert_bytes; /* as the pager counts them */
    /* Computing alone, without the waits for weights. */
    double trunk_s, experts_s;
    uint64_t *missed_bytes; /* [step][layer] */
    uint32_t *choices;      /* [step][layer][top_k] */
};

/* Opens the model and reads the workload; nothing is loaded yet. End the trial after a failure too. */
status trial_open(struct trial *trial, const struct arguments *arguments, struct error *error);

/* Times the drives, loads the model, and fills the synthetic context. */
status trial_load(struct trial *trial, struct error *error);
void trial_end(struct trial *trial);

/* Whether any drive has a rate cap. */
bool trial_is_emulated(const struct trial *trial);

/* The sum of those drives' best rates. */
double trial_drive_rate(const struct trial *trial, uint32_t drives);

/* Waits until idle drive time has filled the cache. */
status trial_stock_cache(struct trial *trial, struct error *error);

status trial_prefill(struct trial *trial, uint32_t token_count, double *seconds, struct error *error);

/* With `resident`, every token is routed to experts that are in memory, for no more steps than the last stint had; for
 * none if a layer holds too few. Free the decoding after a failure too. */
status trial_decode(struct trial *trial, struct stint stint, bool resident, struct decoding *decoding,
                    struct error *error);
void decoding_free(struct decoding *decoding);

static inline double decoding_tok_s(const struct decoding *decoding)
{
    return decoding->step_count ? decoding->step_count / decoding->seconds : 0;
}

double decoding_hit_rate(const struct decoding *decoding);
uint64_t decoding_bytes_per_token(const struct decoding *decoding);

/* The bounds of docs/benchmarks.md, in tokens a second, for the misses of `run` at the computing speed of `compute`. */
struct bounds {
    double ceiling_tok_s, unaided_tok_s;
};

struct bounds trial_bounds(const struct trial *trial, const struct decoding *run, const struct decoding *compute,
                           double drive_bytes_per_s);
