/* The mixture of experts: the router, the experts that it chooses, any shared FFN, and their sum in router order. */
#include "engine/blocks/blocks.h"
#include "engine/blocks/experts.h"
#include "engine/blocks/project.h"
#include "engine/blocks/remote.h"
#include "engine/blocks/resident.h"
#include "engine/blocks/router.h"
#include "io/clock.h"

/* One layer's run. */
struct moe {
    struct pass *pass;
    uint32_t layer, routed_layer;
    struct moe_ports ports;
    uint32_t share_count; /* for each row: its experts, then any shared FFN that is mixed with them */
    struct experts experts;
};

/* The shared FFN's outputs follow the experts'. */
static uint32_t first_shared_part(const struct pass *pass)
{
    return pass->row_count * pass->shape->top_k;
}

static status choose_experts(struct moe *moe, struct error *error)
{
    struct pass *pass = moe->pass;
    struct workspace *work = pass->work;
    bool weighs_shared = weights_have(pass->weights, ROLE_SHARED_WEIGHT, moe->layer);
    size_t logit_count = (size_t)pass->row_count * (router_width(pass->shape) + weighs_shared);
    experts_anticipate(&moe->experts);
    pass->backend->ops->queue_download(pass->backend, work->host.router_logits, work->router_logits,
                                       logit_count * sizeof(float));
    TRY(pass_wait(pass, error));
    TRY(pass_check_finite(pass, work->host.router_logits, logit_count, error));
    struct router router = route_on_host(pass, moe->layer, moe->share_count, work->host.choices);
    if (pass->probe.steer)
        pass->probe.steer(pass->probe.context, moe->routed_layer, work->host.choices, pass->row_count);
    if (lossy_is_on(pass->lossy)) { /* the census and traces outlive the setting, so they get the router's own */
        report_choices(pass, moe->routed_layer, pass->row_count);
        lossy_apply(pass, moe->layer, &router);
    }
    return OK;
}

static status compute_shared(const struct moe *moe, projector *projecting, struct error *error)
{
    struct pass *pass = moe->pass;
    struct workspace *work = pass->work;
    float *output = moe->ports.shared_output;
    if (pass->shape->shared_width == 0)
        return OK;
    if (!output)
        output = work->parts + (size_t)first_shared_part(pass) * pass->shape->expert_width;
    TRY(projecting(pass, moe->layer, moe->ports.shared, pass->row_count,
                   TO({ROLE_SHARED_UP, work->shared_hidden.rows[FORM_F32]}), error));
    struct input hidden = work->shared_hidden;
    if (pass->shape->rival_count > 1)
        hidden = in_groups(pass, hidden.rows[FORM_F32], work->rivals_hidden, hidden.width, pass->shape->rival_count);
    return projecting(pass, moe->layer, &hidden, pass->row_count, TO({ROLE_SHARED_DOWN, output}), error);
}

/* All that happens while the pager's request is open. The shared FFN fills the wait for the first reads. */
static status compute_experts(struct moe *moe, bool with_shared, struct error *error)
{
    struct pass *pass = moe->pass;
    if (!lossy_is_on(pass->lossy))
        report_choices(pass, moe->routed_layer, pass->row_count);
    TRY(experts_start(&moe->experts, error));
    remote_note_choices(&moe->experts);
    TRY(foresee(pass, moe->layer + 1, error));
    if (with_shared)
        TRY(compute_shared(moe, project_pinned, error));
    return experts_compute(&moe->experts, error);
}

static void mix(const struct moe *moe, const struct share *shares)
{
    struct pass *pass = moe->pass;
    struct workspace *work = pass->work;
    struct mixture mixture = {work->update,    work->parts,      shares,
                              pass->row_count, moe->share_count, pass->shape->expert_width};
    pass->backend->ops->mix(pass->backend, &mixture);
}

static status run_through_pager(struct moe *moe, struct error *error)
{
    struct pass *pass = moe->pass;
    TRY(choose_experts(moe, error));
    uint64_t missed_bytes =
        pager_request_experts(pass->pager, moe->routed_layer, pass->work->host.choices, pass->row_count);

    uint64_t start_ns = clock_ns() - pass->wait_ns;
    bool shared_is_pinned =
        is_pinned(pass, moe->layer, ROLE_SHARED_UP) && is_pinned(pass, moe->layer, ROLE_SHARED_DOWN);
    status result = compute_experts(moe, shared_is_pinned, error);
    if (result != OK)
        pager_abandon(pass->pager);
    TRY(remote_finish(&moe->experts, result, error));
    TRY(experts_gather(&moe->experts, error));
    uint64_t busy_ns = clock_ns() - pass->wait_ns - start_ns;
    pass->experts_ns += busy_ns;
    if (pass->probe.observe)
        pass->probe.observe(pass->probe.context, moe->routed_layer, missed_bytes, busy_ns);
    if (!shared_is_pinned)
        TRY(compute_shared(moe, project, error));
    mix(moe, pass->work->shares);
    pass->mixed = true;
    return OK;
}

static status run_resident(const struct moe *moe, struct error *error)
{
    struct pass *pass = moe->pass;
    const struct share *shares = resident_experts(pass, moe->layer, moe->ports.experts, moe->share_count);
    pass->mixed = false;
    TRY(foresee(pass, moe->layer + 1, error));
    TRY(compute_shared(moe, project, error));
    mix(moe, shares);
    return OK;
}

status moe_block(struct pass *pass, uint32_t layer, struct moe_ports ports, struct error *error)
{
    const struct shape *shape = pass->shape;
    uint32_t share_count = shape->top_k + (ports.shared_output ? 0 : shared_part_count(shape));
    struct moe moe = {
        pass,  layer,       layer - shape->dense_layer_count,
        ports, share_count, {.pass = pass, .layer = layer, .input = ports.experts, .share_count = share_count}};
    float *logits = pass->work->router_logits, *shared_logits = logits + (size_t)pass->row_count * router_width(shape);
    TRY(project(pass, layer, ports.router, pass->row_count,
                TO({ROLE_ROUTER, logits}, {ROLE_SHARED_WEIGHT, shared_logits}), error));
    return resident_takes(pass, layer) ? run_resident(&moe, error) : run_through_pager(&moe, error);
}
