#include "engine/blocks/router.h"

#include "engine/pass.h"
#include "kernels/formulas.h"

struct router router_of(const struct pass *pass, uint32_t layer)
{
    return (struct router){pass->shape, weights_host_vector(pass->weights, ROLE_CHOICE_BIAS, layer),
                           weights_host_vector(pass->weights, ROLE_EXPERT_SCALES, layer), pass->work->host.ratings};
}

float sigmoid_of(float logit)
{
    return 1 / (1 + exponential(-logit));
}

static void choose_best(const float *scores, uint32_t count, uint32_t top_k, uint32_t *choices)
{
    for (uint32_t expert = 0; expert < count; expert++) {
        uint32_t rank = MIN(expert, top_k);
        for (; rank > 0 && scores[expert] > scores[choices[rank - 1]]; rank--)
            if (rank < top_k)
                choices[rank] = choices[rank - 1];
        if (rank < top_k)
            choices[rank] = expert;
    }
}

/* A group is as good as its two best experts together. */
static void keep_best_groups(const struct shape *shape, float *ratings)
{
    uint32_t group_size = shape->expert_count / shape->group_count, order[EXPERT_GROUP_LIMIT] = {0};
    float totals[EXPERT_GROUP_LIMIT] = {0};
    for (uint32_t group = 0; group < shape->group_count; group++) {
        const float *members = ratings + (size_t)group * group_size;
        uint32_t best[2] = {0};
        choose_best(members, group_size, 2, best);
        totals[group] = members[best[0]] + members[best[1]];
    }
    choose_best(totals, shape->group_count, shape->group_count, order);
    for (uint32_t rank = shape->top_groups; rank < shape->group_count; rank++)
        for (uint32_t i = 0; i < group_size; i++)
            ratings[order[rank] * group_size + i] = -INFINITY;
}

void router_choose(const struct router *router, const float *logits, uint32_t *choices)
{
    const struct shape *shape = router->shape;
    if (shape->rating == RATING_SOFTMAX) {
        choose_best(logits, shape->expert_count, shape->top_k, choices);
        return;
    }
    for (uint32_t expert = 0; expert < shape->expert_count; expert++)
        router->ratings[expert] = sigmoid_of(logits[expert]) + (router->biases ? router->biases[expert] : 0);
    if (shape->top_groups < shape->group_count)
        keep_best_groups(shape, router->ratings);
    choose_best(router->ratings, shape->expert_count, shape->top_k, choices);
}

void router_weigh(const struct router *router, const float *logits, const uint32_t *choices, struct share *shares)
{
    const struct shape *shape = router->shape;
    bool is_softmax = shape->rating == RATING_SOFTMAX;
    float peak = logits[choices[0]], total = 0;
    for (uint32_t rank = 0; rank < shape->top_k; rank++) {
        float logit = logits[choices[rank]];
        shares[rank].weight = is_softmax ? exponential(logit - peak) : sigmoid_of(logit);
        total += shape->renormalize ? shares[rank].weight : 0;
    }
    for (uint32_t expert = 0; is_softmax && !shape->renormalize && expert < shape->expert_count; expert++)
        total += exponential(logits[expert] - peak);
    for (uint32_t rank = 0; rank < shape->top_k; rank++)
        shares[rank].weight = shares[rank].weight / (total > 0 ? total : 1) * shape->expert_scale *
                              (router->scales ? router->scales[choices[rank]] : 1);
}
