/* Decides where a model computes. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "engine/model.h"
#include "io/host.h"
#include "io/log.h"
#include "io/units.h"

static status plan_on_backend(sluice_model *model, const sluice_options *options, uint64_t peak_before_bytes,
                              struct error *error)
{
    malloc_trim(0); /* what parsing has freed is not the program's to keep */
    uint64_t resident_bytes = process_resident_bytes(), peak_bytes = process_peak_resident_bytes();
    struct means means = {
        .available_bytes = host_available_bytes("") + resident_bytes,
        .resident_bytes = resident_bytes,
        .opening_peak_bytes = peak_bytes > peak_before_bytes ? peak_bytes : 0,
        .backend_host_bytes = model->backend->host_bytes,
        .card_bytes = model->backend->device_bytes,
        .scores_text = model->scores_text,
    };
    return budget_make(&model->weights, model->kv_type, options, &means, &model->budget, error);
}

static status place_on_card(sluice_model *model, const sluice_options *options, unsigned card,
                            uint64_t peak_before_bytes, struct error *error)
{
    TRY(cuda_backend_open(card, &model->backend, error));
    for (enum weight_type type = 0; type < TYPE_COUNT; type++)
        if (model->weights.types >> type & 1 && !backend_has_type(model->backend, type))
            return FAIL(error, "The GPU has no kernels for this model's %s weights. Give --gpu off.",
                        type_infos[type].name);
    if (model->kv_type >= model->backend->kv_type_count)
        return FAIL(error, "The GPU has no kernels for --kv %s. Give --kv f16 or --gpu off.",
                    kv_type_infos[model->kv_type].name);
    return plan_on_backend(model, options, peak_before_bytes, error);
}

/* Returns whether the model is on the card. A trunk that crossed the bus for every token would be slower than the CPU.
 */
static bool try_card(sluice_model *model, const sluice_options *options, uint64_t peak_before_bytes)
{
    struct error why;
    if (place_on_card(model, options, 0, peak_before_bytes, &why) == OK) {
        if (model->budget.vram.streamed_bytes == 0)
            return true;
        error_set(&why, "The trunk of %s does not fit in %s of VRAM; --gpu 0 uses the card all the same.",
                  size_text(trunk_bytes(&model->weights)).text, size_text(model->budget.vram_bytes).text);
    }
    log_line("Computing on the CPU. %s", why.message);
    budget_free(&model->budget);
    if (model->backend)
        model->backend->ops->destroy(model->backend);
    model->backend = NULL;
    return false;
}

/* Whole models have not been run on a card, so it takes --vram or a card's number to go there. */
static bool card_is_worth_trying(const sluice_options *options)
{
    return options->vram_bytes > 0 && cuda_card_count() > 0;
}

static void report_skipped(const sluice_model *model, const sluice_options *options)
{
    bool on_card = model->backend->device_bytes > 0;
    if (!on_card && options->vram_bytes)
        log_line("--vram is skipped: no GPU is in use.");
    if (on_card && options->thread_count)
        log_line("--threads is skipped: the GPU does the computing (--gpu off changes that).");
    if (on_card && options->isa && strcmp(options->isa, "auto") != 0)
        log_line("--isa is skipped: the GPU does the computing (--gpu off changes that).");
    if (options->batch_rows > model->budget.work_limits.row_count)
        log_line("--batch is cut to the context's %u tokens.", model->budget.work_limits.row_count);
    if (model->blueprint.shape.expert_count == 0 && options->cache_limit != SLUICE_CACHE_AUTO)
        log_line("--cache is skipped: this model has no experts.");
}

status model_place(sluice_model *model, const sluice_options *options, uint64_t peak_before_bytes, struct error *error)
{
    const char *gpu = options->gpu ? options->gpu : "auto";
    bool automatic = strcmp(gpu, "auto") == 0;
    if (!automatic && strcmp(gpu, "off") != 0) {
        if (!*gpu || strlen(gpu) > 4 || gpu[strspn(gpu, "0123456789")])
            return MISUSE(error, "--gpu takes auto, off or one card's number, such as 0, but got \"%s\".", gpu);
        TRY(place_on_card(model, options, (unsigned)strtoul(gpu, NULL, 10), peak_before_bytes, error));
    } else if (!automatic || !card_is_worth_trying(options) || !try_card(model, options, peak_before_bytes)) {
        unsigned thread_count = options->thread_count ? options->thread_count : host_core_count("");
        TRY(cpu_backend_open(options->isa, thread_count, model->numa, &model->backend, error));
        TRY(plan_on_backend(model, options, peak_before_bytes, error));
    }
    report_skipped(model, options);
    if (kv_is_coded(model->kv_type))
        log_line("--kv %s rounds keys and values to %u bits, which changes the output.",
                 kv_type_infos[model->kv_type].name, kv_type_infos[model->kv_type].bits);
    return OK;
}

status model_replan(sluice_model *model, const sluice_options *options, struct error *error)
{
    assert(model->state == MODEL_OPEN);
    budget_free(&model->budget);
    return plan_on_backend(model, options, UINT64_MAX, error);
}
