#include "tools/perplexity/figures.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Welford's method. */
static void mean_add(struct mean *mean, double value)
{
    double deviation = value - mean->value;
    mean->value += deviation / (double)++mean->count;
    mean->squares += deviation * (value - mean->value);
}

static double standard_error(struct mean mean)
{
    return mean.count > 1 ? sqrt(mean.squares / (double)(mean.count - 1) / (double)mean.count) : 0;
}

/* Bounded, as JSON has no infinity. */
static double exponential_of(struct mean mean)
{
    return exp(fmin(mean.value, 600));
}

static double exponential_error(struct mean mean)
{
    return exponential_of(mean) * standard_error(mean);
}

void figures_add(struct figures *figures, const struct forecast *forecast, uint32_t next_token,
                 const struct digest *saved)
{
    double log_probability = forecast_log_probability(forecast, next_token);
    mean_add(&figures->loss, -log_probability);
    if (!saved)
        return;
    double divergence = forecast_divergence(forecast, saved);
    figures->divergences[figures->divergence.count] = (float)divergence;
    mean_add(&figures->divergence, divergence);
    mean_add(&figures->saved_loss, -saved->log_probability);
    mean_add(&figures->added_loss, saved->log_probability - log_probability);
    mean_add(&figures->agreement, saved->top == forecast->top);
}

double figures_perplexity(const struct figures *figures)
{
    return exponential_of(figures->loss);
}

struct percentiles {
    double p50, p90, p99, max;
};

static int ascending(const void *left, const void *right)
{
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* By nearest rank. */
static struct percentiles percentiles_of(float *values, uint64_t count)
{
    qsort(values, count, sizeof *values, ascending);
    return (struct percentiles){values[divide_up(count * 50, 100) - 1], values[divide_up(count * 90, 100) - 1],
                                values[divide_up(count * 99, 100) - 1], values[count - 1]};
}

void figures_print(struct figures *figures)
{
    printf("Perplexity     %.4f +/- %.4f\n", exponential_of(figures->loss), exponential_error(figures->loss));
    if (!figures->divergences)
        return;
    struct percentiles spread = percentiles_of(figures->divergences, figures->divergence.count);
    printf("Saved run      %.4f; this one's differs by %+.3f%% +/- %.3f%%\n", exponential_of(figures->saved_loss),
           100 * (exponential_of(figures->added_loss) - 1), 100 * exponential_error(figures->added_loss));
    printf("KL divergence  %.6f +/- %.6f; median %.6f, 90%% %.6f, 99%% %.6f, most %.6f\n", figures->divergence.value,
           standard_error(figures->divergence), spread.p50, spread.p90, spread.p99, spread.max);
    printf("Same top token %.2f%% +/- %.2f%%\n", 100 * figures->agreement.value,
           100 * standard_error(figures->agreement));
}

static json_t *describe_comparison(struct figures *figures)
{
    struct percentiles spread = percentiles_of(figures->divergences, figures->divergence.count);
    /* clang-format off */
    return json_pack("{sf sf sf sf sf sf sf sf sf sf sf}",
        "perplexity", exponential_of(figures->saved_loss),
        "ratio", exponential_of(figures->added_loss),
        "ratio_error", exponential_error(figures->added_loss),
        "kl_mean", figures->divergence.value,
        "kl_error", standard_error(figures->divergence),
        "kl_p50", spread.p50,
        "kl_p90", spread.p90,
        "kl_p99", spread.p99,
        "kl_max", spread.max,
        "top1_agreement", figures->agreement.value,
        "top1_error", standard_error(figures->agreement));
    /* clang-format on */
}

json_t *figures_describe(struct figures *figures)
{
    return json_pack("{sf sf so}", "perplexity", exponential_of(figures->loss), "perplexity_error",
                     exponential_error(figures->loss), "against",
                     figures->divergences ? describe_comparison(figures) : json_null());
}
