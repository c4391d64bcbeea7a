/* Multi-head latent attention. A position keeps one latent vector, from which every head's key and value could be
 * expanded, and one rotary key. Nothing is expanded: each query is taken into the latent space instead, and each head's
 * sum of latent vectors out of it. */
#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"
#include "engine/blocks/sparse.h"

/* Turns what follows the latent part of each head. */
static void turn_tails(struct pass *pass, float *heads, uint32_t head_count)
{
    turn_heads(pass, TURN_GLOBAL, heads + pass->shape->latent.rank, head_count, latent_key_size(pass->shape));
}

/* Writes the queries to the workspace's `projected`, the raw latent vectors to its `keys`, and what a gate or an
 * indexer needs to their own buffers. */
static status project_inputs(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    uint32_t rows = pass->row_count, query_rank = pass->shape->latent.query_rank;
    if (query_rank == 0)
        return project(pass, layer, &work->normed, rows,
                       TO({ROLE_LATENT, work->keys}, {ROLE_HEAD_GATE, work->gates}, {ROLE_QUERY, work->projected}),
                       error);
    struct input low = input_as(work->heads, query_rank);
    TRY(project(pass, layer, &work->normed, rows,
                TO({ROLE_QUERY_DOWN, low.rows[FORM_F32]}, {ROLE_LATENT, work->keys}, {ROLE_HEAD_GATE, work->gates},
                   {ROLE_INDEX_KEY, work->index.keys}, {ROLE_INDEX_WEIGHTS, work->index.weights}),
                error));
    norm_vectors(pass, layer, ROLE_QUERY_DOWN_NORM, low.rows[FORM_F32], 1, query_rank,
                 pass->shape->latent.norm_epsilon);
    return project(pass, layer, &low, rows, TO({ROLE_QUERY, work->projected}, {ROLE_INDEX_QUERY, work->index.queries}),
                   error);
}

static void run_indexer(struct pass *pass, uint32_t layer)
{
    struct workspace *work = pass->work;
    uint32_t size = pass->shape->index.size;
    struct standardizing norm = {work->index.keys,
                                 weights_vector(pass->weights, ROLE_INDEX_KEY_NORM, layer),
                                 weights_vector(pass->weights, ROLE_INDEX_KEY_BIAS, layer),
                                 pass->row_count,
                                 size,
                                 1e-6f};
    pass->backend->ops->standardize(pass->backend, &norm);
    turn_heads(pass, TURN_GLOBAL, work->index.keys, 1, size);
    turn_heads(pass, TURN_GLOBAL, work->index.queries, pass->shape->index.head_count, size);
    choose_entries(pass, layer);
}

/* Rows that have nothing to choose from would gather their blocks as they are. */
static void attend(struct pass *pass, uint32_t layer, const struct attention *attention)
{
    const struct shape *shape = pass->shape;
    if (!has_indexers(shape) || pass_depth(pass, 0, pass->row_count) < shape->index.top_k) {
        pass->backend->ops->attend(pass->backend, attention);
        return;
    }
    struct gathering gathering = {layer_entries(pass, layer, PART_KV, attention->head_size),
                                  .chosen = pass->work->index.chosen, shape->index.top_k};
    pass->backend->ops->store_entries(
        pass->backend, &(struct storing){gathering.older, attention->keys, attention->places, pass->row_count});
    attend_to_entries(pass, gathering, *attention, 0, pass->row_count);
}

static void finish_keys(struct pass *pass, uint32_t layer)
{
    struct workspace *work = pass->work;
    uint32_t rank = pass->shape->latent.rank, key_size = latent_key_size(pass->shape);
    copy_rows(pass, work->values, rank, work->keys, key_size, pass->row_count, rank);
    norm_vectors(pass, layer, ROLE_LATENT_NORM, work->values, 1, rank, pass->shape->latent.norm_epsilon);
    copy_rows(pass, work->keys, key_size, work->values, rank, pass->row_count, rank);
    turn_tails(pass, work->keys, 1);
}

static status absorb_queries(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    uint32_t count = pass->row_count * shape->head_count, key_size = latent_key_size(shape);
    struct input plain = input_as(work->head_parts, shape->latent.plain_size);
    copy_rows(pass, plain.rows[FORM_F32], plain.width, work->projected, shape->head_size, count, plain.width);
    copy_rows(pass, work->queries + shape->latent.rank, key_size, work->projected + plain.width, shape->head_size,
              count, shape->rope.dimensions);
    turn_tails(pass, work->queries, shape->head_count);

    struct head_projection split = {ROLE_KEY_UP, 0, shape->latent.rank, false, work->queries, key_size};
    struct head_projection unsplit = {ROLE_KEY_VALUE_UP, 0, plain.width, true, work->queries, key_size};
    return project_heads(pass, layer, &plain, shape->latent.unsplit ? &unsplit : &split, error);
}

status latent_block(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    TRY(project_inputs(pass, layer, error));
    finish_keys(pass, layer);
    if (set_has(&shape->indexed_layers, layer))
        run_indexer(pass, layer);
    TRY(absorb_queries(pass, layer, error));

    struct input sums = input_as(work->head_parts, shape->latent.rank);
    struct attention attention = {
        .output = sums.rows[FORM_F32],
        .queries = work->queries,
        .keys = work->keys,
        .places = work->places,
        .blocks = work->blocks,
        .layer_offset = pass->parts[layer].of[PART_KV].offset,
        .row_count = pass->row_count,
        .head_count = shape->head_count,
        .kv_head_count = 1,
        .head_size = latent_key_size(shape),
        .score_scale = shape->score_scale,
        .kv_type = pass->kv_type,
        .latent_size = shape->latent.rank,
    };
    attend(pass, layer, &attention);

    struct input heads = input_as(work->heads, shape->head_count * shape->value_size);
    struct head_projection values = {
        .role = shape->latent.unsplit ? ROLE_KEY_VALUE_UP : ROLE_VALUE_UP,
        .first_row = shape->latent.unsplit ? shape->latent.plain_size : 0,
        .row_count = shape->value_size,
        .output = heads.rows[FORM_F32],
        .output_size = shape->value_size,
    };
    TRY(project_heads(pass, layer, &sums, &values, error));
    if (shape->gated_heads)
        pass->backend->ops->activate(pass->backend, ACTIVATION_SIGMOID, values.output, work->gates,
                                     (size_t)pass->row_count * heads.width);
    return project(pass, layer, &heads, pass->row_count, TO({ROLE_ATTENTION_OUTPUT, work->update}), error);
}
