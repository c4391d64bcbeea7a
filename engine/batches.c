#include "engine/batches.h"

#include "io/clock.h"
#include "io/host.h"

#define TENDING_PERIOD_NS 1000000000

static uint64_t workspace_bytes(const sluice_model *model, uint32_t row_count, struct workspace_limits *limits)
{
    *limits = model->budget.work_limits;
    limits->row_count = row_count;
    struct workspace_size size = workspace_size(&model->blueprint.shape, limits);
    return align_up(size.backend_bytes + size.host_bytes, BLOCK_BYTES);
}

/* A quarter of the cache stays, to read ahead into, and room for the states that the pass may take. */
static uint32_t borrowable_rows(sluice_model *model, uint32_t length, uint32_t token_count)
{
    uint64_t all_bytes = pager_lendable_bytes(model->pager);
    uint64_t room_bytes = left_after(all_bytes, MAX(all_bytes / 4, local_store_pass_bytes(&model->kv.locals)));
    uint32_t fitting = 0, too_many = token_count + 1;
    while (too_many - fitting > 1) {
        struct workspace_limits limits;
        uint32_t rows = fitting + (too_many - fitting) / 2;
        uint64_t kv_bytes = (kv_blocks_for(length + rows) - kv_blocks_for(length) + 1) * model->kv.block_bytes;
        *(workspace_bytes(model, rows, &limits) + kv_bytes <= room_bytes ? &fitting : &too_many) = rows;
    }
    return fitting;
}

void batch_mind_memory(sluice_model *model)
{
    uint64_t now_ns = clock_ns();
    if (now_ns - model->tended_ns < TENDING_PERIOD_NS)
        return;
    model->tended_ns = now_ns;
    struct pressure_reading reading = {.seconds = (double)now_ns * 1e-9,
                                       .available_bytes = host_available_bytes(""),
                                       .stall_percent = host_stall_percent("")};
    pager_be_neighbourly(model->pager, reading, model->budget.margin_bytes);
}

uint32_t batch_size(sluice_model *model, uint32_t length, size_t token_count)
{
    uint32_t planned = model->budget.work_limits.row_count;
    if (token_count <= planned)
        return (uint32_t)token_count;
    bool streams = model->budget.ram.cache_count > 0 && model->budget.ram.cache_share < 1;
    uint32_t most = model->sizes_its_batches && streams ? borrowable_rows(model, length, (uint32_t)token_count) : 0;
    uint64_t pass_count = divide_up(token_count, MAX(most, planned));
    return pass_count < divide_up(token_count, planned) ? (uint32_t)divide_up(token_count, pass_count) : planned;
}

struct workspace *batch_borrow(sluice_model *model, uint32_t row_count, struct workspace *borrowed)
{
    if (row_count <= model->budget.work_limits.row_count)
        return &model->work;
    struct workspace_limits limits;
    uint8_t *memory = pager_lend_front(model->pager, workspace_bytes(model, row_count, &limits));
    if (!memory)
        return NULL;
    workspace_place(&model->blueprint.shape, &limits, memory, borrowed);
    return borrowed;
}

void batch_repay(sluice_model *model, const struct workspace *work)
{
    if (work && work != &model->work)
        pager_repay_front(model->pager);
}

static status run_pass(struct pass *pass, const struct segment *segments, uint32_t segment_count,
                       struct headway headway, struct error *error)
{
    const sluice_watcher *watcher = headway.watcher;
    TRY(pass_begin(pass, segments, segment_count, error));
    for (uint64_t row_count = pass->row_count; pass_has_layers_left(pass);) {
        uint64_t done = headway.done + row_count * pass->next_layer / pass->shape->layer_count;
        if (watcher && watcher->progress && !watcher->progress(watcher->context, done, headway.total)) {
            error_set(error, "Cancelled.");
            return CANCELLED;
        }
        TRY(pass_run_layer(pass, error));
    }
    return pass_finish(pass, error);
}

status batch_run(sluice_model *model, const struct segment *segments, uint32_t segment_count, struct headway headway,
                 struct error *error)
{
    uint32_t row_count = 0;
    for (uint32_t s = 0; s < segment_count; s++)
        row_count += segments[s].token_count;
    struct workspace borrowed;
    model->pass.work = batch_borrow(model, row_count, &borrowed);
    status result = model->pass.work ? OK : pager_check_stall(model->pager, error);
    pager_begin_pass(model->pager, row_count);
    if (result == OK)
        result = run_pass(&model->pass, segments, segment_count, headway, error);
    batch_repay(model, model->pass.work);
    model->pass.work = &model->work;
    pager_end_pass(model->pager);
    for (uint32_t s = 0; s < segment_count; s++)
        (result == OK ? trail_arrive : trail_abandon)(&segments[s].table->trail);
    return result;
}
