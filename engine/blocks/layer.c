#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

static void normalize(struct pass *pass, enum role role, uint32_t layer, uint32_t first_row, uint32_t row_count)
{
    const struct shape *shape = pass->shape;
    pass->backend->ops->norm(pass->backend, pass->work->normed.rows[FORM_F32],
                             pass->work->residual + (size_t)first_row * shape->width,
                             weights_vector(pass->weights, role, layer), row_count, shape->width, shape->norm_epsilon);
}

static void add_update(struct pass *pass)
{
    pass->backend->ops->add(pass->backend, pass->work->residual, pass->work->update, pass->shape->residual_scale,
                            (size_t)pass->row_count * pass->shape->width);
}

status ordinary_layer(struct pass *pass, uint32_t layer, struct error *error)
{
    normalize(pass, ROLE_ATTENTION_NORM, layer, 0, pass->row_count);
    TRY(attention_block(pass, layer, error));
    add_update(pass);

    bool is_last = layer + 1 == pass->shape->layer_count;
    if (is_last && !pass_routes_all_rows(pass))
        pass_drop_unwanted_rows(pass);
    if (pass->row_count == 0)
        return OK;

    normalize(pass, ROLE_FFN_NORM, layer, 0, pass->row_count);
    TRY((pass->shape->expert_count ? moe_block : ffn_block)(pass, layer, error));
    add_update(pass);
    if (is_last && pass_routes_all_rows(pass))
        pass_drop_unwanted_rows(pass);
    return OK;
}

status ffn_block(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    TRY(project(pass, layer, &work->normed, pass->row_count, TO({ROLE_UP, work->hidden.rows[FORM_F32]}), error));
    return project(pass, layer, &work->hidden, pass->row_count, TO({ROLE_DOWN, work->update}), error);
}

status output_block(struct pass *pass, uint32_t first_row, uint32_t row_count, struct error *error)
{
    normalize(pass, ROLE_OUTPUT_NORM, 0, first_row, row_count);
    return project(pass, 0, &pass->work->normed, row_count, TO({ROLE_OUTPUT, pass->work->logits}), error);
}
