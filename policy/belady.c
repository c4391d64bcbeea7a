#include "policy/ranking.h"
#include "policy/routing.h"

struct belady {
    struct ranking ranking;
    /* [layer]: the tokens routed so far. Then, laid out like the future's choices: the next decode token to make the
     * same choice. Then [expert]: room to work that out. */
    uint32_t words[];
};

static void route(struct eviction *policy, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct belady *self = (struct belady *)policy;
    const struct routing *future = self->ranking.setup.future;
    struct routing next_uses = *future;
    next_uses.choices = &self->words[future->layer_count];
    for (size_t t = 0; t < token_count; t++) {
        const uint32_t *next = routing_choices(&next_uses, self->words[layer]++, layer);
        for (uint32_t rank = 0; rank < future->top_k; rank++) {
            uint64_t needed_at = (uint64_t)next[rank] * future->layer_count + layer;
            if (!is_repeat(&choices[t * future->top_k], rank))
                ranking_set(&self->ranking, layer, choices[t * future->top_k + rank], UINT64_MAX - needed_at);
        }
    }
    ranking_settle(&self->ranking, layer, choices, token_count);
}

struct eviction *belady_create(const struct policy_setup *setup)
{
    const struct routing *future = setup->future;
    size_t choice_count = (size_t)future->token_count * future->layer_count * future->top_k;
    size_t word_count = future->layer_count + choice_count + future->expert_count;
    struct belady *self = ranking_create(setup, sizeof *self + word_count * sizeof *self->words, route);
    if (!self)
        return NULL;
    uint32_t *next_uses = &self->words[future->layer_count], *upcoming = next_uses + choice_count;
    for (uint32_t layer = 0; layer < future->layer_count; layer++) {
        for (uint32_t e = 0; e < future->expert_count; e++)
            upcoming[e] = future->token_count;
        for (uint32_t t = future->token_count; t-- > 0;) {
            const uint32_t *choices = routing_choices(future, t, layer);
            for (uint32_t rank = 0; rank < future->top_k; rank++) {
                next_uses[&choices[rank] - future->choices] = upcoming[choices[rank]];
                if (!future->tokens[t].is_prompt)
                    upcoming[choices[rank]] = t;
            }
        }
    }
    return &self->ranking.policy;
}
