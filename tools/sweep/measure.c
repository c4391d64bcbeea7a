/* Times every point on the same tokens, and predicts the sizes between and beyond them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cache/reader.h"
#include "io/clock.h"
#include "io/log.h"
#include "tools/sweep/sweep.h"

enum { STEP_LEAST = 8, STEP_MOST = 256 };

/* How far past --time a point may still start. */
#define TIME_GRACE 1.1

static status restart(struct sweep *sweep, const struct series *series, double share, struct error *error)
{
    sluice_model *model = sweep->trial.model;
    struct keeping keeping = model->keeping;
    keeping.policy = series->policy;
    keeping.share = share;
    if (series->vram_share < model->budget.vram_share)
        keeping.idle_vram = 1 - series->vram_share / model->budget.vram_share;
    reader_prefer(pager_reader(model->pager), series->drives);
    TRY(pager_restart(model->pager, &keeping, error));
    trial_rewind(&sweep->trial);
    return trial_stock_cache(&sweep->trial, error);
}

static double typical_miss_rate(const struct sweep *sweep, const struct series *series, double share)
{
    const struct shape *shape = &sweep->trial.model->blueprint.shape;
    return 1 -
           predict_hit_rate(series->policy, joint_share(share, series->vram_share), shape->expert_count, shape->top_k);
}

/* How many tokens each point can have in that time, going by a pilot at the first series' smallest size. */
static double tokens_that_fit(const struct sweep *sweep, const struct decoding *pilot, double seconds)
{
    double compute_s = (pilot->trunk_s + pilot->experts_s) / pilot->token_count;
    double wait_s = pilot->seconds / pilot->token_count - compute_s, token_s = 0;
    double pilot_misses = fmax(1e-3, typical_miss_rate(sweep, sweep->series, sweep->shares[0]));
    for (const struct series *series = sweep->series; series < sweep->series + sweep->series_count; series++) {
        double slowness = sweep->series->drive_bytes_per_s / series->drive_bytes_per_s;
        for (size_t i = 0; i < sweep->share_count; i++) {
            seconds -= (double)sweep_cache_bytes(sweep, sweep->shares[i]) / series->drive_bytes_per_s;
            token_s +=
                compute_s + wait_s * slowness * typical_miss_rate(sweep, series, sweep->shares[i]) / pilot_misses;
        }
    }
    return seconds / token_s;
}

/* Computing that was timed alone counts before any that was timed between reads, and else the fastest does. */
static void note_computing(struct sweep *sweep, const struct decoding *decoding, bool alone)
{
    double trunk_s = decoding->trunk_s / decoding->token_count, experts_s = decoding->experts_s / decoding->token_count;
    bool is_best = sweep->trunk_s == 0 || trunk_s + experts_s < sweep->trunk_s + sweep->experts_s;
    if (is_best || (alone && !sweep->compute_timed_alone)) {
        sweep->trunk_s = trunk_s;
        sweep->experts_s = experts_s;
    }
    sweep->compute_timed_alone |= alone;
}

/* Leaves only the figures in `pilot`. It has no drafts, so it times computing where the points cannot. */
static status run_pilot(struct sweep *sweep, struct decoding *pilot, struct error *error)
{
    TRY(restart(sweep, sweep->series, sweep->shares[0], error));
    struct stint stint = {"", UNSET, fmin(1.5, sweep->arguments->seconds / 20)};
    status result = trial_decode(&sweep->trial, stint, GAIT_PLAIN, pilot, error);
    decoding_free(pilot);
    if (result == OK && trial_speculates(&sweep->trial))
        note_computing(sweep, pilot, false);
    return result;
}

