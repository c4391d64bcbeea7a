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
            .heads = MAX(shape->head_count * shape->value_size, shape->latent.query_rank),
            .head_part = MAX(shape->latent.rank, shape->latent.plain_size),
        };
    if (mixer == MIXER_DELTA) {
        uint32_t channels = delta_channels(shape->delta), outputs = shape->delta.value_count * shape->delta.size;
        return (struct mixer_widths){.projected = channels, .queries = channels, .gates = outputs, .heads = outputs};
    }
    struct head_shape head = head_shape_of(shape, mixer);
    uint32_t queries = shape->head_count * head.head_size, gates = shape->gated_heads ? queries : 0;
    return (struct mixer_widths){2 * gates, queries, head.kv_head_count * head.head_size, gates, queries, 0};
}

static void lay_out_mixers(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                           struct carver *host, struct workspace *work)
{
    uint64_t rows = limits->row_count;
    const struct rope *ropes[ROPE_COUNT] = {&shape->rope, &shape->window.rope};
    struct mixer_widths global = widths_of(shape, shape->global_mixer);
    struct mixer_widths local = shape->local_mixer ? widths_of(shape, shape->local_mixer) : global;
    CARVE(backend, work->projected, rows * MAX(global.projected, local.projected));
    CARVE(backend, work->queries, rows * MAX(global.queries, local.queries));
    CARVE(backend, work->keys, rows * MAX(global.keys, local.keys));
    CARVE(backend, work->values, rows * MAX(global.keys, local.keys));
    CARVE(backend, work->gates, rows * MAX(global.gates, local.gates));
    CARVE(backend, work->decays, rows * shape->delta.value_count);
    CARVE(backend, work->strengths, rows * shape->delta.value_count);
    work->heads = carve_input(backend, rows, MAX(global.heads, local.heads), limits->forms);
    work->head_parts = carve_input(backend, rows * shape->head_count, global.head_part, limits->forms);
    CARVE(backend, work->head_picks, rows);
    CARVE(backend, work->places, rows);
    CARVE(backend, work->blocks, limits->block_count);
    for (size_t r = 0; r < ROPE_COUNT; r++) {
        CARVE(backend, work->turns[r], rows * ropes[r]->dimensions);
        CARVE(host, work->host.turns[r], rows * ropes[r]->dimensions);
    }
    CARVE(host, work->host.head_picks, rows);
    CARVE(host, work->host.stretches, rows);
    CARVE(host, work->host.places, rows);
    CARVE(host, work->host.blocks, limits->block_count);
}

static void lay_out_ffns(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                         struct carver *host, struct workspace *work)
{
    uint64_t rows = limits->row_count, choices = shape->expert_count ? rows * shape->top_k : 0;
    uint64_t shared_rows = shape->shared_width ? rows : 0;
    work->foreseen = carve_input(backend, shape->expert_count ? rows : 0, shape->width, limits->forms);
    work->expert_input = carve_input(backend, shape->separate_inputs ? rows : 0, shape->width, limits->forms);
    work->hidden = carve_either(backend, choices, shape->ffn_width, rows, dense_ffn_width(shape), limits->forms);
    work->shared_hidden = carve_input(backend, shared_rows, shape->shared_width, limits->forms);
    CARVE(backend, work->router_logits, rows * shape->expert_count + shared_rows);
    CARVE(backend, work->parts, (choices + shared_rows) * shape->width);
    CARVE(backend, work->picks, choices);
    CARVE(backend, work->shares, choices + shared_rows);

    CARVE(host, work->host.router_logits, rows * shape->expert_count + shared_rows);
    CARVE(host, work->host.ratings, rows * shape->expert_count);
    CARVE(host, work->host.choices, choices);
    CARVE(host, work->host.guesses, choices);
    CARVE(host, work->host.groups, shape->expert_count);
    CARVE(host, work->host.picks, choices);
    CARVE(host, work->host.shares, choices + shared_rows);
}

static struct ledger carve_ledger(struct carver *carver, const struct shape *shape, uint64_t rows)
{
    uint64_t layers = routed_layer_count(shape);
    struct ledger ledger;
    CARVE(carver, ledger.offsets, layers * shape->expert_count);
    CARVE(carver, ledger.choices, layers * rows * shape->top_k);
    CARVE(carver, ledger.shares, layers * rows * (shape->top_k + 1));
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
    CARVE(backend, work->residual, rows * shape->width);
    CARVE(backend, work->update, rows * shape->width);
    work->normed = carve_input(backend, rows, shape->width, limits->forms);
    lay_out_mixers(shape, limits, backend, host, work);
    lay_out_ffns(shape, limits, backend, host, work);
    lay_out_ledgers(shape, limits, backend, host, work);
    CARVE(backend, work->logits, (uint64_t)limits->logit_row_count * shape->vocabulary_size);
    work->logit_row_count = limits->logit_row_count;
    CARVE(host, work->host.embedding_extents, rows);
    CARVE(host, work->host.residual, rows * shape->width);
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
