/* A model's life: open, load, close. */
#include "engine/model.h"

#include <stdlib.h>
#include <string.h>

#include "engine/rope.h"
#include "io/host.h"
#include "io/log.h"
#include "io/units.h"

void sluice_set_log(void (*sink)(void *context, const char *line), void *context)
{
    log_redirect(sink, context);
}

static status check_options(const sluice_options *options, enum io_mode *io, struct error *error)
{
    static const char *const io_names[] = {[IO_AUTO] = "auto", [IO_URING] = "uring", [IO_THREADS] = "threads"};
    for (*io = IO_AUTO; options->io && strcmp(options->io, io_names[*io]) != 0; ++*io)
        if (*io + 1 == COUNT_OF(io_names))
            return MISUSE(error, "--io takes auto, uring or threads, but got \"%s\".", options->io);
    if (options->cache_limit == SLUICE_CACHE_SHARE && !(options->cache_share >= 0 && options->cache_share <= 1))
        return MISUSE(error, "--cache takes a share from 0%% to 100%%, but got %g%%.", 100 * options->cache_share);
    return OK;
}

static status open_files(sluice_model *model, struct error *error)
{
    const struct checkpoint *checkpoint = model->checkpoint;
    struct weight_file *files = calloc(checkpoint->file_count, sizeof *files);
    if (!files)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < checkpoint->file_count; i++)
        files[i] = (struct weight_file){.path = checkpoint->files[i].path, .bytes = checkpoint->files[i].bytes};
    if (weight_files_open(files, checkpoint->file_count, error) != OK) {
        free(files);
        return FAILED;
    }
    model->files = files;
    return OK;
}

static status open_model(sluice_model *model, const char *path, const sluice_options *options, struct error *error)
{
    uint64_t peak_before_bytes = process_peak_resident_bytes();
    enum io_mode io;
    TRY(check_options(options, &io, error));
    TRY(checkpoint_open(path, &model->checkpoint, error));
    TRY(blueprint_read(model->checkpoint, &model->blueprint, error));
    TRY(tokenizer_open(model->checkpoint, &model->tokenizer, error));
    TRY(weights_lay_out(&model->blueprint, &model->weights, error));
    TRY(model_place(model, options, peak_before_bytes, error));
    TRY(drive_open(io, RING_PLAIN, &model->drive, error));
    return open_files(model, error);
}

sluice_status sluice_open(const char *path, const sluice_options *options, sluice_model **model, sluice_error *error)
{
    *model = calloc(1, sizeof **model);
    status result = *model ? open_model(*model, path, options ? options : &(sluice_options){0}, inner_error(error))
                           : FAIL_NO_MEMORY(inner_error(error));
    if (result != OK) {
        sluice_close(*model);
        *model = NULL;
    }
    return (sluice_status)result;
}

static void copy_to_card(void *context, void *to, const void *host, size_t bytes)
{
    struct backend *backend = context;
    backend->ops->upload(backend, to, host, bytes);
}

static status settle_card(void *context, struct error *error)
{
    struct backend *backend = context;
    return backend->ops->wait(backend, error);
}

static bool pin_for_card(void *context, uint32_t slab, void *base, size_t bytes)
{
    struct backend *backend = context;
    (void)slab;
    if (backend->ops->pin_host(backend, base, bytes))
        return true;
    log_line("The GPU's driver pins no more RAM: copies from the rest of the cache will be slower.");
    return false;
}

static void unpin_for_card(void *context, void *base)
{
    struct backend *backend = context;
    backend->ops->unpin_host(backend, base);
}

static status create_pager(sluice_model *model, struct error *error)
{
    struct backend *backend = model->backend;
    struct pager_setup setup = {&model->weights.pages, model->files, model->drive, &model->budget.ram, NULL, NULL};
    if (backend->device_bytes > 0) {
        model->device = (struct device_memory){
            .base = backend->ops->allocate(backend, model->budget.vram.total_bytes),
            .context = backend,
            .copy = copy_to_card,
            .settle = settle_card,
            .pinner = {pin_for_card, unpin_for_card, backend},
        };
        if (!model->device.base)
            return FAIL(error,
                        "The GPU no longer has the %s that were planned. Close what else uses it, or lower --vram.",
                        size_text(model->budget.vram.total_bytes).text);
        setup.vram = &model->budget.vram;
        setup.device = &model->device;
    }
    return pager_create(&setup, &model->pager, error);
}

