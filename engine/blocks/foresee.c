/* Runs the routers of the coming layers early, on a residual that lacks their last updates. Where a table holds
 * the choices, they are known, unless their weights decide which are dropped. */
#include <string.h>

#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"
#include "engine/blocks/router.h"

static bool is_worth_guessing(struct pass *pass, uint32_t layer, struct guess guess)
{
    const struct shape *shape = pass->shape;
    if (layer >= shape->layer_count || !layer_has_experts(shape, layer))
        return false;
    bool loses_rows = layer + 1 == shape->layer_count && pass->row_count > 1 && !pass_routes_all_rows(pass);
    bool is_unforeseeable = pass->probe.steer && (!pass->probe.guess || guess.reach > 1);
    const struct stored_matrix *router = weights_dense(pass->weights, ROLE_ROUTER, layer)->matrix;
    return !loses_rows && !is_unforeseeable &&
           pager_wants_guess(pass->pager, guess, stored_bytes(router, router->row_count)) &&
           (guess.is_certain || is_pinned(pass, layer, ROLE_ROUTER)) && !pager_holds_layer(pass->pager, guess.layer);
}

static status run_router(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    uint32_t rows = pass->row_count;
    normalize(pass, layer, shape->separate_inputs ? ROLE_ROUTER_NORM : ROLE_FFN_NORM, work->residual,
              work->foreseen.rows[FORM_F32]);
    TRY(project_pinned(pass, layer, &work->foreseen, rows, TO({ROLE_ROUTER, work->router_logits}), error));
    TRY(pass->backend->ops->download(pass->backend, work->host.router_logits, work->router_logits,
                                     (size_t)rows * router_width(shape) * sizeof(float), error));
    return OK;
}

static status guess_at(struct pass *pass, uint32_t layer, struct guess guess, struct error *error)
{
    struct workspace *work = pass->work;
    struct router router;
    if (guess.is_certain) {
        memcpy(work->host.guesses, told_choices(pass, layer),
               (size_t)pass->row_count * pass->shape->top_k * sizeof(uint32_t));
    } else {
        TRY(run_router(pass, layer, error)); /* its download has also freed the host's shares */
        router = route_on_host(pass, layer, lossy_is_on(pass->lossy) ? pass->shape->top_k : 0, work->host.guesses);
    }
    if (pass->probe.guess)
        pass->probe.guess(pass->probe.context, guess.layer, work->host.guesses, pass->row_count);
    if (!guess.is_certain && lossy_is_on(pass->lossy))
        lossy_apply(pass, layer, &router);
    pager_guess(pass->pager, guess, work->host.guesses);
    return OK;
}

status foresee(struct pass *pass, uint32_t next_layer, struct error *error)
{
    for (uint32_t reach = 1, layer = next_layer; reach <= REACH_LIMIT; reach++, layer++) {
        struct guess guess = {layer - pass->shape->dense_layer_count, pass->row_count, reach,
                              layer < pass->shape->hashed_layer_count && !pass->probe.steer && pass->lossy.top_p == 0};
        if (is_worth_guessing(pass, layer, guess))
            TRY(guess_at(pass, layer, guess, error));
    }
    return OK;
}
