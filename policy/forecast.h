/* Estimates from a model's routing how likely each expert is to be chosen soon. */
#pragma once

#include "policy/eviction.h"

struct forecast;

/* NULL if memory is short. */
struct forecast *forecast_create(const struct eviction_setup *setup);
void forecast_destroy(struct forecast *forecast);
uint64_t forecast_bytes(uint32_t layer_count, uint32_t expert_count);

/* As a policy's route(). It changes only the chances of its layer. */
void forecast_route(struct forecast *forecast, uint32_t layer, const uint32_t *choices, uint32_t token_count);

/* [layer][expert], for the life of the forecast. Experts that were never chosen come last, in the prior's order. */
const float *forecast_chances(const struct forecast *forecast);
