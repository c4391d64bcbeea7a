/* The experts that a run of tokens chose. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct routed_token {
    bool is_prompt;      /* or else it was decoded */
    bool starts_request; /* the first token starts one regardless */
};

struct routing {
    uint32_t layer_count, expert_count, top_k;
    uint32_t token_count;
    struct routed_token *tokens;
    uint32_t *choices; /* [token][layer][top_k], distinct but for is_repeat(), best first where that is known */
};

static inline uint32_t *routing_choices(const struct routing *routing, uint32_t token, uint32_t layer)
{
    return &routing->choices[((size_t)token * routing->layer_count + layer) * routing->top_k];
}
