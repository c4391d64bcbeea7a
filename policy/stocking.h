/* The order in which an empty cache is stocked. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct stock_item {
    float heat;
    uint32_t layer, expert;
};

/* Lists every expert, hottest first by `prior`, which is [layer][expert] or NULL. Among equals the layers take turns.
 */
void rank_for_stocking(const float *prior, uint32_t layer_count, uint32_t expert_count, struct stock_item *items);
