/* The small steps that blocks share. */
#include "engine/blocks/blocks.h"
#include "engine/pass.h"

void normalize(struct pass *pass, uint32_t layer, enum role role, const float *input, float *output)
{
    pass->backend->ops->norm(pass->backend, output, input, weights_vector(pass->weights, role, layer), pass->row_count,
                             pass->shape->width, pass->shape->norm_epsilon);
}

void accumulate(struct pass *pass, float *sum, const float *addend, float scale)
{
    pass->backend->ops->add(pass->backend, sum, addend, scale, (size_t)pass->row_count * pass->shape->width);
}

void norm_vectors(struct pass *pass, uint32_t layer, enum role role, float *vectors, uint32_t count, uint32_t size,
                  float epsilon)
{
    const float *weights = role == NO_ROLE ? NULL : weights_vector(pass->weights, role, layer);
    pass->backend->ops->norm(pass->backend, vectors, vectors, weights, pass->row_count * count, size, epsilon);
}

void turn_heads(struct pass *pass, enum turning turning, float *heads, uint32_t head_count, uint32_t head_size)
{
    struct rotation rotation = {
        .heads = heads,
        .turns = pass->work->turns[turning],
        .row_count = pass->row_count,
        .head_count = head_count,
        .head_size = head_size,
        .pair_count = pass->frequencies[turning].pair_count,
        .pairing = pass->shape->rope.pairing,
    };
    if (rotation.pair_count > 0)
        pass->backend->ops->rotate(pass->backend, &rotation);
}

void convolve(struct pass *pass, uint32_t layer, enum role taps, enum layer_part_kind tail, float *rows)
{
    uint32_t width = blueprint_matrix(pass->weights->blueprint, taps, layer, 0)->row_count;
    for (const struct stretch *stretch = pass->stretches; stretch < pass->stretches + pass->stretch_count; stretch++) {
        struct state_change state = state_change_of(pass, stretch, layer, tail);
        struct convolution convolution = {rows + (size_t)stretch->first_row * width,
                                          weights_vector(pass->weights, taps, layer),
                                          state.from,
                                          state.to,
                                          stretch->row_count,
                                          width};
        pass->backend->ops->convolve(pass->backend, &convolution);
    }
}