static status choose_steps(struct sweep *sweep, uint64_t start_ns, struct error *error)
{
    const struct arguments *arguments = sweep->arguments;
    double steps = (double)arguments->token_count, repeats = (double)arguments->repeat;
    struct decoding pilot = {0};
    if (arguments->token_count == UNSET || trial_speculates(&sweep->trial))
        TRY(run_pilot(sweep, &pilot, error));
    if (arguments->token_count == UNSET) {
        double tokens = tokens_that_fit(sweep, &pilot, 0.9 * arguments->seconds - seconds_since(start_ns));
        steps = arguments->warmup == UNSET ? tokens / (repeats + 0.5) : (tokens - (double)arguments->warmup) / repeats;
        uint32_t room = sluice_context_tokens(sweep->trial.model) - sweep->trial.depth;
        steps = fmin(fmax(steps, STEP_LEAST), MIN(STEP_MOST, room));
    }
    sweep->token_count = (uint32_t)steps;
    sweep->warmup_count = arguments->warmup == UNSET ? sweep->token_count / 2 : (uint32_t)arguments->warmup;
    return OK;
}

static status make_routing(struct sweep *sweep, struct error *error)
{
    const struct shape *shape = &sweep->trial.model->blueprint.shape;
    size_t count = sweep->warmup_count + (size_t)sweep->arguments->repeat * sweep->token_count;
    struct routing *routing = &sweep->routing;
    *routing = (struct routing){
        .layer_count = routed_layer_count(shape),
        .expert_count = shape->expert_count,
        .top_k = shape->top_k,
        .tokens = calloc(count, sizeof *routing->tokens),
        .choices = calloc(count * routed_layer_count(shape) * shape->top_k + 1, sizeof *routing->choices),
    };
    if (!routing->tokens || !routing->choices)
        return FAIL_NO_MEMORY(error);
    for (uint32_t t = 0; t < sweep->warmup_count; t++)
        routing->tokens[t].is_prompt = true;
    return OK;
}

/* Leaves only the figures in `decoding`. The first point's choices go to the routing. */
static status decode(struct sweep *sweep, struct stint stint, enum gait gait, struct decoding *decoding,
                     struct error *error)
{
    struct routing *routing = &sweep->routing;
    status result = trial_decode(&sweep->trial, stint, gait, decoding, error);
    if (result == OK && sweep->finished_count == 0) {
        memcpy(routing_choices(routing, routing->token_count, 0), decoding->choices,
               (size_t)decoding->token_count * routing->layer_count * routing->top_k * sizeof *routing->choices);
        routing->token_count += decoding->token_count;
    }
    decoding_free(decoding);
    return result;
}

static int longest_first(const void *left, const void *right)
{
    double a = ((const struct decoding *)left)->seconds, b = ((const struct decoding *)right)->seconds;
    return (a < b) - (a > b);
}

static status measure_point(struct sweep *sweep, struct series *series, double share, struct error *error)
{
    struct decoding repeats[REPEAT_MOST];
    size_t count = (size_t)sweep->arguments->repeat;
    TRY(restart(sweep, series, share, error));
    TRY(decode(sweep, (struct stint){"Warming up", sweep->warmup_count, 0}, GAIT_ASKED, repeats, error));
    for (size_t r = 0; r < count; r++)
        TRY(decode(sweep, (struct stint){"Decoding", sweep->token_count, 0}, GAIT_ASKED, &repeats[r], error));
    qsort(repeats, count, sizeof *repeats, longest_first);
    const struct decoding *median = &repeats[(count - 1) / 2];
    struct measurement point = {
        .share = share,
        .tok_s = decoding_tok_s(median),
        .slowest_tok_s = decoding_tok_s(repeats),
        .fastest_tok_s = decoding_tok_s(&repeats[count - 1]),
        .hit_rate = median->hit_rate,
        .read_bytes = decoding_bytes_per_token(median),
        .tally = decoding_tally(median),
    };
    series->measured[series->measured_count++] = point;
    /* The drives can do at least what they just did, whatever their short test said. */
    series->drive_bytes_per_s = fmax(series->drive_bytes_per_s, (double)point.read_bytes * point.tok_s);
    sweep->finished_count++;
    if (!trial_speculates(&sweep->trial))
        note_computing(sweep, median, point.hit_rate == 1);
    log_line("Point %zu of %zu: %s, %.3g%% cache, %.2f tok/s", sweep->finished_count,
             sweep->series_count * sweep->share_count, series->name, 100 * share, point.tok_s);
    return OK;
}

