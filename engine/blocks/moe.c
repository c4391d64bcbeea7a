/* The mixture of experts. Tokens are grouped by expert, so each expert is read once for the whole batch, and computed
 * as its pieces land. Every expert writes rows of its own, which are added in router order at the end: that is why the
 * order of arrival cannot change a bit. */
#include <string.h>

#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"
#include "engine/blocks/router.h"
#include "io/clock.h"

static status choose_experts(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    size_t logit_count = (size_t)pass->row_count * shape->expert_count;
    TRY(project(pass, layer, &work->normed, pass->row_count, TO({ROLE_ROUTER, work->router_logits}), error));
    TRY(pass->backend->ops->download(pass->backend, work->host.router_logits, work->router_logits,
                                     logit_count * sizeof(float), error));
    TRY(pass_check_finite(pass, work->host.router_logits, logit_count, error));
    for (size_t row = 0; row < pass->row_count; row++)
        route_softmax(shape, work->host.router_logits + row * shape->expert_count,
                      work->host.choices + row * shape->top_k, work->host.shares + row * shape->top_k);
    if (pass->probe.steer)
        pass->probe.steer(pass->probe.context, layer, work->host.choices, pass->row_count);
    return OK;
}

/* Runs the next layer's router early, on a residual that lacks two more updates, and has the pager read what it picks.
 */
static status guess_next_layer(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    uint32_t next = layer + 1, rows = pass->row_count;
    bool has_few_rows = next + 1 == shape->layer_count && rows > 1 && !pass_routes_all_rows(pass);
    if (next == shape->layer_count || has_few_rows || (pass->probe.steer && !pass->probe.guess) ||
        !pager_wants_guess(pass->pager, rows))
        return OK;
    pass->backend->ops->norm(pass->backend, work->foreseen.rows[FORM_F32], work->residual,
                             weights_vector(pass->weights, ROLE_FFN_NORM, next), rows, shape->width,
                             shape->norm_epsilon);
    if (!project_pinned(pass, next, &work->foreseen, rows, (struct projection){ROLE_ROUTER, work->router_logits}))
        return OK;
    TRY(pass->backend->ops->download(pass->backend, work->host.router_logits, work->router_logits,
                                     (size_t)rows * shape->expert_count * sizeof(float), error));
    for (size_t row = 0; row < rows; row++)
        choose_best(work->host.router_logits + row * shape->expert_count, shape->expert_count, shape->top_k,
                    work->host.guesses + row * shape->top_k);
    if (pass->probe.guess)
        pass->probe.guess(pass->probe.context, next, work->host.guesses, rows);
    pager_guess(pass->pager, next, work->host.guesses, rows);
    return OK;
}

/* A counting sort of the choices by expert. */
static void group_by_expert(struct pass *pass)
{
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
        work->host.shares[i].part = part;
        work->host.picks[part] = i / top_k;
    }
    pass->backend->ops->upload(pass->backend, work->picks, work->host.picks, choice_count * sizeof *work->picks);
    pass->backend->ops->upload(pass->backend, work->shares, work->host.shares, choice_count * sizeof *work->shares);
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

static struct input quantize_tokens(struct pass *pass, uint32_t layer)
{
    unsigned forms = 0;
    for (size_t i = 0; i < (size_t)pass->row_count * pass->shape->top_k; i++) {
        struct expert expert = expert_of(pass, layer, pass->work->host.choices[i]);
        forms |= form_bit(expert.gate) | form_bit(expert.up);
    }
    struct input tokens = input_rows(&pass->work->normed, 0, pass->row_count, forms);
    pass->backend->ops->quantize(pass->backend, &tokens, 1);
    return tokens;
}

static void compute_pieces(struct pass *pass, uint32_t layer, const struct input *tokens, const struct pieces *pieces)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    const float *factors = pass->weights->vectors;
    struct product early[PIECE_LIMIT], late[PIECE_LIMIT];
    struct input hiddens[PIECE_LIMIT];
    size_t early_count = 0, late_count = 0;

    for (const struct piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        struct expert expert = expert_of(pass, layer, piece->page - expert_page(&pass->weights->pages, layer, 0));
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
            };
        } else {
            late[late_count++] = (struct product){
                .weights = rows_matrix(expert.down, 0, shape->width, up + extents_of(expert.up), factors),
                .input = hidden,
                .token_count = expert.token_count,
                .output = work->parts + (size_t)expert.first_part * shape->width,
                .output_stride = shape->width,
            };
        }
    }
    pass->backend->ops->multiply(pass->backend, early, early_count);
    pass->backend->ops->quantize(pass->backend, hiddens, early_count);
    pass->backend->ops->multiply(pass->backend, late, late_count);
}

static status compute_experts(struct pass *pass, uint32_t layer, struct error *error)
{
    group_by_expert(pass);
    struct input tokens = quantize_tokens(pass, layer);
    for (;;) {
        struct pieces pieces;
        TRY(pass_next_pieces(pass, &pieces, error));
        if (pieces.count == 0)
            return OK;
        uint64_t start_ns = clock_ns();
        compute_pieces(pass, layer, &tokens, &pieces);
        pass_note_span(pass, "experts", start_ns);
    }
}

status moe_block(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    TRY(choose_experts(pass, layer, error));
    uint64_t missed_bytes = pager_request_experts(pass->pager, layer, work->host.choices, pass->row_count);

    uint64_t start_ns = clock_ns() - pass->wait_ns;
    if (pass->census)
        census_count(pass->census, layer, work->host.choices, pass->row_count);
    if (pass->observer.route)
        pass->observer.route(pass->observer.context, layer, work->host.choices, pass->row_count);
    status guessed = guess_next_layer(pass, layer, error);
    TRY(compute_experts(pass, layer, error)); /* even so, to end the request */
    TRY(guessed);
    if (pass->probe.observe)
        pass->probe.observe(pass->probe.context, layer, missed_bytes, clock_ns() - pass->wait_ns - start_ns);

    struct mixture mixture = {work->update,    work->parts,        work->shares,
                              pass->row_count, pass->shape->top_k, pass->shape->width};
    pass->backend->ops->mix(pass->backend, &mixture);
    pass->mixed = true;
    return OK;
}
