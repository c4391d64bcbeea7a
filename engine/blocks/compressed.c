/* Attention over a window and a compressed past. A position has one vector, which is key and value to every head;
 * groups of positions are pooled into entries of the same kind, among which an indexer may choose. As values are turned
 * with their keys, each head's output is turned back. */
#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"
#include "engine/blocks/sparse.h"

static void turn_tails(struct pass *pass, enum turning turning, float *heads, uint32_t head_count, uint32_t size)
{
    turn_heads(pass, turning, heads + size - pass->shape->rope.dimensions, head_count, size);
}

static status project_inputs(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    struct input low = input_as(work->heads, shape->latent.query_rank);
    TRY(project(pass, layer, &work->normed, pass->row_count,
                TO({ROLE_QUERY_DOWN, low.rows[FORM_F32]}, {ROLE_LATENT, work->keys},
                   {ROLE_POOL_VALUE, work->pool.values}, {ROLE_POOL_GATE, work->pool.gates},
                   {ROLE_INDEX_KEY, work->index.pool.values}, {ROLE_INDEX_POOL_GATE, work->index.pool.gates},
                   {ROLE_INDEX_WEIGHTS, work->index.weights}),
                error));
    norm_vectors(pass, layer, ROLE_QUERY_DOWN_NORM, low.rows[FORM_F32], 1, low.width, shape->norm_epsilon);
    return project(pass, layer, &low, pass->row_count,
                   TO({ROLE_QUERY, work->queries}, {ROLE_INDEX_QUERY, work->index.queries}), error);
}

struct compressor {
    struct pool_inputs inputs;
    enum role biases, norm;
    enum layer_part_kind state;
    uint32_t size;
};

/* Rows that end a group get its entry. */
static void compress(struct pass *pass, uint32_t layer, struct compressor compressor, float *output)
{
    uint32_t ratio = entry_ratio(pass->shape, layer), size = compressor.size, width = pooled_width(ratio, size);
    for (const struct stretch *stretch = pass->stretches; stretch < pass->stretches + pass->stretch_count; stretch++) {
        struct state_change state = state_change_of(pass, stretch, layer, compressor.state);
        size_t first = stretch->first_row;
        struct pooling pooling = {
            .output = output + first * size,
            .values = compressor.inputs.values + first * width,
            .gates = compressor.inputs.gates + first * width,
            .biases = weights_vector(pass->weights, compressor.biases, layer),
            .from = state.from,
            .to = state.to,
            .position = stretch->position,
            .row_count = stretch->row_count,
            .ratio = ratio,
            .size = size,
            .width = width,
        };
        pass->backend->ops->pool(pass->backend, &pooling);
    }
    norm_vectors(pass, layer, compressor.norm, output, 1, size, pass->shape->norm_epsilon);
    turn_tails(pass, ratio == FINE_RATIO ? TURN_FINE_START : TURN_COARSE_START, output, 1, size);
}

/* Stores the new entries, and says which each row sees. */
static struct gathering prepare_past(struct pass *pass, uint32_t layer)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    struct gathering past = {.older = layer_entries(pass, layer, PART_KV, shape->head_size)};
    if (past.older.ratio == 0)
        return past;
    compress(pass, layer,
             (struct compressor){work->pool, ROLE_POOL_BIASES, ROLE_POOL_NORM, PART_POOL, shape->head_size},
             work->values);
    pass->backend->ops->store_entries(pass->backend,
                                      &(struct storing){past.older, work->values, work->places, pass->row_count});
    if (!set_has(&shape->indexed_layers, layer))
        return past;

    struct compressor of_keys = {work->index.pool, ROLE_INDEX_POOL_BIASES, ROLE_INDEX_KEY_NORM, PART_INDEX_POOL,
                                 shape->index.size};
    compress(pass, layer, of_keys, work->index.keys);
    turn_tails(pass, TURN_GLOBAL, work->index.queries, shape->index.head_count, shape->index.size);
    choose_entries(pass, layer);
    past.chosen = work->index.chosen;
    past.limit = shape->index.top_k;
    return past;
}

/* The ring holds a window and a block's worth of new rows. */
static void attend(struct pass *pass, uint32_t layer, struct gathering gathering, float *output)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    struct attention attention = {
        .output = output,
        .queries = work->queries,
        .head_count = shape->head_count,
        .kv_head_count = 1,
        .head_size = shape->head_size,
        .score_scale = shape->score_scale,
        .kv_type = pass->kv_type,
        .sinks = weights_vector(pass->weights, ROLE_SINKS, layer),
        .latent_size = shape->head_size,
    };
    gathering.window = shape->window.span;
    gathering.recent =
        (struct entries){.ring_blocks = kv_ring_blocks(gathering.window), 1, shape->head_size, pass->kv_type};
    for (const struct stretch *stretch = pass->stretches; stretch < pass->stretches + pass->stretch_count; stretch++) {
        gathering.recent.ring = take_ring(pass, stretch, layer);
        for (uint32_t row = stretch->first_row, end = row + stretch->row_count, count; row < end; row += count) {
            count = MIN(end - row, KV_BLOCK_POSITIONS);
            struct storing storing = {gathering.recent, work->keys + (size_t)row * shape->head_size, work->places + row,
                                      count};
            pass->backend->ops->store_entries(pass->backend, &storing);
            attend_to_entries(pass, gathering, attention, row, count);
        }
    }
}

status compressed_block(struct pass *pass, uint32_t layer, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    uint32_t size = shape->head_size, group_count = shape->heads_down.group_count;
    bool has_past = entry_ratio(shape, layer) > 0;
    TRY(project_inputs(pass, layer, error));
    norm_vectors(pass, layer, NO_ROLE, work->queries, shape->head_count, size, shape->norm_epsilon);
    norm_vectors(pass, layer, ROLE_LATENT_NORM, work->keys, 1, size, shape->norm_epsilon);
    turn_tails(pass, has_past ? TURN_GLOBAL : TURN_WINDOW, work->queries, shape->head_count, size);
    turn_tails(pass, has_past ? TURN_GLOBAL : TURN_WINDOW, work->keys, 1, size);
    attend(pass, layer, prepare_past(pass, layer), work->projected);
    turn_tails(pass, has_past ? TURN_GLOBAL_BACK : TURN_WINDOW_BACK, work->projected, shape->head_count, size);

    struct input groups = in_groups(pass, work->projected, work->heads, shape->head_count * size, group_count);
    struct input low = input_as(work->head_parts, group_count * shape->heads_down.rank);
    TRY(project(pass, layer, &groups, pass->row_count, TO({ROLE_HEADS_DOWN, low.rows[FORM_F32]}), error));
    return project(pass, layer, &low, pass->row_count, TO({ROLE_ATTENTION_OUTPUT, work->update}), error);
}
