/* Grouped-query attention, over all earlier tokens or a window of them. */
#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

/* Norms and turns the queries or the keys. */
static void position_heads(struct pass *pass, uint32_t layer, enum role norm, float *heads, uint32_t head_count)
{
    const struct shape *shape = pass->shape;
    enum mixer mixer = layer_mixer(shape, layer);
    uint32_t size = head_shape_of(shape, mixer).head_size,
             vector_count = shape->qk_norm == QK_NORM_PER_HEAD ? head_count : 1;
    if (shape->qk_norm != QK_NORM_NONE)
        norm_vectors(pass, layer, norm, heads, vector_count, head_count * size / vector_count, shape->norm_epsilon);
    turn_heads(pass, mixer == MIXER_WINDOW ? TURN_WINDOW : TURN_GLOBAL, heads, head_count, size);
}

/* Multiplies each row by its gain, by way of the workspace's `heads`. */
static void amplify(struct pass *pass, float *rows, uint32_t width)
{
    float *amplified = pass->work->heads.rows[FORM_F32];
    pass->backend->ops->mix(pass->backend,
                            &(struct mixture){amplified, rows, pass->work->gains, pass->row_count, 1, width});
    copy_rows(pass, rows, width, amplified, width, pass->row_count, width);
}

/* Writes the workspace's queries, keys and values, and any gates. */
static status prepare_heads(struct pass *pass, uint32_t layer, struct head_shape head, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    uint32_t size = head.head_size, query_count = pass->row_count * shape->head_count;
    TRY(project(pass, layer, &work->normed, pass->row_count,
                TO({ROLE_QUERY, shape->gated_heads ? work->projected : work->queries}, {ROLE_KEY, work->keys},
                   {ROLE_VALUE, work->values}, {ROLE_RELATION, work->relations}),
                error));
    if (shape->gated_heads) {
        copy_rows(pass, work->queries, size, work->projected, 2 * size, query_count, size);
        copy_rows(pass, work->gates, size, work->projected + size, 2 * size, query_count, size);
    }
    if (shape->convolves) {
        convolve(pass, layer, ROLE_KEY_TAPS, PART_KEY_TAIL, work->keys);
        convolve(pass, layer, ROLE_VALUE_TAPS, PART_VALUE_TAIL, work->values);
    }
    if (shape->normed_values)
        backend->ops->norm(backend, work->values,
                           weights_have(pass->weights, ROLE_VALUE, layer) ? work->values : work->keys, NULL,
                           pass->row_count * head.kv_head_count, size, shape->norm_epsilon);
    position_heads(pass, layer, ROLE_QUERY_NORM, work->queries, shape->head_count);
    position_heads(pass, layer, ROLE_KEY_NORM, work->keys, head.kv_head_count);
    if (shape->relation.gain_floor && !layer_is_local(shape, layer)) {
        amplify(pass, work->queries, shape->head_count * size);
        amplify(pass, work->relations, shape->head_count * RELATION_SIZE);
    }
    return OK;
}

static struct attention some_rows(struct attention attention, size_t first, uint32_t count)
{
    attention.output += first * attention.head_count * attention.head_size;
    attention.queries += first * attention.head_count * attention.head_size;
    attention.keys += first * attention.kv_head_count * attention.head_size;
    attention.values += first * attention.kv_head_count * attention.head_size;
    attention.places += first;
    if (attention.relation.vectors)
        attention.relation.vectors += first * attention.head_count * RELATION_SIZE;
    attention.row_count = count;
    return attention;
}

/* A new block takes the place of one that earlier rows still need, so rows go in turn, a block of them at a time. */
static void attend_in_windows(struct pass *pass, uint32_t layer, struct attention attention)
{
    struct backend *backend = pass->backend;
    attention.window = pass->shape->window.span;
    for (const struct stretch *stretch = pass->stretches; stretch < pass->stretches + pass->stretch_count; stretch++) {
        attention.ring = take_ring(pass, stretch, layer);
        for (uint32_t done = 0, count; done < stretch->row_count; done += count) {
            count =
                MIN(stretch->row_count - done, KV_BLOCK_POSITIONS - (stretch->position + done) % KV_BLOCK_POSITIONS);
            struct attention rows = some_rows(attention, stretch->first_row + done, count);
            backend->ops->attend(backend, &rows);
        }
    }
}

status attention_block(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    struct head_shape head = head_shape_of(shape, layer_mixer(shape, layer));
    struct input heads = input_as(work->heads, shape->head_count * head.head_size);
    TRY(prepare_heads(pass, layer, head, error));

    struct attention attention = {
        .output = heads.rows[FORM_F32],
        .queries = work->queries,
        .keys = work->keys,
        .values = work->values,
        .places = work->places,
        .blocks = work->blocks,
        .layer_offset = pass->parts[layer].of[PART_KV].offset,
        .row_count = pass->row_count,
        .head_count = shape->head_count,
        .kv_head_count = head.kv_head_count,
        .head_size = head.head_size,
        .score_scale = shape->score_scale,
        .kv_type = pass->kv_type,
        .sinks = weights_vector(pass->weights, ROLE_SINKS, layer),
        .relation = {head.reach ? work->relations : NULL, weights_vector(pass->weights, ROLE_RELATION_TABLE, layer),
                     head.reach},
    };
    if (layer_is_local(shape, layer))
        attend_in_windows(pass, layer, attention);
    else
        backend->ops->attend(backend, &attention);
    if (shape->gated_heads)
        backend->ops->activate(backend, ACTIVATION_SIGMOID, attention.output, work->gates,
                               (size_t)pass->row_count * heads.width);
    return project(pass, layer, &heads, pass->row_count, TO({ROLE_ATTENTION_OUTPUT, work->update}), error);
}
