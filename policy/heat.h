/* How much each expert was used lately, for a person who watches. */
#pragma once

#include <stdint.h>

/* Use fades to 1/e over so many tokens. */
#define HEAT_MEMORY_TOKENS 48.0f

struct heat {
    uint32_t expert_count, top_k;
    float *shares; /* [layer][expert], of the recent tokens; the owner's, who may start them from a census */
};

/* Counts top_k choices for each of `token_count` tokens. */
void heat_note(struct heat *heat, uint32_t layer, const uint32_t *choices, uint32_t token_count);
