/* The gated delta net: in place of keys and values, each head keeps one matrix, which every token corrects. */
#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

static void recur(struct pass *pass, uint32_t layer, const struct stretch *stretch, float *output)
{
    const struct weights *weights = pass->weights;
    const struct workspace *work = pass->work;
    struct delta_heads heads = pass->shape->delta;
    uint64_t offset = layer_part(pass->shape, pass->kv_type, layer).offset;
    size_t first = stretch->first_row;
    struct recurrence recurrence = {
        .output = output + first * heads.value_count * heads.size,
        .inputs = work->projected + first * delta_channels(heads),
        .scratch = work->queries + first * delta_channels(heads),
        .decays = work->decays + first * heads.value_count,
        .strengths = work->strengths + first * heads.value_count,
        .taps = weights_vector(weights, ROLE_DELTA_TAPS, layer),
        .rates = weights_vector(weights, ROLE_DELTA_RATES, layer),
        .decay_biases = weights_vector(weights, ROLE_DELTA_DECAY_BIAS, layer),
        .from = stretch->from ? stretch->from + offset : NULL,
        .to = stretch->to + offset,
        .row_count = stretch->row_count,
        .heads = heads,
    };
    pass->backend->ops->recur(pass->backend, &recurrence);
}

status delta_block(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    struct input heads = input_as(work->heads, shape->delta.value_count * shape->delta.size);
    float *outputs = heads.rows[FORM_F32];
    TRY(project(pass, layer, &work->normed, pass->row_count,
                TO({ROLE_DELTA_INPUTS, work->projected}, {ROLE_DELTA_GATE, work->gates},
                   {ROLE_DELTA_DECAY, work->decays}, {ROLE_DELTA_STRENGTH, work->strengths}),
                error));
    for (uint32_t s = 0; s < pass->stretch_count; s++)
        recur(pass, layer, &pass->stretches[s], outputs);
    backend->ops->norm(backend, outputs, outputs, weights_vector(pass->weights, ROLE_DELTA_NORM, layer),
                       pass->row_count * shape->delta.value_count, shape->delta.size, shape->norm_epsilon);
    backend->ops->activate(backend, ACTIVATION_SILU, outputs, work->gates, (size_t)pass->row_count * heads.width);
    return project(pass, layer, &heads, pass->row_count, TO({ROLE_DELTA_OUTPUT, work->update}), error);
}
