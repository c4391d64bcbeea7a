/* Remembers the latest tokens' routing, finds those that were routed like the present one, and tells what came after
 * them. Unlike a table of which expert follows which, it does not grow with the square of the experts. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct precedents;

/* NULL if memory is short. Release it with free(). */
struct precedents *precedents_create(uint32_t layer_count, uint32_t expert_count, uint32_t top_k);
size_t precedents_bytes(uint32_t layer_count, uint32_t expert_count);

/* Remembers at least one more token. Then adds to `votes` ([expert]) the weight of each precedent of the last whose
 * successor chose that expert, and returns the weight of them all. A perfect match weighs 1. */
float precedents_vote(struct precedents *precedents, uint32_t layer, const uint32_t *choices, uint32_t token_count,
                      float *votes);
