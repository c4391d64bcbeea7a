#include "engine/workspace.h"

#include <stdlib.h>

/* Hands out consecutive buffers; without a base it only counts. */
struct carver {
    uint8_t *base;
    uint64_t used_bytes;
};

static void *carve_bytes(struct carver *carver, uint64_t bytes)
{
    uint64_t offset = carver->used_bytes;
    carver->used_bytes += align_up(bytes, 256);
    return carver->base ? carver->base + offset : NULL;
}

#define CARVE(carver, pointer, count) \
    ((pointer) = carve_bytes(carver, (uint64_t)(count) * sizeof(__typeof__(*(pointer)))))

static struct input carve_input(struct carver *carver, uint64_t row_count, uint32_t width, unsigned forms)
{
    struct input input = {.row_count = (uint32_t)row_count, .width = width};
    for (enum input_form form = 0; form < FORM_COUNT; form++)
        if (form == FORM_F32 || forms & 1u << form)
            input.rows[form] = carve_bytes(carver, row_count * input_row_bytes(form, width));
    return input;
}

static void lay_out(const struct shape *shape, const struct workspace_limits *limits, struct carver *backend,
                    struct carver *host, struct workspace *work)
{
    uint64_t rows = limits->row_count, choices = shape->expert_count ? rows * shape->top_k : 0;
    uint32_t heads_width = shape->head_count * shape->head_size, kv_width = shape->kv_head_count * shape->head_size;

    CARVE(backend, work->residual, rows * shape->width);
    CARVE(backend, work->update, rows * shape->width);
    work->normed = carve_input(backend, rows, shape->width, limits->forms);
    work->foreseen = carve_input(backend, shape->expert_count ? rows : 0, shape->width, limits->forms);
    work->heads = carve_input(backend, rows, heads_width, limits->forms);
    CARVE(backend, work->queries, rows * heads_width);
    CARVE(backend, work->keys, rows * kv_width);
    CARVE(backend, work->values, rows * kv_width);
    CARVE(backend, work->turns, rows * shape->rope.dimensions);
    CARVE(backend, work->places, rows);
    CARVE(backend, work->blocks, limits->block_count);
    work->hidden = carve_input(backend, MAX(choices, rows), shape->ffn_width, limits->forms);
    CARVE(backend, work->router_logits, rows * shape->expert_count);
    CARVE(backend, work->parts, choices * shape->width);
    CARVE(backend, work->picks, choices);
    CARVE(backend, work->shares, choices);
    CARVE(backend, work->logits, (uint64_t)limits->logit_row_count * shape->vocabulary_size);
    work->logit_row_count = limits->logit_row_count;

    CARVE(host, work->host.embedding_extents, rows);
    CARVE(host, work->host.residual, rows * shape->width);
    CARVE(host, work->host.turns, rows * shape->rope.dimensions);
    CARVE(host, work->host.places, rows);
    CARVE(host, work->host.blocks, limits->block_count);
    CARVE(host, work->host.router_logits, rows * shape->expert_count);
    CARVE(host, work->host.choices, choices);
    CARVE(host, work->host.guesses, choices);
    CARVE(host, work->host.group_starts, shape->expert_count + 1);
    CARVE(host, work->host.picks, choices);
    CARVE(host, work->host.shares, choices);
}

struct workspace_size workspace_size(const struct shape *shape, const struct workspace_limits *limits)
{
    struct carver backend = {0}, host = {0};
    lay_out(shape, limits, &backend, &host, &(struct workspace){0});
    return (struct workspace_size){backend.used_bytes, host.used_bytes};
}

status workspace_create(const struct shape *shape, const struct workspace_limits *limits, struct backend *backend,
                        struct workspace *work, struct error *error)
{
    struct workspace_size size = workspace_size(shape, limits);
    *work = (struct workspace){
        .backend_memory = backend->ops->allocate(backend, size.backend_bytes),
        .host_memory = malloc(size.host_bytes),
    };
    if (!work->backend_memory || !work->host_memory)
        return FAIL(error, "There is no memory for a batch of %u rows. Close other programs, or lower --batch.",
                    limits->row_count);
    lay_out(shape, limits, &(struct carver){work->backend_memory, 0}, &(struct carver){work->host_memory, 0}, work);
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
    free(work->host_memory);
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
