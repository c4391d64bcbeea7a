/* A router's choice, on the host. */
#pragma once

#include "engine/models/shape.h"

/* One layer's. The arrays have an entry for each expert. */
struct router {
    const struct shape *shape;
    const float *biases, *scales; /* ROLE_CHOICE_BIAS and ROLE_EXPERT_SCALES, or NULL */
    float *ratings;               /* room to work in */
};

struct pass;
struct router router_of(const struct pass *pass, uint32_t layer);

/* Writes one token's top_k experts, best first and the lower number on a tie. */
void router_choose(const struct router *router, const float *logits, uint32_t *choices);

/* Writes the weight of each. */
void router_weigh(const struct router *router, const float *logits, const uint32_t *choices, struct share *shares);

float sigmoid_of(float logit);
