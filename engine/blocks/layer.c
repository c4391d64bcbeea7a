#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

status mixer_block(struct pass *pass, uint32_t layer, struct error *error)
{
    static layer_function *const mixers[] = {[MIXER_ATTENTION] = attention_block,
                                             [MIXER_LATENT] = latent_block,
                                             [MIXER_COMPRESSED] = compressed_block,
                                             [MIXER_WINDOW] = attention_block,
                                             [MIXER_DELTA] = delta_block};
    normalize(pass, layer, ROLE_ATTENTION_NORM, pass->work->residual, pass->work->normed.rows[FORM_F32]);
    return mixers[layer_mixer(pass->shape, layer)](pass, layer, error);
}

static status dense_ffn(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    struct input hidden = input_as(work->hidden, dense_ffn_width(pass->shape));
    TRY(foresee(pass, layer + 1, error));
    TRY(project(pass, layer, &work->normed, pass->row_count, TO({ROLE_UP, hidden.rows[FORM_F32]}), error));
    TRY(project(pass, layer, &hidden, pass->row_count, TO({ROLE_DOWN, work->update}), error));
    const float *scale = weights_host_vector(pass->weights, ROLE_FFN_SCALE, layer);
    if (scale)
        pass->backend->ops->scale(pass->backend, work->update, *scale, (size_t)pass->row_count * pass->shape->width);
    return OK;
}

/* The router and the shared FFN read the whole width. */
static status narrow_mixture(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    const struct input *normed = &work->normed, *narrow = &work->expert_input;
    float *shared = normed->rows[FORM_F32]; /* the FFN has done with its input when it writes */
    TRY(project(pass, layer, normed, pass->row_count, TO({ROLE_EXPERTS_INPUT, narrow->rows[FORM_F32]}), error));
    TRY(moe_block(pass, layer, (struct moe_ports){normed, narrow, normed, shared}, error));
    pass->backend->ops->norm(pass->backend, narrow->rows[FORM_F32], work->update,
                             weights_vector(pass->weights, ROLE_EXPERTS_OUTPUT_NORM, layer), pass->row_count,
                             shape->expert_width, shape->norm_epsilon);
    TRY(project(pass, layer, narrow, pass->row_count, TO({ROLE_EXPERTS_OUTPUT, work->update}), error));
    if (shape->shared_width > 0)
        accumulate(pass, work->update, shared, 1);
    return OK;
}

status feed_forward(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct input *normed = &pass->work->normed;
    normalize(pass, layer, ROLE_FFN_NORM, pass->work->residual, normed->rows[FORM_F32]);
    if (!layer_has_experts(pass->shape, layer))
        return dense_ffn(pass, layer, error);
    if (pass->shape->narrows_experts)
        return narrow_mixture(pass, layer, error);
    return moe_block(pass, layer, (struct moe_ports){normed, normed, normed, NULL}, error);
}

status ordinary_layer(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    TRY(mixer_block(pass, layer, error));
    accumulate(pass, work->residual, work->update, pass->shape->residual_scale);
    if (!pass_reaches_ffn(pass))
        return OK;
    TRY(feed_forward(pass, layer, error));
    accumulate(pass, work->residual, work->update, pass->shape->residual_scale);
    return OK;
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
    TRY(pass->body ? mtp_logits(pass, error)
                   : project(pass, 0, &work->normed, row_count, TO({ROLE_OUTPUT, work->logits}), error));
    if (shape->logit_scale != 1)
        backend->ops->scale(backend, work->logits, shape->logit_scale, logit_count);
    if (shape->logit_cap > 0)
        backend->ops->cap(backend, work->logits, shape->logit_cap, logit_count);
    return OK;
}
