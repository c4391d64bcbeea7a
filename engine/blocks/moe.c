/* The mixture of experts. Tokens are grouped by expert, so each expert is read once for the whole batch, and computed
 * as its pieces land. Every expert writes rows of its own, which are added in router order at the end: that is why the
 * order of arrival cannot change a bit. */
#include <string.h>

#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"
#include "engine/blocks/router.h"
#include "io/clock.h"

/* One layer's run. */
struct moe {
    struct pass *pass;
    uint32_t layer, routed_layer;
    struct moe_ports ports;
    uint32_t share_count; /* for each row: its experts, then any shared FFN that is mixed with them */
};

/* The shared FFN's outputs follow the experts'. */
static uint32_t first_shared_part(const struct pass *pass)
{
    return pass->row_count * pass->shape->top_k;
}

static status choose_experts(const struct moe *moe, struct error *error)
{
    struct pass *pass = moe->pass;
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    bool weighs_shared = weights_have(pass->weights, ROLE_SHARED_WEIGHT, moe->layer);
    size_t routing_count = (size_t)pass->row_count * shape->expert_count;
    size_t logit_count = routing_count + (weighs_shared ? pass->row_count : 0);
    TRY(project(pass, moe->layer, moe->ports.router, pass->row_count,
                TO({ROLE_ROUTER, work->router_logits}, {ROLE_SHARED_WEIGHT, work->router_logits + routing_count}),
                error));
    TRY(pass->backend->ops->download(pass->backend, work->host.router_logits, work->router_logits,
                                     logit_count * sizeof(float), error));
    TRY(pass_check_finite(pass, work->host.router_logits, logit_count, error));

    struct router router = router_of(pass, moe->layer);
    for (uint32_t row = 0; row < pass->row_count; row++) {
        const float *logits = work->host.router_logits + (size_t)row * shape->expert_count;
        uint32_t *choices = work->host.choices + (size_t)row * shape->top_k;
        struct share *shares = work->host.shares + (size_t)row * moe->share_count;
        router_choose(&router, logits, choices);
        router_weigh(&router, logits, choices, shares);
        if (moe->share_count > shape->top_k)
            shares[shape->top_k] =
                (struct share){first_shared_part(pass) + row,
                               weighs_shared ? sigmoid_of(work->host.router_logits[routing_count + row]) : 1};
    }
    if (pass->probe.steer)
        pass->probe.steer(pass->probe.context, moe->routed_layer, work->host.choices, pass->row_count);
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
        output = work->parts + (size_t)first_shared_part(pass) * pass->shape->width;
    TRY(projecting(pass, moe->layer, moe->ports.shared, pass->row_count,
                   TO({ROLE_SHARED_UP, work->shared_hidden.rows[FORM_F32]}), error));
    return projecting(pass, moe->layer, &work->shared_hidden, pass->row_count, TO({ROLE_SHARED_DOWN, output}), error);
}

/* A counting sort of the choices by expert. */
static void group_by_expert(const struct moe *moe)
{
    struct pass *pass = moe->pass;
    struct workspace *work = pass->work;
    uint32_t expert_count = pass->shape->expert_count, top_k = pass->shape->top_k;
    uint32_t choice_count = pass->row_count * top_k, *starts = work->host.group_starts;
    memset(starts, 0, (expert_count + 1) * sizeof *starts);
    for (uint32_t i = 0; i < choice_count; i++)
        starts[work->host.choices[i]]++;
    for (uint32_t expert = 1; expert <= expert_count; expert++)
        starts[expert] += starts[expert - 1];
    for (uint32_t i = choice_count; i-- > 0;) {
        uint32_t part = --starts[work->host.choices[i]];
        work->host.shares[i / top_k * moe->share_count + i % top_k].part = part;
        work->host.picks[part] = i / top_k;
    }
    pass->backend->ops->upload(pass->backend, work->picks, work->host.picks, choice_count * sizeof *work->picks);
    pass->backend->ops->upload(pass->backend, work->shares, work->host.shares,
                               (size_t)pass->row_count * moe->share_count * sizeof *work->shares);
}

/* One expert's matrices, and its rows of `hidden` and `parts`. */
struct expert {
    const struct stored_matrix *gate, *up, *down;
    uint32_t first_part, token_count;
};

static struct expert expert_of(const struct pass *pass, uint32_t layer, uint32_t expert)
{
    const struct blueprint *blueprint = pass->weights->blueprint;
    const uint32_t *starts = pass->work->host.group_starts;
    return (struct expert){
        .gate = blueprint_matrix(blueprint, ROLE_EXPERT_GATE, layer, expert),
        .up = blueprint_matrix(blueprint, ROLE_EXPERT_UP, layer, expert),
        .down = blueprint_matrix(blueprint, ROLE_EXPERT_DOWN, layer, expert),
        .first_part = starts[expert],
        .token_count = starts[expert + 1] - starts[expert],
    };
}

