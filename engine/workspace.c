#include "engine/workspace.h"

#include <string.h>

#include "engine/carver.h"

/* What a mixer needs of each buffer, for one row. */
struct mixer_widths {
    uint32_t projected, queries, keys, gates, heads, head_part;
};

static struct mixer_widths widths_of(const struct shape *shape, enum mixer mixer)
{
    if (mixer == MIXER_LATENT)
        return (struct mixer_widths){
            .projected = shape->head_count * shape->head_size,
            .queries = shape->head_count * latent_key_size(shape),
            .keys = latent_key_size(shape),
            .gates = shape->gated_heads ? shape->head_count * shape->value_size : 0,
            .heads = MAX(shape->head_count * shape->value_size, shape->latent.query_rank),
            .head_part = MAX(shape->latent.rank, shape->latent.plain_size),
        };
    if (mixer == MIXER_COMPRESSED) {
        uint32_t queries = shape->head_count * shape->head_size,
                 low = shape->heads_down.group_count * shape->heads_down.rank;
        return (struct mixer_widths){.projected = queries,
                                     .queries = queries,
                                     .keys = shape->head_size,
                                     .heads = MAX(queries, shape->latent.query_rank),
                                     .head_part = (uint32_t)divide_up(low, shape->head_count)};
    }
    if (mixer == MIXER_DELTA) {
        uint32_t channels = delta_channels(shape->delta), outputs = shape->delta.value_count * shape->delta.size;
        return (struct mixer_widths){
            .projected = channels, .queries = delta_scratch_floats(shape->delta), .gates = outputs, .heads = outputs};
    }
    struct head_shape head = head_shape_of(shape, mixer);
    uint32_t queries = shape->head_count * head.head_size, gates = shape->gated_heads ? queries : 0;
    return (struct mixer_widths){2 * gates, queries, head.kv_head_count * head.head_size, gates, queries, 0};
}

static void lay_out_mixers(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                           struct carver *host, struct workspace *work)
{
    uint64_t rows = limits->row_count;
    struct mixer_widths global = widths_of(shape, shape->global_mixer);
    struct mixer_widths local = shape->local_mixer ? widths_of(shape, shape->local_mixer) : global;
    CARVE(backend, work->projected, rows * MAX(global.projected, local.projected));
    CARVE(backend, work->queries, rows * MAX(global.queries, local.queries));
    CARVE(backend, work->keys, rows * MAX(global.keys, local.keys));
    CARVE(backend, work->values, rows * MAX(global.keys, local.keys));
    CARVE(backend, work->gates, rows * MAX(global.gates, local.gates));
    CARVE(backend, work->decays, rows * delta_decay_count(shape->delta));
    CARVE(backend, work->strengths, rows * shape->delta.value_count);
    CARVE(backend, work->taps, shape->delta.decay_floor != 0 ? DELTA_TAPS * delta_channels(shape->delta) : 0);
    CARVE(backend, work->relations, shape->relation.reach ? rows * shape->head_count * RELATION_SIZE : 0);
    CARVE(backend, work->gains, shape->relation.gain_floor ? rows : 0);
    CARVE(host, work->host.gains, shape->relation.gain_floor ? rows : 0);
    uint32_t heads = MAX(global.heads, local.heads), group_count = MAX(shape->heads_down.group_count, 1);
    work->heads = carve_either(backend, rows, heads, rows * group_count, heads / group_count, limits->forms);
    work->head_parts = carve_input(backend, rows * shape->head_count, global.head_part, limits->forms);
    CARVE(backend, work->head_picks, rows);
    CARVE(backend, work->places, rows);
    CARVE(backend, work->blocks, limits->block_count);
    for (enum turning turning = 0; turning < TURNING_COUNT; turning++) {
        CARVE(backend, work->turns[turning], rows * 2 * turning_pair_count(shape, turning));
        CARVE(host, work->host.turns[turning], rows * 2 * turning_pair_count(shape, turning));
    }
    CARVE(host, work->host.head_picks, rows);
    CARVE(host, work->host.stretches, rows);
    CARVE(host, work->host.places, rows);
    CARVE(host, work->host.blocks, limits->block_count);
}

static struct pool_inputs carve_pool(struct carver *carver, uint64_t rows, uint32_t size)
{
    struct pool_inputs pool;
    CARVE(carver, pool.values, rows * pooled_width(FINE_RATIO, size));
    CARVE(carver, pool.gates, rows * pooled_width(FINE_RATIO, size));
    return pool;
}

