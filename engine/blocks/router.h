/* The softmax router's choice, on the host. */
#pragma once

#include "engine/models/shape.h"

/* Writes one token's top_k experts, best first and the lower number on a tie, and the weight of each. */
void route_softmax(const struct shape *shape, const float *logits, uint32_t *choices, struct share *shares);
