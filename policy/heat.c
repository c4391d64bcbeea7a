#include "policy/heat.h"

#include <math.h>
#include <stddef.h>

#define COLD 1e-3f /* less counts as none */

void heat_note(struct heat *heat, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    float *shares = heat->shares + (size_t)layer * heat->expert_count;
    float kept = expf(-(float)token_count / HEAT_MEMORY_TOKENS);
    for (uint32_t expert = 0; expert < heat->expert_count; expert++)
        shares[expert] = shares[expert] > COLD ? shares[expert] * kept : 0;
    for (size_t i = 0; i < (size_t)token_count * heat->top_k; i++)
        shares[choices[i]] += (1 - kept) / (float)token_count;
}
