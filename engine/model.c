/* A model's life: open, load, close. */
#include "engine/model.h"

#include <stdlib.h>
#include <string.h>

#include "engine/card_memory.h"
#include "engine/cluster/cluster.h"
#include "engine/drives.h"
#include "engine/identity.h"
#include "engine/text/chat/chat.h"
#include "engine/text/grammar/grammar.h"
#include "engine/vectors.h"
#include "io/host.h"
#include "io/log.h"
#include "io/units.h"
#include "kernels/unpack.h"
#include "policy/eviction.h"

void sluice_set_log(void (*sink)(void *context, const char *line), void *context)
{
    log_redirect(sink, context);
}

static status read_policy(const char *name, struct keeping *keeping, struct error *error)
{
    for (size_t i = 0; (keeping->policy = eviction_name(i)); i++)
        if (!name || strcmp(name, keeping->policy) == 0)
            return OK;
    return MISUSE(error, "There is no policy \"%s\". Use %s, or see --help.", name, eviction_name(0));
}

status model_read_options(sluice_model *model, const sluice_options *options, struct drive_spec *drives,
                          struct error *error)
{
    static const char *const io_names[] = {[IO_AUTO] = "auto", [IO_URING] = "uring", [IO_THREADS] = "threads"};
    for (model->io = IO_AUTO; options->io && strcmp(options->io, io_names[model->io]) != 0; model->io++)
        if (model->io + 1 == COUNT_OF(io_names))
            return MISUSE(error, "--io takes auto, uring or threads, but got \"%s\".", options->io);
    if (options->prefetch && strcmp(options->prefetch, "auto") != 0 && strcmp(options->prefetch, "off") != 0)
        return MISUSE(error, "--prefetch takes auto or off, but got \"%s\".", options->prefetch);
    model->kv_type = options->kv ? kv_type_named(options->kv) : KV_F16;
    if (model->kv_type == KV_TYPE_COUNT)
        return MISUSE(error, "--kv takes f16, q8 or q4, but got \"%s\".", options->kv);
    if (!(options->cache_share >= 0 && options->cache_share <= 1 && options->pin_share >= 0 && options->pin_share <= 1))
        return MISUSE(error, "--cache and --pin take a share from 0%% to 100%%.");
    if (options->drive_count > DRIVE_LIMIT)
        return MISUSE(error, "sluice takes up to %d drives. Give fewer --drive flags.", DRIVE_LIMIT);
    for (size_t d = 0; d < options->drive_count; d++)
        TRY(drive_spec_parse(options->drives[d], &drives[d], error));
    model->state_folder = state_folder(options->state_folder);
    TRY(speculation_read(&model->speculation, options, error));
    TRY(lossy_check(options, error));
    TRY(read_policy(options->policy, &model->keeping, error));
    return numa_choice_parse(options->numa, numa_allowed_nodes(), &model->numa, error);
}

static status open_census(sluice_model *model, const sluice_options *options, struct error *error)
{
    const struct page_sizes *sizes = &model->weights.pages.sizes;
    struct census_setup setup = {
        .state_folder = model->state_folder.text,
        .identity = model->identity,
        .layer_count = sizes->layer_count,
        .expert_count = sizes->expert_count,
        .top_k = sizes->top_k,
        .read_only = options->census == SLUICE_CENSUS_READ,
    };
    if (options->census != SLUICE_CENSUS_IGNORE) {
        TRY(census_open(&setup, &model->census, error));
        model->keeping.prior = census_frequencies(model->census);
    }
    model->keeping.share = 1;
    model->keeping.pin_share = model->budget.pin_share;
    if (model->keeping.pin_share > 0 && !model->keeping.prior)
        log_line("--pin is skipped: there is no census yet to tell which experts are the favourites.");
    return OK;
}

static void log_omissions(const struct blueprint *blueprint)
{
    const struct shape *shape = &blueprint->shape;
    if (blueprint->tower_bytes)
        log_line("Skipping the vision tower (%s): sluice takes only text.", size_text(blueprint->tower_bytes).text);
    if (shape->global_mixer == MIXER_LATENT && shape->index.top_k && !has_indexers(shape))
        log_line("These files have no indexer, so every token attends to all earlier ones. That is exact for the first "
                 "%u tokens; beyond them it is slower, and not what the model was trained with.",
                 shape->index.top_k);
}

