#include "engine/blocks/router.h"

#include "kernels/formulas.h"

void choose_best(const float *scores, uint32_t count, uint32_t top_k, uint32_t *choices)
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

void route_softmax(const struct shape *shape, const float *logits, uint32_t *choices, struct share *shares)
{
    choose_best(logits, shape->expert_count, shape->top_k, choices);
    float peak = logits[choices[0]], total = 0;
    for (uint32_t rank = 0; rank < shape->top_k; rank++)
        shares[rank].weight = exponential(logits[choices[rank]] - peak);
    for (uint32_t i = 0; i < (shape->renormalize ? shape->top_k : shape->expert_count); i++)
        total += shape->renormalize ? shares[i].weight : exponential(logits[i] - peak);
    for (uint32_t rank = 0; rank < shape->top_k; rank++)
        shares[rank].weight /= total;
}
