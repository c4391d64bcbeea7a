/* The rule of route(), for C and CUDA alike. A crew takes a row: one thread on the CPU, a warp on a card. The file that
 * includes this defines crew_meet() and crew_choose(). */
#pragma once

#include "kernels/ratings.h"

#ifdef __CUDACC__
#define CREWED static __device__ __forceinline__
#else
#define CREWED static inline
#endif

/* What a crew's members share. */
struct desk {
    float worths[ROUTER_LIST_LIMIT], terms[ROUTER_LIST_LIMIT];
    uint32_t groups[ROUTER_LIST_LIMIT];
};

struct crew {
    uint32_t member, size;
    struct desk *desk;
};

/* Afterwards each member sees what the others have written. */
CREWED void crew_meet(void);

/* Lists the `wanted` scores of highest standing(), in that order. */
CREWED void crew_choose(const float *scores, uint32_t count, uint32_t wanted, uint32_t *numbers);

/* Orders scores by merit_of(), and equal ones by the lower number. */
FORMULA uint64_t standing(float score, uint32_t number)
{
    return (uint64_t)merit_of(score) << 32 | (uint32_t)~number;
}

FORMULA uint32_t number_in(uint64_t standing)
{
    return ~(uint32_t)standing;
}

FORMULA float finite_or_nan(float value)
{
    return fabsf(value) < INFINITY ? value : NAN;
}

/* A group is as good as its two best experts together. */
FORMULA float group_worth(const float *ratings, uint32_t count)
{
    uint64_t best = 0, second = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t next = standing(ratings[i], i), lower = next < best ? next : best;
        best = next < best ? best : next;
        second = lower < second ? second : lower;
    }
    return ratings[number_in(best)] + ratings[number_in(second)];
}

CREWED void keep_best_groups(struct crew crew, const struct router *router, float *ratings)
{
    uint32_t size = router->expert_count / router->group_count;
    for (uint32_t group = crew.member; group < router->group_count; group += crew.size)
        crew.desk->worths[group] = group_worth(ratings + (size_t)group * size, size);
    crew_meet();
    crew_choose(crew.desk->worths, router->group_count, router->group_count, crew.desk->groups);
    crew_meet();
    for (uint32_t rank = router->top_groups; rank < router->group_count; rank++)
        for (uint32_t i = crew.member; i < size; i += crew.size)
            ratings[crew.desk->groups[rank] * size + i] = -INFINITY;
    crew_meet();
}

CREWED void rate_experts(struct crew crew, const struct router *router, const float *logits, float *ratings)
{
    for (uint32_t expert = crew.member; expert < router->expert_count; expert += crew.size) {
        float logit = finite_or_nan(logits[expert]);
        ratings[expert] = router->rating == RATE_BY_SOFTMAX
                              ? logit
                              : rating_of(router->rating, logit) + (router->biases ? router->biases[expert] : 0);
    }
    crew_meet();
    if (router->top_groups < router->group_count)
        keep_best_groups(crew, router, ratings);
}

/* Leaves the chosen experts' and the rivals' terms on the desk, and returns what they are divided by. The ratings are
 * spent. */
CREWED float weigh_experts(struct crew crew, const struct router *router, const float *logits, float *ratings,
                           const uint32_t *choices)
{
    uint32_t term_count = router->top_k + router->rival_count;
    float peak = logits[choices[0]], *terms = crew.desk->terms, total = 0;
    bool is_softmax = router->rating == RATE_BY_SOFTMAX, sums_all = is_softmax && !router->renormalize;
    for (uint32_t rank = crew.member; rank < term_count; rank += crew.size) {
        float logit =
            finite_or_nan(logits[rank < router->top_k ? choices[rank] : router->expert_count + rank - router->top_k]);
        terms[rank] = is_softmax ? exponential(logit - peak) : rating_of(router->rating, logit);
    }
    for (uint32_t expert = crew.member; sums_all && expert < router->expert_count; expert += crew.size)
        ratings[expert] = exponential(logits[expert] - peak);
    crew_meet();
    for (uint32_t rank = 0; router->renormalize && rank < term_count; rank++)
        total += terms[rank];
    for (uint32_t expert = 0; sums_all && expert < router->expert_count; expert++)
        total += ratings[expert];
    float first = ratings[choices[0]];
    return first != first || total != total ? NAN : total > 0 ? total : 1;
}

CREWED void route_row(struct crew crew, const struct router *router, size_t row)
{
    uint32_t top_k = router->top_k, *choices = router->choices + row * top_k;
    const float *logits = router->logits + row * (router->expert_count + router->rival_count);
    float *ratings = router->ratings + row * router->expert_count;
    rate_experts(crew, router, logits, ratings);
    if (!router->is_told)
        crew_choose(ratings, router->expert_count, top_k, choices);
    if (!router->shares)
        return;
    crew_meet();
    float total = weigh_experts(crew, router, logits, ratings, choices);
    struct share *shares = router->shares + row * router->share_count;
    for (uint32_t rank = crew.member; rank < top_k; rank += crew.size) {
        shares[rank].part = (uint32_t)row * top_k + rank;
        shares[rank].weight =
            crew.desk->terms[rank] / total * router->scale * (router->scales ? router->scales[choices[rank]] : 1);
    }
    uint32_t shared_count = router->share_count - top_k;
    for (uint32_t i = crew.member; i < shared_count; i += crew.size) {
        shares[top_k + i].part = router->row_count * top_k + (uint32_t)row * shared_count + i;
        shares[top_k + i].weight = router->rival_count     ? crew.desk->terms[top_k + i] / total * router->scale
                                   : router->shared_logits ? times_sigmoid(1, finite_or_nan(router->shared_logits[row]))
                                                           : 1;
    }
}