static status open_model(sluice_model *model, const char *path, const sluice_options *options, struct error *error)
{
    uint64_t peak_before_bytes = process_peak_resident_bytes();
    struct drive_spec specs[DRIVE_LIMIT];
    TRY(model_read_options(model, options, specs, error));
    struct drive_folders folders = drive_folders(specs, options->drive_count);
    TRY(checkpoint_open_spread(path, folders.items, &model->checkpoint, error));
    model->files_stamp = files_stamp(model->checkpoint);
    TRY(blueprint_read(model->checkpoint, &model->blueprint, error));
    TRY(speculation_find(model, options, folders.items, error));
    checkpoint_forget_tensors(model->checkpoint);
    log_omissions(&model->blueprint);
    model->lossy = lossy_choose(options, model->blueprint.shape.expert_count > 0);
    TRY(tokenizer_open(model->checkpoint, &model->tokenizer, error));
    TRY(chat_open(model->checkpoint, model->tokenizer, options->chat_template_file, &model->chat, error));
    TRY(advice_read(model->checkpoint, sluice_vocabulary_size(model), &model->advice, error));
    TRY(model_identity(model->checkpoint, &model->blueprint, &model->identity, error));
    TRY(cluster_open(model, options, error));
    TRY(trunk_open(model, options, error));
    TRY(weights_lay_out(&model->blueprint, &model->weights, error));
    TRY(model_place(model, options, peak_before_bytes, error));
    if (model->speculation.drafter)
        TRY(drafter_open(&model->speculation.drafter, options, specs, error));
    model->sizes_its_batches = options->batch_rows == 0 && model->budget.card_count == 0 && !model->cluster;

    struct drives_setup drives = {model->checkpoint,        specs,     options->drive_count,
                                  model->state_folder.text, model->io, .identity = model->identity};
    TRY(drives_open(&drives, &model->storage, error));
    if (files_stamp(model->checkpoint) != model->files_stamp) /* the identity may be that of other weights */
        return FAIL(error, "%s changed while it was being opened. Let whatever writes it finish, then start again.",
                    model->checkpoint->name);
    TRY(open_census(model, options, error));
    return cluster_settle(model, options, error);
}

status model_open_assuming(const char *path, const sluice_options *options, const struct assumed_machine *machine,
                           sluice_model **model, struct error *error)
{
    *model = calloc(1, sizeof **model);
    if (!*model)
        return FAIL_NO_MEMORY(error);
    (*model)->assumed = *machine;
    status result = open_model(*model, path, options, error);
    if (result != OK) {
        sluice_close(*model);
        *model = NULL;
    }
    return result;
}

sluice_status sluice_open(const char *path, const sluice_options *options, sluice_model **model, sluice_error *error)
{
    return (sluice_status)model_open_assuming(path, options ? options : &(sluice_options){0},
                                              &(struct assumed_machine){0}, model, inner_error(error));
}

sluice_status sluice_prepare(sluice_model *model, const sluice_watcher *watcher, sluice_error *error)
{
    return (sluice_status)trunk_prepare(model, watcher ? *watcher : (sluice_watcher){0}, inner_error(error));
}

static status create_pager(sluice_model *model, struct error *error)
{
    struct pager_setup setup = {
        .table = &model->weights.pages,
        .storage = &model->storage,
        .ram = &model->budget.ram,
        .card_count = model->budget.card_count,
        .trunk_is_on_card = model->budget.trunk_is_on_card,
        .keeping = model->keeping,
        .numa = model->numa,
    };
    for (unsigned c = 0; c < setup.card_count; c++) {
        struct processor *card = &model->processors.all[card_processor(c)];
        TRY(card_setup_for(card, &model->budget.cards[c].tier, &setup.cards[c], error));
    }
    return pager_create(&setup, &model->pager, error);
}