static void divide_frequencies(void *context, uint32_t index, const void *bytes)
{
    sluice_model *model = context;
    const struct stored_matrix *stored = blueprint_matrix(&model->blueprint, ROLE_ROPE_DIVISORS, 0, index);
    float divisors[COUNT_OF(model->frequencies)];
    type_widen(stored->type, bytes, stored->width, divisors);
    for (uint32_t pair = 0; pair < stored->width; pair++)
        model->frequencies[pair] /= divisors[pair];
}

static status load_frequencies(sluice_model *model, struct error *error)
{
    rope_frequencies(&model->blueprint.shape.rope, model->frequencies);
    const struct stored_matrix *divisors = blueprint_matrix(&model->blueprint, ROLE_ROPE_DIVISORS, 0, 0);
    struct extent extent = rows_extent(divisors, 0, 1);
    return pager_visit(model->pager, &extent, divisors->row_count, divide_frequencies, model, error);
}

static status load(sluice_model *model, sluice_watcher watcher, struct error *error)
{
    if (model->state != MODEL_OPEN)
        return MISUSE(error, "sluice_load() was called twice. Close the model and open it again.");
    const struct shape *shape = &model->blueprint.shape;
    model->state = MODEL_BROKEN;
    TRY(workspace_create(shape, &model->budget.work_limits, model->backend, &model->work, error));
    TRY(create_pager(model, error));
    TRY(kv_store_create(&model->kv, shape, kv_blocks_for(model->budget.context_tokens), model->pager, model->backend,
                        error));
    TRY(weights_load_vectors(&model->weights, model->pager, model->backend, error));
    TRY(load_frequencies(model, error));
    TRY(pager_load(model->pager, watcher.progress, watcher.context, error));
    model->pass = (struct pass){
        .shape = shape,
        .weights = &model->weights,
        .files = model->files,
        .frequencies = model->frequencies,
        .backend = model->backend,
        .pager = model->pager,
        .work = &model->work,
    };
    model->state = MODEL_LOADED;
    return OK;
}

sluice_status sluice_load(sluice_model *model, const sluice_watcher *watcher, sluice_error *error)
{
    return (sluice_status)load(model, watcher ? *watcher : (sluice_watcher){0}, inner_error(error));
}

void sluice_close(sluice_model *model)
{
    if (!model)
        return;
    struct backend *backend = model->backend;
    kv_store_free(&model->kv);
    pager_destroy(model->pager);
    if (backend && model->device.base)
        backend->ops->release(backend, model->device.base);
    workspace_free(&model->work, backend);
    if (model->files)
        weight_files_close(model->files, model->checkpoint->file_count);
    free(model->files);
    if (model->drive)
        model->drive->ops->close(model->drive);
    budget_free(&model->budget);
    weights_free(&model->weights, backend);
    if (backend)
        backend->ops->destroy(backend);
    tokenizer_close(model->tokenizer);
    blueprint_free(&model->blueprint);
    checkpoint_close(model->checkpoint);
    free(model);
}

uint32_t sluice_vocabulary_size(const sluice_model *model)
{
    return model->blueprint.shape.vocabulary_size;
}

uint32_t sluice_context_tokens(const sluice_model *model)
{
    return model->budget.context_tokens;
}

sluice_stats sluice_get_stats(const sluice_model *model)
{
    struct pager_stats stats = model->pager ? pager_stats(model->pager) : (struct pager_stats){0};
    return (sluice_stats){stats.read_bytes, stats.expert_hits, stats.expert_misses, process_peak_resident_bytes(),
                          model->budget.ram_bytes};
}
