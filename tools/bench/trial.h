/* Timed work on a model: the parts that bench and sweep are made of. */
#pragma once

#include "engine/sequence.h"
#include "tools/bench/workload.h"
#include "tools/drafts.h"

enum { REPEAT_MOST = 100 }; /* as --repeat allows */

struct trial {
    sluice_model *model;
    struct workload workload;
    double load_s;
    double drive_rates[DRIVE_LIMIT]; /* each one's best, in bytes a second */

    sluice_sequence *sequence;
    uint64_t fed_count;  /* the place in the workload */
    uint32_t feed_start; /* the sequence's length when it was there */
    uint32_t depth;      /* every measurement starts from this much synthetic context */
    float *logits;

    struct speculation untaught;      /* the model's, before any step */
    struct local_state *deep_state;   /* that at the depth, which drafts must not take; or NULL */
    uint64_t places[1 + DRAFT_LIMIT]; /* in the workload, whose routing the rows of a step with drafts take */
    uint32_t place_count;             /* 0 in other passes */
};

/* A number of tokens, or if that is negative, as many as fit the time. */
struct stint {
    const char *label;
    int64_t token_count;
    double seconds;
};

enum gait {
    GAIT_ASKED, /* with drafts, if the flags ask for them */
    GAIT_PLAIN,
    /* Plain, and every token is routed to experts that are in memory: for no more tokens than the last stint had, and
     * for none if a layer holds too few. */
    GAIT_RESIDENT,
};

struct decoding {
    uint32_t token_count; /* real ones, as in all that follows */
    double hit_rate;
    double seconds;
    sluice_stats before, after;
    uint64_t sent_bytes, cpu_expert_bytes; /* as the pager counts them */
    /* Computing alone, without the waits for weights. */
    double trunk_s, experts_s;
    uint64_t *missed_bytes; /* [token][layer], without drafts */
    uint32_t *choices;      /* [token][layer][top_k] */
};

/* Opens the model and reads the workload; nothing is loaded yet. The trial stays put. End the trial after a failure
 * too. */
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

/* Goes back to the workload's start, and to a controller of drafts that has learned nothing. */
void trial_rewind(struct trial *trial);

/* Free the decoding after a failure too. */
status trial_decode(struct trial *trial, struct stint stint, enum gait gait, struct decoding *decoding,
                    struct error *error);

/* Its figures stay. */
void decoding_free(struct decoding *decoding);

static inline double decoding_tok_s(const struct decoding *decoding)
{
    return decoding->token_count ? decoding->token_count / decoding->seconds : 0;
}

static inline struct tally decoding_tally(const struct decoding *decoding)
{
    return tally_between(decoding->before, decoding->after);
}

uint64_t decoding_bytes_per_token(const struct decoding *decoding);

/* The bounds of docs/benchmarks.md, in tokens a second, for the misses of `run` at the computing speed of `compute`.
 * Both are without drafts. */
struct bounds {
    double ceiling_tok_s, unaided_tok_s;
};

struct bounds trial_bounds(const struct trial *trial, const struct decoding *run, const struct decoding *compute,
                           double drive_bytes_per_s);
