/* The softmax router's choice, on the host. */
#pragma once

#include "engine/models/shape.h"

/* Writes the top_k of `count` scores, best first and the lower number on a tie. */
void choose_best(const float *scores, uint32_t count, uint32_t top_k, uint32_t *choices);

/* Writes one token's experts in that order, and the weight of each. */
void route_softmax(const struct shape *shape, const float *logits, uint32_t *choices, struct share *shares);