static status time_computing(struct sweep *sweep, struct error *error)
{
    struct decoding resident;
    TRY(decode(sweep, (struct stint){"", UNSET, fmin(2, sweep->arguments->seconds / 20)}, GAIT_RESIDENT, &resident,
               error));
    if (resident.token_count > 0)
        note_computing(sweep, &resident, true);
    return OK;
}

/* From both ends inwards, so that a sweep which is cut short still spans the sizes. */
static double share_in_turn(const struct sweep *sweep, size_t turn)
{
    return sweep->shares[turn % 2 ? turn / 2 : sweep->share_count - 1 - turn / 2];
}

status sweep_measure(struct sweep *sweep, struct error *error)
{
    uint64_t start_ns = clock_ns();
    for (size_t s = 0; s < sweep->series_count; s++)
        sweep->series[s].drive_bytes_per_s = trial_drive_rate(&sweep->trial, sweep->series[s].drives);
    TRY(choose_steps(sweep, start_ns, error));
    TRY(make_routing(sweep, error));
    size_t count = sweep->series_count * sweep->share_count;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && seconds_since(start_ns) > TIME_GRACE * sweep->arguments->seconds) {
            log_line("The time is up: %zu of %zu points are left out. Raise --time to measure them.", count - i, count);
            break;
        }
        TRY(measure_point(sweep, &sweep->series[i % sweep->series_count], share_in_turn(sweep, i / sweep->series_count),
                          error));
        if (!sweep->compute_timed_alone)
            TRY(time_computing(sweep, error));
    }
    return OK;
}

/* The curve is that of steps without drafts, so points that had some do not correct it. */
static void lay_out_curve(struct series *series, bool speculates)
{
    static const double percents[] = {0,  0.5, 1,  1.5, 2,  2.5, 3,  4,  5,  6,  7,  8,  9,  10, 12, 14, 16, 18, 20,
                                      22, 25,  28, 30,  35, 40,  45, 50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 100};
    static_assert(COUNT_OF(percents) + SIZE_LIMIT <= CURVE_LIMIT, "raise CURVE_LIMIT");
    double shares[CURVE_LIMIT] = {0};
    size_t count = 0;
    for (size_t i = 0; i < series->measured_count; i++)
        count = shares_insert(shares, count, series->measured[i].share);
    for (size_t i = 0; i < COUNT_OF(percents); i++)
        count = shares_insert(shares, count, percents[i] / 100);
    for (size_t i = 0; i < count; i++) {
        const struct measurement *measured = speculates ? NULL : series_at(series, shares[i]);
        series->curve[i] = (struct curve_point){.share = shares[i], .measured_tok_s = measured ? measured->tok_s : 0};
    }
    series->curve_count = count;
}

status sweep_predict(struct sweep *sweep, struct error *error)
{
    const sluice_model *model = sweep->trial.model;
    for (struct series *series = sweep->series; series < sweep->series + sweep->series_count; series++) {
        if (series->measured_count == 0)
            continue;
        lay_out_curve(series, trial_speculates(&sweep->trial));
        struct curve_setup setup = {
            .routing = &sweep->routing,
            .policy = series->policy,
            .prior = model->keeping.prior,
            .pin_share = model->keeping.pin_share,
            .vram_share = series->vram_share,
            .expert_bytes = model->weights.pages.sizes.expert_bytes,
            .trunk_s = sweep->trunk_s,
            .experts_s = sweep->experts_s,
            .streamed_bytes = (double)model->budget.ram.streamed_bytes,
            .drive_bytes_per_s = series->drive_bytes_per_s,
        };
        if (!predict_curve(&setup, series->curve, series->curve_count))
            return FAIL_NO_MEMORY(error);
    }
    return OK;
}
