/* The gated delta net: in place of keys and values, each head keeps one matrix, which every token corrects. */
#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

static void recur(struct pass *pass, uint32_t layer, const struct stretch *stretch, const float *taps, float *output)
{
    const struct weights *weights = pass->weights;
    const struct workspace *work = pass->work;
    struct delta_heads heads = pass->shape->delta;
    struct state_change state = state_change_of(pass, stretch, layer, PART_LOCAL);
    size_t first = stretch->first_row;
    struct recurrence recurrence = {
        .output = output + first * heads.value_count * heads.size,
        .inputs = work->projected + first * delta_channels(heads),
        .scratch = work->queries + first * delta_scratch_floats(heads),
        .decays = work->decays + first * delta_decay_count(heads),
        .strengths = work->strengths + first * heads.value_count,
        .taps = taps,
        .rates = weights_vector(weights, ROLE_DELTA_RATES, layer),
        .decay_biases = weights_vector(weights, ROLE_DELTA_DECAY_BIAS, layer),
        .from = state.from,
        .to = state.to,
        .row_count = stretch->row_count,
        .heads = heads,
    };
    pass->backend->ops->recur(pass->backend, &recurrence);
}

/* Where channels decay by themselves. Queries, keys and values come apart, and are joined, as are their taps. */
static status project_apart(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    uint32_t rows = pass->row_count, channels = delta_channels(pass->shape->delta), width = channels / 3;
    float *apart[] = {work->queries, work->queries + (size_t)rows * width, work->queries + (size_t)rows * width * 2};
    struct input low = input_as(work->heads, pass->shape->delta.size);
    TRY(project(pass, layer, &work->normed, rows,
                TO({ROLE_QUERY, apart[0]}, {ROLE_KEY, apart[1]}, {ROLE_VALUE, apart[2]}, {ROLE_DELTA_GATE, work->gates},
                   {ROLE_DELTA_STRENGTH, work->strengths}, {ROLE_DELTA_DECAY_DOWN, low.rows[FORM_F32]}),
                error));
    for (size_t i = 0; i < COUNT_OF(apart); i++) {
        copy_rows(pass, work->projected + i * width, channels, apart[i], width, rows, width);
        copy_rows(pass, work->taps + i * width, channels, weights_vector(pass->weights, ROLE_QUERY_TAPS + i, layer),
                  width, DELTA_TAPS, width);
    }
    return project(pass, layer, &low, rows, TO({ROLE_DELTA_DECAY, work->decays}), error);
}

static status project_together(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    return project(pass, layer, &work->normed, pass->row_count,
                   TO({ROLE_DELTA_INPUTS, work->projected}, {ROLE_DELTA_GATE, work->gates},
                      {ROLE_DELTA_STRENGTH, work->strengths}, {ROLE_DELTA_DECAY, work->decays}),
                   error);
}

status delta_block(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    struct input heads = input_as(work->heads, shape->delta.value_count * shape->delta.size);
    float *outputs = heads.rows[FORM_F32];
    bool by_channel = shape->delta.decay_floor != 0;
    TRY((by_channel ? project_apart : project_together)(pass, layer, error));
    const float *taps = by_channel ? work->taps : weights_vector(pass->weights, ROLE_DELTA_TAPS, layer);
    for (uint32_t s = 0; s < pass->stretch_count; s++)
        recur(pass, layer, &pass->stretches[s], taps, outputs);
    norm_vectors(pass, layer, ROLE_DELTA_NORM, outputs, shape->delta.value_count, shape->delta.size,
                 shape->norm_epsilon);
    pass->backend->ops->activate(pass->backend, by_channel ? ACTIVATION_SIGMOID : ACTIVATION_SILU, outputs, work->gates,
                                 (size_t)pass->row_count * heads.width);
    return project(pass, layer, &heads, pass->row_count, TO({ROLE_DELTA_OUTPUT, work->update}), error);
}