/* The room takes at least one row at the end of the context, whatever the KV type. */
static void lay_out_entries(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                            struct workspace *work)
{
    bool compresses = shape->global_mixer == MIXER_COMPRESSED;
    if (!compresses && !has_indexers(shape))
        return;
    uint64_t rows = limits->row_count,
             context = MIN((uint64_t)limits->block_count * KV_BLOCK_POSITIONS, shape->context_length);
    CARVE(backend, work->index.queries, rows * shape->index.head_count * shape->index.size);
    CARVE(backend, work->index.keys, rows * shape->index.size);
    CARVE(backend, work->index.weights, rows * shape->index.head_count);
    CARVE(backend, work->index.chosen, rows * shape->index.top_k);
    work->pool = carve_pool(backend, compresses ? rows : 0, shape->head_size);
    work->index.pool = carve_pool(backend, compresses ? rows : 0, shape->index.size);

    uint64_t chosen_blocks = divide_up(shape->window.span + shape->index.top_k, KV_BLOCK_POSITIONS);
    uint64_t coarse_blocks =
        compresses ? divide_up(shape->window.span + context / COARSE_RATIO, KV_BLOCK_POSITIONS) : 0;
    work->gathered.block_limit = (uint32_t)MAX(MIN(rows, GATHERED_ROWS) * chosen_blocks, coarse_blocks);
    work->gathered.room_bytes = MAX(work->gathered.block_limit *
                                        kv_latent_bytes(KV_F16, compresses ? shape->head_size : latent_key_size(shape)),
                                    align_up(context, KV_BLOCK_POSITIONS) * sizeof(float));
    CARVE(backend, work->gathered.room, work->gathered.room_bytes);
    CARVE(backend, work->gathered.blocks, work->gathered.block_limit);
    CARVE(backend, work->gathered.places, work->gathered.block_limit);
}

static void lay_out_streams(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                            struct workspace *work)
{
    uint64_t count = shape->streams.count, rows = count ? limits->row_count : 0;
    bool mingles = shape->streams.period == 0;
    CARVE(backend, work->streams.values, rows * (count + mingles) * shape->width);
    work->streams.normed = carve_input(backend, rows, (uint32_t)count * shape->width, mingles ? limits->forms : 0);
    CARVE(backend, work->streams.logits, rows * count * (mingles ? count + 2 : 1));
    CARVE(backend, work->streams.inward, rows * count);
    CARVE(backend, work->streams.outward, mingles ? rows * count * (count + 1) : 0);
}

static void lay_out_mtp(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                        struct workspace *work)
{
    uint64_t rows = (uint64_t)limits->row_count * MAX(shape->streams.count, 1);
    work->mtp.next = carve_input(backend, rows, shape->width, limits->forms);
    work->mtp.hidden = carve_input(backend, rows, shape->width, limits->forms);
    work->mtp.both = carve_input(backend, rows, 2 * shape->width, limits->forms);
}

/* What computing on experts takes. The other FFNs have their rows in the same buffers. */
static void lay_out_experts(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                            struct carver *host, struct workspace *work)
{
    uint64_t rows = limits->row_count, choices = shape->expert_count ? rows * shape->top_k : 0;
    uint64_t shared_parts = rows * shared_part_count(shape);
    bool has_own_input = shape->separate_inputs || shape->narrows_experts || limits->has_only_experts;
    work->expert_input = carve_input(backend, has_own_input ? rows : 0, shape->expert_width, limits->forms);
    work->hidden = carve_either(backend, choices, shape->ffn_width, rows, dense_ffn_width(shape), limits->forms);
    CARVE(backend, work->parts, (choices + shared_parts) * shape->expert_width);
    CARVE(backend, work->picks, choices);
    CARVE(backend, work->shares, choices + shared_parts);
    CARVE(host, work->host.choices, choices);
    CARVE(host, work->host.groups, shape->expert_count);
    CARVE(host, work->host.picks, choices);
    CARVE(host, work->host.shares, choices + shared_parts);
}

static void lay_out_ffns(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                         struct carver *host, struct workspace *work)
{
    uint64_t rows = limits->row_count, choices = shape->expert_count ? rows * shape->top_k : 0;
    uint64_t shared_rows = shape->shared_width ? rows : 0;
    work->foreseen = carve_input(backend, shape->expert_count ? rows : 0, shape->width, limits->forms);
    work->shared_hidden = carve_input(backend, shared_rows, shape->shared_width, limits->forms);
    work->rivals_hidden = carve_input(backend, rows * shape->rival_count, shape->ffn_width, limits->forms);
    CARVE(backend, work->router_logits, rows * router_width(shape) + shared_rows);
    CARVE(host, work->host.router_logits, rows * router_width(shape) + shared_rows);
    CARVE(host, work->host.ratings, rows * shape->expert_count);
    CARVE(host, work->host.guesses, choices);
    CARVE(host, work->host.told, choices * shape->hashed_layer_count);
}

