#include "policy/predict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "policy/replay.h"
#include "policy/tier_plan.h"

enum { KNOT_COUNT = 9 };

/* Hit rates in a replay of 18,816 tokens of Qwen3-30B-A3B's routing, in which a token uses a sixteenth of the experts.
 * Plain LRU hits nothing until it holds that much; its rate just there is an estimate. */
#define TRACE_TOKEN_SHARE 0.0625
static const struct known_policy {
    const char *name;
    struct {
        double share, hit_rate;
    } knots[KNOT_COUNT];
} known_policies[] = {
    {"reuse", {{0, 0}, {0.01, 0.134}, {0.02, 0.241}, {0.05, 0.449}, {0.1, 0.613}, {0.2, 0.774}, {0.4, 0.924}, {1, 1}}},
    {"layer-lru",
     {{0, 0}, {0.01, 0.093}, {0.02, 0.175}, {0.05, 0.376}, {0.1, 0.545}, {0.2, 0.731}, {0.4, 0.903}, {1, 1}}},
    {"lru", {{0, 0}, {0.062, 0}, {0.0625, 0.4}, {0.1, 0.493}, {0.2, 0.719}, {0.4, 0.91}, {1, 1}}},
};

/* The share that a policy wins of what a random choice would miss. For a full cache it is an extrapolation. */
static double won_at(const struct known_policy *known, size_t knot)
{
    double share = known->knots[knot].share;
    return share < 1 ? (known->knots[knot].hit_rate - share) / (1 - share) : 0.95;
}

/* Models are compared by how many tokens' worth of experts the cache holds. */
double predict_hit_rate(const char *policy, double cache_share, uint32_t expert_count, uint32_t top_k)
{
    if (expert_count == 0)
        return 1;
    const struct known_policy *known = known_policies;
    for (size_t i = 0; i < sizeof known_policies / sizeof *known_policies; i++)
        if (strcmp(policy, known_policies[i].name) == 0)
            known = &known_policies[i];
    double share = fmin(1, cache_share * expert_count / top_k * TRACE_TOKEN_SHARE);
    size_t upper = 1;
    while (known->knots[upper].share < share)
        upper++;
    double from = known->knots[upper - 1].share, along = (share - from) / (known->knots[upper].share - from);
    double won = won_at(known, upper - 1) + along * (won_at(known, upper) - won_at(known, upper - 1));
    return fmax(0, cache_share + (1 - cache_share) * won);
}

double predict_from_pace(const struct running_pace *pace, double cache_share)
{
    const double telling_share = 0.02; /* of the lookups: fewer misses say little of others */
    double misses = 1 - predict_hit_rate(pace->policy, cache_share, pace->expert_count, pace->top_k);
    double expected = 1 - predict_hit_rate(pace->policy, pace->cache_share, pace->expert_count, pace->top_k);
    double measured = 1 - pace->hit_rate;
    if (expected >= telling_share && expected < 1) /* a power keeps an empty cache and a full one as they are */
        misses = pow(misses, log(fmin(fmax(measured, telling_share / 4), 0.999)) / log(expected));

    double bytes = pace->streamed_bytes + misses * pace->used_bytes;
    double measured_bytes = pace->streamed_bytes + measured * pace->used_bytes;
    double byte_s = measured_bytes >= telling_share * pace->used_bytes ? pace->wait_s / measured_bytes
                                                                       : 1 / pace->drive_bytes_per_s;
    double best_bytes_per_s = fmax(pace->drive_bytes_per_s, measured_bytes / (pace->compute_s + pace->wait_s));
    return overlapped_seconds(pace->compute_s + bytes * byte_s, bytes, best_bytes_per_s);
}

static double unaided_seconds(const struct curve_setup *setup, const uint16_t *misses, uint64_t token_count,
                              double drive_bytes_per_s)
{
    uint32_t layer_count = setup->routing->layer_count;
    double experts_s = 0;
    for (size_t i = 0; i < token_count * layer_count; i++)
        experts_s += overlapped_seconds(setup->experts_s / layer_count,
                                        (double)(misses[i] * setup->expert_bytes[i % layer_count]), drive_bytes_per_s);
    return overlapped_seconds(setup->trunk_s, setup->streamed_bytes, drive_bytes_per_s) +
           experts_s / (double)token_count;
}

