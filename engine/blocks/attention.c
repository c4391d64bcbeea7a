/* Grouped-query attention with rotary positions. */
#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

/* Norms and turns the queries or the keys. */
static void position_heads(struct pass *pass, uint32_t layer, enum role norm, float *heads, uint32_t head_count)
{
    const struct shape *shape = pass->shape;
    struct backend *backend = pass->backend;
    if (shape->qk_norm != QK_NORM_NONE) {
        uint32_t vectors_per_row = shape->qk_norm == QK_NORM_PER_HEAD ? head_count : 1;
        backend->ops->norm(backend, heads, heads, weights_vector(pass->weights, norm, layer),
                           pass->row_count * vectors_per_row, head_count * shape->head_size / vectors_per_row,
                           shape->norm_epsilon);
    }
    struct rotation rotation = {
        .heads = heads,
        .turns = pass->work->turns,
        .row_count = pass->row_count,
        .head_count = head_count,
        .head_size = shape->head_size,
        .pair_count = shape->rope.dimensions / 2,
        .pairing = shape->rope.pairing,
    };
    backend->ops->rotate(backend, &rotation);
}

status attention_block(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    TRY(project(pass, layer, &work->normed, pass->row_count,
                TO({ROLE_QUERY, work->queries}, {ROLE_KEY, work->keys}, {ROLE_VALUE, work->values}), error));
    position_heads(pass, layer, ROLE_QUERY_NORM, work->queries, shape->head_count);
    position_heads(pass, layer, ROLE_KEY_NORM, work->keys, shape->kv_head_count);

    struct attention attention = {
        .output = work->heads.rows[FORM_F32],
        .queries = work->queries,
        .keys = work->keys,
        .values = work->values,
        .places = work->places,
        .blocks = work->blocks,
        .layer_offset = layer * kv_layer_bytes(shape, pass->kv_type),
        .row_count = pass->row_count,
        .head_count = shape->head_count,
        .kv_head_count = shape->kv_head_count,
        .head_size = shape->head_size,
        .score_scale = shape->score_scale,
        .kv_type = pass->kv_type,
    };
    pass->backend->ops->attend(pass->backend, &attention);
    return project(pass, layer, &work->heads, pass->row_count, TO({ROLE_ATTENTION_OUTPUT, work->update}), error);
}
