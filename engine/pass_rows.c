#include "engine/pass_rows.h"

#include <assert.h>
#include <string.h>

#include "io/clock.h"
#include "io/little_endian.h"
#include "kernels/unpack.h"

/* From each state to the next, starting at the pass's next row. */
static void describe_stretches(struct pass *pass, const struct trail *trail)
{
    struct stop from = trail->now;
    for (const struct stop *to = trail->stops; to < trail->stops + trail->stop_count && to->state; from = *to++)
        pass->work->host.stretches[pass->stretch_count++] = (struct stretch){
            .first_row = pass->row_count + from.length - trail->now.length,
            .row_count = to->length - from.length,
            .position = from.length,
            .from = from.state ? from.state->loan.data : NULL,
            .to = to->state->loan.data,
        };
}

static void describe_row(struct pass *pass, uint32_t row, struct row_place place)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    work->host.places[row] = place;
    work->host.head_picks[row] = row * shape->head_count;
    for (size_t t = 0; t < TURNING_COUNT; t++)
        rope_turns(&pass->frequencies[t], place.position,
                   work->host.turns[t] + (size_t)row * 2 * pass->frequencies[t].pair_count);
    if (shape->relation.gain_floor) {
        double excess = fmax((place.position + 1.0) / shape->relation.gain_floor, 1);
        work->host.gains[row] = (struct share){row, (float)(1 + shape->relation.gain * log(excess))};
    }
}

/* Returns the length of the block table. */
static uint32_t describe_rows(struct pass *pass)
{
    uint32_t block_count = 0;
    for (const struct segment *segment = pass->segments; segment < pass->segments + pass->segment_count; segment++) {
        const struct trail *trail = &segment->table->trail;
        assert(trail->stop_count > 0 &&
               trail->stops[trail->stop_count - 1].length == trail->now.length + segment->token_count);
        describe_stretches(pass, trail);
        for (uint32_t t = 0; t < segment->token_count; t++)
            describe_row(pass, pass->row_count++, (struct row_place){trail->now.length + t, block_count});
        for (uint32_t b = 0; b < kv_blocks_for(segment->table->length); b++)
            pass->work->host.blocks[block_count++] = segment->table->blocks[b]->loan.data;
    }
    return block_count;
}

/* ---- What has a row for each token: the embedding is table 0, and each hashed layer's follows. ---- */

struct lookup {
    const struct pass *pass;
    const struct stored_matrix *faulty; /* a table that names an expert who is not there */
};

static const struct pass *owner_of_tables(const struct pass *pass)
{
    return pass->body ? pass->body : pass;
}

static const struct stored_matrix *table_numbered(const struct pass *pass, uint32_t number)
{
    return blueprint_matrix(owner_of_tables(pass)->weights->blueprint, number ? ROLE_CHOICE_TABLE : ROLE_EMBEDDING,
                            number ? number - 1 : 0, 0);
}

static void take_row(void *context, uint32_t index, const void *bytes)
{
    struct lookup *lookup = context;
    const struct pass *pass = lookup->pass;
    const struct shape *shape = pass->shape;
    size_t row = index % pass->row_count;
    uint32_t number = index / pass->row_count;
    const struct stored_matrix *table = table_numbered(pass, number);
    if (number == 0) {
        static const float one = 1; /* in place of any scales that lie apart, which are read next */
        struct matrix codes = {bytes, table->type, .scales = {&one, .type = SCALE_F32, .column_shift = SHIFT_WHOLE}};
        float *values = pass->work->host.residual + row * shape->width;
        matrix_widen(&codes, 0, 0, shape->width, values);
        for (uint32_t i = 0; i < shape->width; i++)
            values[i] *= shape->embedding_scale;
        return;
    }
    size_t item_bytes = type_bytes(table->type, table->width) / shape->top_k;
    for (size_t rank = 0; rank < shape->top_k; rank++) {
        uint64_t expert = little_load((const uint8_t *)bytes + rank * item_bytes, item_bytes);
        told_choices(pass, number - 1)[row * shape->top_k + rank] = (uint32_t)expert;
        if (expert >= shape->expert_count)
            lookup->faulty = table;
    }
}

