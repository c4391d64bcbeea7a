#include "engine/blocks/router.h"

#include <string.h>

_Static_assert(MAX((int)TOP_K_LIMIT, (int)EXPERT_GROUP_LIMIT) <= ROUTER_LIST_LIMIT, "route() takes any model's router");

static struct router describe(const struct pass *pass, uint32_t layer, uint32_t share_count, const float *logits)
{
    const struct shape *shape = pass->shape;
    bool weighs_shared = weights_have(pass->weights, ROLE_SHARED_WEIGHT, layer);
    const float *scale = weights_host_vector(pass->weights, ROLE_ROUTER_SCALE, layer);
    return (struct router){
        .logits = logits,
        .shared_logits = weighs_shared ? logits + (size_t)pass->row_count * router_width(shape) : NULL,
        .row_count = pass->row_count,
        .expert_count = shape->expert_count,
        .top_k = shape->top_k,
        .share_count = share_count,
        .group_count = shape->group_count,
        .top_groups = shape->top_groups,
        .rival_count = shape->rival_count,
        .rating = shape->rating == RATING_SOFTMAX ? RATE_BY_SOFTMAX
                  : shape->rating == RATING_ROOT  ? RATE_BY_ROOT
                                                  : RATE_BY_SIGMOID,
        .is_told = layer < shape->hashed_layer_count,
        .renormalize = shape->renormalize,
        .scale = shape->expert_scale * (scale ? *scale : 1),
    };
}

struct router router_at_home(const struct pass *pass, uint32_t layer, uint32_t share_count)
{
    struct router router = describe(pass, layer, share_count, pass->work->router_logits);
    router.biases = weights_vector(pass->weights, ROLE_CHOICE_BIAS, layer);
    router.scales = weights_vector(pass->weights, ROLE_EXPERT_SCALES, layer);
    router.ratings = pass->work->ratings;
    return router;
}

struct router route_on_host(const struct pass *pass, uint32_t layer, uint32_t share_count, uint32_t *choices)
{
    struct router router = describe(pass, layer, share_count, pass->work->host.router_logits);
    router.biases = weights_host_vector(pass->weights, ROLE_CHOICE_BIAS, layer);
    router.scales = weights_host_vector(pass->weights, ROLE_EXPERT_SCALES, layer);
    router.ratings = pass->work->host.ratings;
    router.choices = choices;
    router.shares = share_count ? pass->work->host.shares : NULL;
    if (router.is_told)
        memcpy(choices, told_choices(pass, layer), (size_t)router.row_count * router.top_k * sizeof *choices);
    struct backend *cpu = processor_backend(pass->processors, ON_CPU);
    cpu->ops->route(cpu, &router);
    return router;
}

void report_choices(const struct pass *pass, uint32_t routed_layer, uint32_t row_count)
{
    if (pass->census)
        census_count(pass->census, routed_layer, pass->work->host.choices, row_count);
    if (pass->heat)
        heat_note(pass->heat, routed_layer, pass->work->host.choices, row_count);
    if (pass->observer.route)
        pass->observer.route(pass->observer.context, routed_layer, pass->work->host.choices, row_count);
}
