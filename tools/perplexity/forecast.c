#include "tools/perplexity/forecast.h"

#include <float.h>
#include <math.h>

struct forecast forecast_make(const float *logits, uint32_t size, float *weights)
{
    struct forecast forecast = {.logits = logits, .weights = weights, .size = size};
    float peak = logits[0];
    for (uint32_t token = 1; token < size; token++) {
        if (logits[token] > peak) {
            peak = logits[token];
            forecast.top = token;
        }
    }
    for (uint32_t token = 0; token < size; token++) {
        weights[token] = expf(logits[token] - peak);
        forecast.total += weights[token];
    }
    forecast.log_total = peak + log(forecast.total);
    return forecast;
}

/* Summed, as 1 less the listed tokens' share could be all rounding error. */
static double rest_of(const struct forecast *forecast, const struct digest *digest)
{
    double sum = 0;
    for (uint32_t token = 0, i = 0; token < forecast->size; token++) {
        if (i < digest->count && digest->likely[i].token == token)
            i++;
        else
            sum += forecast->weights[token];
    }
    return sum / forecast->total;
}

void forecast_digest(const struct forecast *forecast, uint32_t next_token, struct digest *digest)
{
    digest->top = forecast->top;
    digest->log_probability = forecast_log_probability(forecast, next_token);
    digest->count = 0;
    for (uint32_t token = 0; token < forecast->size; token++) {
        double nats = -forecast_log_probability(forecast, token);
        if (nats <= DIGEST_FLOOR_NATS)
            digest->likely[digest->count++] =
                (struct likely_token){token, (uint16_t)lrint(nats * DIGEST_STEPS_PER_NAT)};
    }
    digest->rest = rest_of(forecast, digest);
}

double forecast_divergence(const struct forecast *forecast, const struct digest *saved)
{
    double total = saved->rest, sum = 0;
    if (saved->rest > 0)
        sum = saved->rest * log(saved->rest / fmax(rest_of(forecast, saved), FLT_MIN));
    for (const struct likely_token *likely = saved->likely; likely < saved->likely + saved->count; likely++) {
        double log_probability = -(double)likely->steps / DIGEST_STEPS_PER_NAT, probability = exp(log_probability);
        total += probability;
        sum += probability * (log_probability - forecast_log_probability(forecast, likely->token));
    }
    /* Scaled to add up to 1 again, the rounded probabilities err by the square of a step, and not by a step. */
    return fmax(sum / total - log(total), 0);
}
