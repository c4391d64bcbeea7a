#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

void normalize(struct pass *pass, uint32_t layer, enum role role, const float *input, float *output)
{
    pass->backend->ops->norm(pass->backend, output, input, weights_vector(pass->weights, role, layer), pass->row_count,
                             pass->shape->width, pass->shape->norm_epsilon);
}

void accumulate(struct pass *pass, float *sum, const float *addend, float scale)
{
    pass->backend->ops->add(pass->backend, sum, addend, scale, (size_t)pass->row_count * pass->shape->width);
}

status ordinary_layer(struct pass *pass, uint32_t layer, struct error *error)
{
    static layer_function *const mixers[] = {[MIXER_ATTENTION] = attention_block,
                                             [MIXER_LATENT] = latent_block,
                                             [MIXER_WINDOW] = attention_block,
                                             [MIXER_DELTA] = delta_block};
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    const struct input *normed = &work->normed;
    normalize(pass, layer, ROLE_ATTENTION_NORM, work->residual, normed->rows[FORM_F32]);
    TRY(mixers[layer_mixer(shape, layer)](pass, layer, error));
    accumulate(pass, work->residual, work->update, shape->residual_scale);
    if (!pass_reaches_ffn(pass))
        return OK;

    normalize(pass, layer, ROLE_FFN_NORM, work->residual, normed->rows[FORM_F32]);
    if (layer_has_experts(shape, layer))
        TRY(moe_block(pass, layer, (struct moe_ports){normed, normed, normed, NULL}, error));
    else
        TRY(ffn_block(pass, layer, error));
    accumulate(pass, work->residual, work->update, shape->residual_scale);
    return OK;
}

status ffn_block(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    struct input hidden = input_as(work->hidden, dense_ffn_width(pass->shape));
    TRY(foresee(pass, layer + 1, error));
    TRY(project(pass, layer, &work->normed, pass->row_count, TO({ROLE_UP, hidden.rows[FORM_F32]}), error));
    return project(pass, layer, &hidden, pass->row_count, TO({ROLE_DOWN, work->update}), error);
}

status output_block(struct pass *pass, uint32_t first_row, uint32_t row_count, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    size_t logit_count = (size_t)row_count * shape->vocabulary_size;
    backend->ops->norm(backend, work->normed.rows[FORM_F32], work->residual + (size_t)first_row * shape->width,
                       weights_vector(pass->weights, ROLE_OUTPUT_NORM, 0), row_count, shape->width,
                       shape->norm_epsilon);
    TRY(project(pass, 0, &work->normed, row_count, TO({ROLE_OUTPUT, work->logits}), error));
    if (shape->logit_scale != 1)
        backend->ops->scale(backend, work->logits, shape->logit_scale, logit_count);
    if (shape->logit_cap > 0)
        backend->ops->cap(backend, work->logits, shape->logit_cap, logit_count);
    return OK;
}