static struct input quantize_tokens(const struct moe *moe)
{
    struct pass *pass = moe->pass;
    unsigned forms = 0;
    for (size_t i = 0; i < (size_t)pass->row_count * pass->shape->top_k; i++) {
        struct expert expert = expert_of(pass, moe->layer, pass->work->host.choices[i]);
        forms |= form_bit(expert.gate) | form_bit(expert.up);
    }
    struct input tokens = input_rows(moe->ports.experts, 0, pass->row_count, forms);
    pass->backend->ops->quantize(pass->backend, &tokens, 1);
    return tokens;
}

static void compute_pieces(const struct moe *moe, const struct input *tokens, const struct pieces *pieces)
{
    struct pass *pass = moe->pass;
    const struct weights *weights = pass->weights;
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    const float *factors = weights->vectors;
    struct product early[PIECE_LIMIT], late[PIECE_LIMIT];
    struct input hiddens[PIECE_LIMIT];
    size_t early_count = 0, late_count = 0;

    for (const struct piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        uint32_t number = piece->page - expert_page(&weights->pages, moe->routed_layer, 0);
        struct expert expert = expert_of(pass, moe->layer, number);
        struct input hidden = input_rows(&work->hidden, expert.first_part, expert.token_count, form_bit(expert.down));
        const uint8_t *const *gate = piece->extents, *const *up = gate + extents_of(expert.gate);
        if (piece->stage == STAGE_EARLY) {
            hiddens[early_count] = hidden;
            early[early_count++] = (struct product){
                .weights = rows_matrix(expert.up, 0, shape->ffn_width, up, factors),
                .gate = rows_matrix(expert.gate, 0, shape->ffn_width, gate, factors),
                .input = *tokens,
                .picks = work->picks + expert.first_part,
                .token_count = expert.token_count,
                .output = hidden.rows[FORM_F32],
                .output_stride = shape->ffn_width,
                .bias = weights_bias(weights, ROLE_EXPERT_UP, moe->layer, (size_t)number * shape->ffn_width),
                .gate_bias = weights_bias(weights, ROLE_EXPERT_GATE, moe->layer, (size_t)number * shape->ffn_width),
                .activation = shape->activation,
            };
        } else {
            late[late_count++] = (struct product){
                .weights = rows_matrix(expert.down, 0, shape->width, up + extents_of(expert.up), factors),
                .input = hidden,
                .token_count = expert.token_count,
                .output = work->parts + (size_t)expert.first_part * shape->width,
                .output_stride = shape->width,
                .bias = weights_bias(weights, ROLE_EXPERT_DOWN, moe->layer, (size_t)number * shape->width),
            };
        }
    }
    pass->backend->ops->multiply(pass->backend, early, early_count);
    pass->backend->ops->quantize(pass->backend, hiddens, early_count);
    pass->backend->ops->multiply(pass->backend, late, late_count);
}

static status compute_experts(const struct moe *moe, struct error *error)
{
    group_by_expert(moe);
    struct input tokens = quantize_tokens(moe);
    for (;;) {
        struct pieces pieces;
        TRY(pass_next_pieces(moe->pass, &pieces, error));
        if (pieces.count == 0)
            return OK;
        uint64_t start_ns = clock_ns();
        compute_pieces(moe, &tokens, &pieces);
        pass_note_span(moe->pass, "experts", start_ns);
    }
}

status moe_block(struct pass *pass, uint32_t layer, struct moe_ports ports, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    const struct moe moe = {pass, layer, layer - shape->dense_layer_count, ports,
                            shape->top_k + (shape->shared_width > 0 && !ports.shared_output)};
    TRY(choose_experts(&moe, error));
    uint64_t missed_bytes = pager_request_experts(pass->pager, moe.routed_layer, work->host.choices, pass->row_count);

    uint64_t start_ns = clock_ns() - pass->wait_ns;
    if (pass->census)
        census_count(pass->census, moe.routed_layer, work->host.choices, pass->row_count);
    if (pass->observer.route)
        pass->observer.route(pass->observer.context, moe.routed_layer, work->host.choices, pass->row_count);
    status guessed = foresee(pass, layer + 1, error);
    /* The shared FFN fills the wait for the first reads, unless it must be read itself. */
    bool shared_is_pinned = is_pinned(pass, layer, ROLE_SHARED_UP) && is_pinned(pass, layer, ROLE_SHARED_DOWN);
    if (shared_is_pinned)
        TRY(compute_shared(&moe, project_pinned, error));
    TRY(compute_experts(&moe, error)); /* even after a failed guess, to end the request */
    TRY(guessed);
    if (pass->probe.observe)
        pass->probe.observe(pass->probe.context, moe.routed_layer, missed_bytes, clock_ns() - pass->wait_ns - start_ns);
    if (!shared_is_pinned)
        TRY(compute_shared(&moe, project, error));

    struct mixture mixture = {work->update, work->parts, work->shares, pass->row_count, moe.share_count, shape->width};
    pass->backend->ops->mix(pass->backend, &mixture);
    pass->mixed = true;
    return OK;
}