static double ceiling_tok_s(const struct curve_setup *setup, double missed_bytes, double drive_bytes_per_s)
{
    return 1 / overlapped_seconds(setup->trunk_s + setup->experts_s, setup->streamed_bytes + missed_bytes,
                                  drive_bytes_per_s);
}

/* Leaves the unaided bound for twice the drives in `doubled_tok_s`. */
static bool bound_point(const struct curve_setup *setup, uint16_t *misses, struct curve_point *point)
{
    const struct routing *routing = setup->routing;
    struct replay_setup cache = {
        .policy = setup->policy,
        .capacity = replay_capacity(routing, joint_share(point->share, setup->vram_share)),
        .pin_count = setup->prior ? replay_capacity(routing, fmin(setup->pin_share, point->share)) : 0,
        .prior = setup->prior,
        .stocked = true,
        .misses = misses,
    };
    struct replay_score score;
    if (!replay(routing, &cache, &score))
        return false;
    uint64_t missed_bytes = 0;
    for (size_t i = 0; i < score.token_count * routing->layer_count; i++)
        missed_bytes += misses[i] * setup->expert_bytes[i % routing->layer_count];
    point->hit_rate = (double)score.hit_count / (double)score.lookup_count;
    point->missed_bytes = (double)missed_bytes / (double)score.token_count;
    point->ceiling_tok_s = ceiling_tok_s(setup, point->missed_bytes, setup->drive_bytes_per_s);
    point->unaided_tok_s = 1 / unaided_seconds(setup, misses, score.token_count, setup->drive_bytes_per_s);
    point->doubled_tok_s = 1 / unaided_seconds(setup, misses, score.token_count, 2 * setup->drive_bytes_per_s);
    return true;
}

/* What a token takes beyond the unaided bound, by its missed bytes: a line between the nearest measured points. With no
 * misses it is nothing unless that was measured, and past the last point it grows in proportion. */
static double excess_seconds(const struct curve_point *points, size_t count, double missed_bytes)
{
    struct anchor {
        double bytes, excess_s;
    } below = {0, 0}, above = {INFINITY, 0};
    for (const struct curve_point *point = points; point < points + count; point++) {
        if (point->measured_tok_s == 0)
            continue;
        struct anchor anchor = {point->missed_bytes, 1 / point->measured_tok_s - 1 / point->unaided_tok_s};
        if (anchor.bytes <= missed_bytes && anchor.bytes >= below.bytes)
            below = anchor;
        if (anchor.bytes > missed_bytes && anchor.bytes < above.bytes)
            above = anchor;
    }
    if (isinf(above.bytes))
        return below.bytes > 0 ? below.excess_s * missed_bytes / below.bytes : below.excess_s;
    return below.excess_s +
           (above.excess_s - below.excess_s) * (missed_bytes - below.bytes) / (above.bytes - below.bytes);
}

bool predict_curve(const struct curve_setup *setup, struct curve_point *points, size_t count)
{
    uint16_t *misses = calloc((size_t)setup->routing->token_count * setup->routing->layer_count, sizeof *misses);
    bool replayed = misses != NULL;
    for (size_t i = 0; replayed && i < count; i++)
        replayed = bound_point(setup, misses, &points[i]);
    free(misses);
    for (struct curve_point *point = points; replayed && point < points + count; point++) {
        double seconds = 1 / point->unaided_tok_s + excess_seconds(points, count, point->missed_bytes);
        point->tok_s = 1 / fmax(seconds, 1 / point->ceiling_tok_s);
        point->doubled_tok_s = fmin(point->doubled_tok_s * point->tok_s / point->unaided_tok_s,
                                    ceiling_tok_s(setup, point->missed_bytes, 2 * setup->drive_bytes_per_s));
    }
    return replayed;
}