static void divide_frequencies(void *context, uint32_t index, const void *bytes)
{
    sluice_model *model = context;
    const struct stored_matrix *stored = blueprint_matrix(&model->blueprint, ROLE_ROPE_DIVISORS, 0, index);
    float divisors[COUNT_OF(model->frequencies->of_pairs)];
    type_widen(stored->type, bytes, stored->width, divisors);
    for (uint32_t pair = 0; pair < stored->width; pair++)
        model->frequencies->of_pairs[pair] /= divisors[pair];
}

static status load_frequencies(sluice_model *model, struct error *error)
{
    for (enum turning turning = 0; turning < TURNING_COUNT; turning++)
        rope_frequencies(&model->blueprint.shape, turning, &model->frequencies[turning]);
    const struct stored_matrix *divisors = blueprint_matrix(&model->blueprint, ROLE_ROPE_DIVISORS, 0, 0);
    struct extent extent = rows_extent(divisors, 0, 1);
    return pager_visit(model->pager, &extent, divisors->row_count, divide_frequencies, model, error);
}

static void set_up_passes(sluice_model *model)
{
    model->pass = (struct pass){
        .shape = &model->blueprint.shape,
        .kv_type = model->kv_type,
        .lossy = model->lossy,
        .parts = model->parts,
        .weights = &model->weights,
        .storage = &model->storage,
        .census = model->census,
        .cluster = model->cluster,
        .frequencies = model->frequencies,
        .processors = &model->processors,
        .backend = model->backend,
        .pager = model->pager,
        .work = &model->work,
    };
}

static status create_buffers(sluice_model *model, struct error *error)
{
    TRY(workspace_create(&model->blueprint.shape, &model->budget.work_limits, model->backend,
                         first_card(&model->processors), &model->work, error));
    return create_pager(model, error);
}

status model_load_experts(sluice_model *model, struct error *error)
{
    model->state = MODEL_BROKEN;
    TRY(create_buffers(model, error));
    TRY(outposts_create(&model->processors, &model->weights, model->budget.outpost_limits, error));
    TRY(pager_load(model->pager, NULL, NULL, error));
    set_up_passes(model);
    model->state = MODEL_LOADED;
    return OK;
}

static status load(sluice_model *model, sluice_watcher watcher, struct error *error)
{
    if (model->state != MODEL_OPEN)
        return MISUSE(error, "sluice_load() was called twice. Close the model and open it again.");
    const struct shape *shape = &model->blueprint.shape;
    model->state = MODEL_BROKEN;
    struct trunk_tally paged;
    TRY(trunk_prepare(model, watcher, error));
    TRY(trunk_check_paged(model, watcher, &paged, error));
    TRY(create_buffers(model, error));
    TRY(kv_store_create(&model->kv, model->budget.kv_block_bytes, kv_blocks_for(model->budget.context_tokens),
                        model->pager, model->backend, error));
    TRY(local_store_create(&model->kv.locals, model->budget.state_bytes, model->budget.state_count, model->pager,
                           model->backend, error));
    model->kv.locals.has_only_rings = state_has_only_rings(shape);
    model->parts = layer_parts_create(shape, model->kv_type);
    if (!model->parts)
        return FAIL_NO_MEMORY(error);
    TRY(vectors_load(&model->weights, model->pager, model->backend, error));
    TRY(outposts_create(&model->processors, &model->weights, model->budget.outpost_limits, error));
    TRY(load_frequencies(model, error));
    cluster_start_loading(model);
    TRY(cluster_finish_loading(model, trunk_load(model, watcher, paged, error), error));
    if (model->speculation.drafter)
        TRY(drafter_load(model->speculation.drafter, watcher, error));
    set_up_passes(model);
    speculation_ready(model);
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
    drafter_close(model->speculation.drafter);
    pager_destroy(model->pager);
    cluster_close(model);
    census_close(model->census);
    kv_store_free(&model->kv);
    free(model->parts);
    workspace_free(&model->work, backend);
    drives_close(&model->storage);
    budget_free(&model->budget);
    weights_free(&model->weights, backend);
    processors_close(&model->processors);
    token_tree_free(model->token_tree);
    free(model->advice.bans.bytes);
    chat_close(model->chat);
    tokenizer_close(model->tokenizer);
    free(model->trunk.layout.matrices);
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
