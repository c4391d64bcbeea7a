#include "policy/replay.h"

#include <stdlib.h>
#include <string.h>

#include "policy/policies.h"
#include "policy/stocking.h"

uint32_t replay_capacity(const struct routing *routing, double share)
{
    return (uint32_t)(share * routing->layer_count * routing->expert_count + 1e-6);
}

static bool starts_request(const struct routing *routing, uint32_t token)
{
    return token == 0 || routing->tokens[token].starts_request;
}

uint32_t replay_request_count(const struct routing *routing)
{
    uint32_t count = 0;
    for (uint32_t t = 0; t < routing->token_count; t++)
        count += starts_request(routing, t);
    return count;
}

static uint32_t end_of_history(const struct routing *routing, uint32_t history_count)
{
    for (uint32_t t = 0; t < routing->token_count; t++)
        if (starts_request(routing, t) && history_count-- == 0)
            return t;
    return routing->token_count;
}

uint32_t replay_scored_count(const struct routing *routing, uint32_t history_count)
{
    uint32_t count = 0;
    for (uint32_t t = end_of_history(routing, history_count); t < routing->token_count; t++)
        count += !routing->tokens[t].is_prompt;
    return count;
}

static void take_census(const struct routing *routing, uint32_t token_count, float *shares)
{
    for (uint32_t layer = 0; layer < routing->layer_count; layer++, shares += routing->expert_count) {
        for (uint32_t t = 0; t < token_count; t++)
            for (uint32_t rank = 0; rank < routing->top_k; rank++)
                shares[routing_choices(routing, t, layer)[rank]]++;
        for (uint32_t e = 0; token_count && e < routing->expert_count; e++)
            shares[e] /= (float)token_count;
    }
}

static void ignore_drop(void *context, uint32_t layer, uint32_t expert)
{
    (void)context, (void)layer, (void)expert;
}

static struct eviction *create_policy(const struct routing *routing, const struct replay_setup *setup)
{
    bool knows_future = setup->policy && strcmp(setup->policy, REPLAY_BELADY) == 0;
    policy_maker *make = knows_future ? belady_create : policy_named(setup->policy);
    float *census = calloc((size_t)routing->layer_count * routing->expert_count, sizeof *census);
    struct eviction *policy = NULL;
    if (make && census) {
        take_census(routing, end_of_history(routing, setup->history_count), census);
        struct eviction_setup cache = {
            .layer_count = routing->layer_count,
            .expert_count = routing->expert_count,
            .top_k = routing->top_k,
            .capacity = setup->capacity,
            .drop = ignore_drop,
            .prior = setup->prior ? setup->prior : census,
            .pin_count = setup->pin_count,
        };
        policy = pinning_create(make, &(struct policy_setup){.cache = cache, .future = routing});
    }
    free(census);
    return policy;
}

static bool stock(struct eviction *policy, const struct routing *routing, const float *prior)
{
    size_t count = (size_t)routing->layer_count * routing->expert_count;
    struct stock_item *items = calloc(count + 1, sizeof *items);
    if (!items)
        return false;
    rank_for_stocking(prior, routing->layer_count, routing->expert_count, items);
    for (size_t i = 0; i < count; i++)
        policy->ops->adopt(policy, items[i].layer, items[i].expert);
    free(items);
    return true;
}

bool replay(const struct routing *routing, const struct replay_setup *setup, struct replay_score *score)
{
    struct eviction *policy = create_policy(routing, setup);
    if (!policy)
        return false;
    if (setup->stocked && !stock(policy, routing, setup->prior)) {
        policy->ops->destroy(policy);
        return false;
    }
    *score = (struct replay_score){0};
    uint32_t first_scored = end_of_history(routing, setup->history_count);
    for (uint32_t t = 0; t < routing->token_count; t++) {
        bool scored = t >= first_scored && !routing->tokens[t].is_prompt;
        for (uint32_t layer = 0; layer < routing->layer_count; layer++) {
            const uint32_t *choices = routing_choices(routing, t, layer);
            if (scored) {
                uint32_t used_count = 0, hit_count = 0;
                for (uint32_t rank = 0; rank < routing->top_k; rank++) {
                    used_count += !is_repeat(choices, rank);
                    hit_count += !is_repeat(choices, rank) && policy->ops->keeps(policy, layer, choices[rank]);
                }
                score->hit_count += hit_count;
                score->lookup_count += used_count;
                if (setup->misses)
                    setup->misses[score->token_count * routing->layer_count + layer] = used_count - hit_count;
            }
            policy->ops->route(policy, layer, choices, 1);
        }
        score->token_count += scored;
    }
    policy->ops->destroy(policy);
    return true;
}
