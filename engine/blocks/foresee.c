/* Runs the routers of the coming layers early, on a residual that lacks their last updates. Where a table holds
 * the choices, they are known, unless their weights decide which are dropped. */
#include <string.h>

#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"
#include "engine/blocks/remote.h"
#include "engine/blocks/router.h"
#include "engine/pass_rows.h"

/* Only the rows whose logits are wanted reach the last layer's experts. */
static uint32_t routed_rows(const struct pass *pass, uint32_t layer)
{
    if (layer + 1 < pass->shape->layer_count || pass_routes_all_rows(pass))
        return pass->row_count;
    uint32_t count = 0;
    for (const struct segment *segment = pass->segments; segment < pass->segments + pass->segment_count; segment++)
        count += wanted_rows(segment);
    return count;
}

static void keep_wanted_guesses(struct pass *pass)
{
    size_t top_k = pass->shape->top_k;
    uint32_t *kept = pass->work->host.guesses, *end = kept;
    for (const struct segment *segment = pass->segments; segment < pass->segments + pass->segment_count; segment++) {
        size_t count = wanted_rows(segment) * top_k;
        end += segment->token_count * top_k;
        memmove(kept, end - count, count * sizeof *kept);
        kept += count;
    }
}

static bool is_worth_guessing(struct pass *pass, uint32_t layer, struct guess guess)
{
    const struct shape *shape = pass->shape;
    if (layer >= shape->layer_count || !layer_has_experts(shape, layer) || guess.token_count == 0)
        return false;
    bool is_unforeseeable = pass->probe.steer && (!pass->probe.guess || guess.reach > 1);
    const struct stored_matrix *router = weights_dense(pass->weights, ROLE_ROUTER, layer)->matrix;
    bool is_hasty = guess.reach > 1 && guess.token_count < pass->row_count; /* a long pass has time for a better one */
    return !is_hasty && !is_unforeseeable &&
           (pager_wants_guess(pass->pager, guess, stored_bytes(router, router->row_count)) ||
            remote_wants_guess(pass, guess)) &&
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
    if (guess.token_count < pass->row_count)
        keep_wanted_guesses(pass);
    pager_guess(pass->pager, guess, work->host.guesses);
    remote_note_guess(pass, guess, work->host.guesses);
    return OK;
}

status foresee(struct pass *pass, uint32_t next_layer, struct error *error)
{
    for (uint32_t reach = 1, layer = next_layer; reach <= REACH_LIMIT; reach++, layer++) {
        struct guess guess = {layer - pass->shape->dense_layer_count, routed_rows(pass, layer), reach,
                              layer < pass->shape->hashed_layer_count && !pass->probe.steer && pass->lossy.top_p == 0};
        if (is_worth_guessing(pass, layer, guess))
            TRY(guess_at(pass, layer, guess, error));
    }
    return remote_start(pass, error);
}