static void take_scales(void *context, uint32_t row, const void *bytes)
{
    const struct pass *pass = ((const struct lookup *)context)->pass;
    const struct stored_scales *stored = &table_numbered(pass, 0)->scales;
    struct scales scales = {.type = stored->type, .column_shift = stored->column_shift};
    float *values = pass->work->host.residual + (size_t)row * pass->shape->width;
    for (uint32_t i = 0; i < pass->shape->width; i++)
        values[i] *= scale_value(&scales, (const uint8_t *)bytes + scale_offset(&scales, i));
}

/* Reads each token's extent in the first tables. */
static status visit_tokens(struct lookup *lookup, uint32_t table_count,
                           struct extent (*extent_of)(const struct stored_matrix *, uint32_t, uint32_t),
                           void (*take)(void *, uint32_t, const void *), struct error *error)
{
    const struct pass *pass = lookup->pass;
    struct extent *extents = pass->work->host.token_extents;
    uint32_t count = 0;
    for (uint32_t number = 0; number < table_count; number++)
        for (const struct segment *segment = pass->segments; segment < pass->segments + pass->segment_count; segment++)
            for (uint32_t t = 0; t < segment->token_count; t++)
                extents[count++] = extent_of(table_numbered(pass, number), (uint32_t)segment->tokens[t], 1);
    return pager_visit(owner_of_tables(pass)->pager, extents, count, take, lookup, error);
}

static status look_up_tokens(struct pass *pass, struct error *error)
{
    struct lookup lookup = {pass, NULL};
    uint64_t start_ns = clock_ns();
    TRY(visit_tokens(&lookup, 1 + pass->shape->hashed_layer_count, rows_extent, take_row, error));
    if (type_has_scales_apart(table_numbered(pass, 0)->type))
        TRY(visit_tokens(&lookup, 1, scales_extent, take_scales, error));
    pass->wait_ns += clock_ns() - start_ns;
    if (lookup.faulty)
        return FAIL(error,
                    "A table names an expert beyond the model's %u, so %s is damaged. Delete it and fetch it again.",
                    pass->shape->expert_count, storage_original(pass->storage, lookup.faulty->file)->path);
    return OK;
}

status rows_enter(struct pass *pass, struct error *error)
{
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    size_t block_count = describe_rows(pass), rows = pass->row_count;
    TRY(look_up_tokens(pass, error));
    backend->ops->upload(backend, work->residual, work->host.residual, rows * pass->shape->width * sizeof(float));
    for (size_t t = 0; t < TURNING_COUNT; t++)
        backend->ops->upload(backend, work->turns[t], work->host.turns[t],
                             rows * 2 * pass->frequencies[t].pair_count * sizeof(float));
    if (pass->shape->relation.gain_floor)
        backend->ops->upload(backend, work->gains, work->host.gains, rows * sizeof *work->gains);
    backend->ops->upload(backend, work->head_picks, work->host.head_picks, rows * sizeof(uint32_t));
    backend->ops->upload(backend, work->places, work->host.places, rows * sizeof(struct row_place));
    backend->ops->upload(backend, work->blocks, work->host.blocks, block_count * sizeof(uint8_t *));
    return OK;
}

/* All of a row that the rest of the pass needs. */
static void move_row(struct pass *pass, size_t to, size_t from)
{
    const struct shape *shape = pass->shape;
    struct backend *backend = pass->backend;
    size_t width = shape->width, all_width = width * shape->streams.count, top_k = shape->top_k;
    float *residual = pass->work->residual, *streams = pass->work->streams.values;
    backend->ops->copy(backend, residual + to * width, residual + from * width, width * sizeof(float));
    backend->ops->copy(backend, streams + to * all_width, streams + from * all_width, all_width * sizeof(float));
    if (pass->next_layer < shape->hashed_layer_count) {
        uint32_t *told = told_choices(pass, pass->next_layer);
        memcpy(told + to * top_k, told + from * top_k, top_k * sizeof *told);
    }
}

void rows_keep_wanted(struct pass *pass)
{
    uint32_t end = 0, kept = 0;
    for (const struct segment *segment = pass->segments; segment < pass->segments + pass->segment_count; segment++) {
        end += segment->token_count;
        for (uint32_t row = end - wanted_rows(segment); row < end; row++, kept++)
            if (row != kept)
                move_row(pass, kept, row);
    }
    pass->row_count = kept;
}

uint32_t pass_depth(const struct pass *pass, uint32_t first_row, uint32_t row_count)
{
    uint32_t depth = 0;
    for (uint32_t row = first_row; row < first_row + row_count; row++)
        depth = MAX(depth, pass->work->host.places[row].position);
    return depth;
}