static struct ledger carve_ledger(struct carver *carver, const struct shape *shape, uint64_t rows)
{
    uint64_t layers = routed_layer_count(shape);
    struct ledger ledger;
    CARVE(carver, ledger.offsets, layers * shape->expert_count);
    CARVE(carver, ledger.choices, layers * rows * shape->top_k);
    CARVE(carver, ledger.shares, layers * rows * (shape->top_k + shared_part_count(shape)));
    return ledger;
}

/* Rows that are routed on a card each read their own experts, so they must be too few to have many in common. */
static void lay_out_ledgers(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                            struct carver *host, struct workspace *work)
{
    if (shape->expert_count == 0)
        return;
    uint32_t few_rows = MAX(1, MIN(shape->expert_count / 2, LEDGER_CHOICE_LIMIT) / shape->top_k);
    work->ledger_row_count = MIN(limits->row_count, few_rows);
    work->ledger = carve_ledger(backend, shape, work->ledger_row_count);
    CARVE(backend, work->ratings, (uint64_t)work->ledger_row_count * shape->expert_count);
    work->host.ledger = carve_ledger(host, shape, work->ledger_row_count);
    CARVE(host, work->host.entries, routed_layer_count(shape));
    if (work->host.entries)
        memset(work->host.entries, 0, routed_layer_count(shape) * sizeof *work->host.entries);
}

static void lay_out(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                    struct carver *host, struct workspace *work)
{
    uint64_t rows = limits->row_count;
    work->row_limit = limits->row_count;
    lay_out_experts(shape, limits, backend, host, work);
    if (limits->has_only_experts)
        return;
    CARVE(backend, work->residual, rows * shape->width);
    CARVE(backend, work->update, rows * MAX(shape->width, shape->expert_width));
    work->normed = carve_input(backend, rows, shape->width, limits->forms);
    lay_out_mixers(shape, limits, backend, host, work);
    lay_out_entries(shape, limits, backend, work);
    lay_out_streams(shape, limits, backend, work);
    if (shape->is_mtp)
        lay_out_mtp(shape, limits, backend, work);
    lay_out_ffns(shape, limits, backend, host, work);
    lay_out_ledgers(shape, limits, backend, host, work);
    CARVE(backend, work->logits, (uint64_t)limits->logit_row_count * shape->vocabulary_size);
    work->logit_row_count = limits->logit_row_count;
    CARVE(host, work->host.token_extents, rows * (1 + shape->hashed_layer_count));
    CARVE(host, work->host.residual, rows * MAX(shape->width, shape->expert_width));
}

struct workspace_size workspace_size(const struct shape *shape, const struct workspace_limits *limits)
{
    struct carver backend = {0}, host = {0};
    lay_out(shape, limits, &backend, &host, &(struct workspace){0});
    return (struct workspace_size){backend.used_bytes, host.used_bytes};
}

status workspace_create(const struct shape *shape, const struct workspace_limits *limits, struct backend *backend,
                        struct backend *card, struct workspace *work, struct error *error)
{
    struct workspace_size size = workspace_size(shape, limits);
    bool is_all_pinned = card && card != backend;
    *work = (struct workspace){.backend_memory =
                                   is_all_pinned ? NULL : backend->ops->allocate(backend, size.backend_bytes)};
    if (!pinned_take(&work->host_memory, card, size.host_bytes + (is_all_pinned ? size.backend_bytes : 0)) ||
        !(work->backend_memory || is_all_pinned))
        return FAIL(error, "There is no memory for a batch of %u rows. Close other programs, or lower --batch.",
                    limits->row_count);
    struct carver host = {work->host_memory.memory, 0};
    lay_out(shape, limits, is_all_pinned ? &host : &(struct carver){work->backend_memory, 0}, &host, work);
    return OK;
}

void workspace_place(const struct shape *shape, const struct workspace_limits *limits, uint8_t *memory,
                     struct workspace *work)
{
    struct carver both = {memory, 0};
    *work = (struct workspace){0};
    lay_out(shape, limits, &both, &both, work);
}

void workspace_free(struct workspace *work, struct backend *backend)
{
    if (work->backend_memory)
        backend->ops->release(backend, work->backend_memory);
    pinned_free(&work->host_memory);
    *work = (struct workspace){0};
}

struct input input_rows(const struct input *input, uint32_t first_row, uint32_t row_count, unsigned forms)
{
    struct input rows = {.row_count = row_count, .width = input->width};
    for (enum input_form form = 0; form < FORM_COUNT; form++)
        if (form == FORM_F32 || forms & 1u << form)
            rows.rows[form] = (uint8_t *)input->rows[form] + first_row * input_row_bytes(form, input->width);
    return rows;
}
