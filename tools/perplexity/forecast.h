/* What a model expects the next token to be: in full, and as the digest that a saved run keeps. */
#pragma once

#include "io/base.h"

struct forecast {
    const float *logits;
    float *weights;          /* e to each logit, less the highest */
    uint32_t size, top;      /* the vocabulary's; the first of the likeliest tokens */
    double total, log_total; /* of the weights; and what is taken from a logit to give a log probability */
};

/* `weights` has room for `size` values. The forecast points to both arrays. */
struct forecast forecast_make(const float *logits, uint32_t size, float *weights);

static inline double forecast_log_probability(const struct forecast *forecast, uint32_t token)
{
    return forecast->logits[token] - forecast->log_total;
}

/* A digest lists the tokens with a probability of e^-14 (about 1 in 1.2 million) or more. */
enum { DIGEST_FLOOR_NATS = 14, DIGEST_STEPS_PER_NAT = 4096 };

struct likely_token {
    uint32_t token;
    uint16_t steps; /* minus its log probability */
};

struct digest {
    uint32_t top;
    double log_probability; /* of the token that did come next */
    double rest;            /* the probability of all that are not listed */
    uint32_t count;
    struct likely_token *likely; /* by ascending token; the owner gives it room for a whole vocabulary */
};

void forecast_digest(const struct forecast *forecast, uint32_t next_token, struct digest *digest);

/* The Kullback-Leibler divergence KL(saved || forecast), in nats. The tokens that `saved` does not list count as one.
 */
double forecast_divergence(const struct forecast *forecast, const struct digest *saved);
