/* A drafter's life: its plan beside the model's, loading, and closing. */
#include <stdlib.h>
#include <string.h>

#include "engine/drafts/parts.h"
#include "engine/drives.h"
#include "engine/format/paths.h"
#include "io/log.h"
#include "io/units.h"

/* Longer contexts would cost more memory and time than they bring in better drafts. */
enum { HEAD_CONTEXT_TOKENS = 8192, MODEL_CONTEXT_TOKENS = 4096 };

static bool is_ordinary(const struct tokenizer *tokenizer, int32_t token)
{
    return tokenizer_piece(tokenizer, token).size > 0 && !tokenizer_is_control(tokenizer, token) &&
           !tokenizer_is_added(tokenizer, token);
}

/* Relatives differ in their padding and their special tokens, which only costs a draft now and then. */
static int32_t first_difference(const struct tokenizer *one, const struct tokenizer *other)
{
    for (int32_t token = 0; token < (int32_t)tokenizer_size(one); token++) {
        struct span piece = tokenizer_piece(one, token), other_piece = tokenizer_piece(other, token);
        if (is_ordinary(one, token) && is_ordinary(other, token) &&
            (piece.size != other_piece.size || memcmp(piece.bytes, other_piece.bytes, piece.size) != 0))
            return token;
    }
    return -1;
}

static status check_vocabulary(const struct drafter *drafter, struct error *error)
{
    struct tokenizer *tokenizer;
    TRY(tokenizer_open(drafter->own->checkpoint, &tokenizer, error));
    int32_t token = first_difference(drafter->model->tokenizer, tokenizer);
    tokenizer_close(tokenizer);
    if (token < 0)
        return OK;
    return FAIL(error,
                "%s cannot draft for %s: it has another vocabulary, from token %d on. Give --draft a smaller model of "
                "the same series.",
                drafter->own->checkpoint->name, drafter->model->checkpoint->name, token);
}

static bool has_file_in(const struct checkpoint *checkpoint, const char *folder)
{
    struct file_path real;
    for (size_t f = 0; f < checkpoint->file_count; f++)
        if (realpath(path_parent(checkpoint->files[f].path).text, real.text) && strcmp(real.text, folder) == 0)
            return true;
    return false;
}

/* It reads no copies, so of the drives only the caps concern it. */
static status open_files(sluice_model *own, const struct drive_spec *drives, size_t drive_count, struct error *error)
{
    struct drive_spec capped[DRIVE_LIMIT];
    struct drives_setup setup = {own->checkpoint, capped, 0, own->state_folder.text, own->io, .ignores_parts = true};
    for (size_t d = 0; d < drive_count; d++)
        if (drives[d].bytes_per_s > 0 && has_file_in(own->checkpoint, drives[d].folder))
            capped[setup.spec_count++] = drives[d];
    return drives_open(&setup, &own->storage, error);
}

/* The backlog's states, and the last. */
static size_t state_floats(const struct shape *shape)
{
    return shape->is_mtp ? (DRAFTER_BATCH_ROWS + 1) * (size_t)hidden_state_width(shape) : 0;
}

static status plan_own(struct drafter *drafter, double cache_share, struct error *error)
{
    sluice_model *own = drafter->own;
    const struct shape *shape = &own->blueprint.shape;
    uint32_t reach = MIN(MIN(shape->is_mtp ? HEAD_CONTEXT_TOKENS : MODEL_CONTEXT_TOKENS, shape->context_length),
                         drafter->model->budget.context_tokens);
    sluice_options options = {
        .context_tokens = MAX(reach, DRAFTER_BATCH_ROWS) + FORK_TOKENS,
        .batch_rows = DRAFTER_BATCH_ROWS,
        .cache_share = cache_share,
        .reserved_bytes = (state_floats(shape) + shape->vocabulary_size + reach) * sizeof(float),
    };
    budget_free(&own->budget);
    return budget_make_drafter(&own->weights, &options, &own->budget, error);
}

static bool has_whole_trunk(const struct budget *budget)
{
    return budget->ram.streamed_bytes == 0;
}

/* A failure leaves the model's plan as it was. */
static status plan_both(struct drafter *drafter, const sluice_options *options, double cache_share, struct error *error)
{
    sluice_model *model = drafter->model;
    TRY(plan_own(drafter, cache_share, error));
    if (model->speculation.limit == 0)
        return FAIL(error, "There is no memory for drafts.");
    struct budget before = model->budget;
    struct means means_before = model->means;
    model->budget = (struct budget){0};
    status result = model_replan(model, options, error);
    if (result == OK && !drafter->is_asked_for && has_whole_trunk(&before) && !has_whole_trunk(&model->budget))
        result = FAIL(error, "It would push some of the trunk out of RAM.");
    budget_free(result == OK ? &before : &model->budget);
    if (result != OK) {
        model->budget = before;
        model->means = means_before;
    }
    return result;
}

/* A draft model has to be quick. A head's experts are as cached as the model's or, if that is too much, not at all. */
static status plan(struct drafter *drafter, const sluice_options *options, struct error *error)
{
    if (!drafter_is_head(drafter))
        return plan_both(drafter, options, 1, error);
    if (plan_both(drafter, options, budget_cached_share(&drafter->model->budget), error) == OK)
        return OK;
    return plan_both(drafter, options, 0, error);
}

static void share_machine(sluice_model *own, const sluice_model *model)
{
    own->backend = own->processors.all[ON_CPU].station.backend = processor_backend(&model->processors, ON_CPU);
    own->processors.count = 1;
    own->io = model->io;
    own->numa = model->numa;
    own->state_folder = model->state_folder;
    own->kv_type = KV_F16;
    own->keeping = (struct keeping){.policy = model->keeping.policy, .share = 1};
}

status drafter_open(struct drafter **slot, const sluice_options *options, const struct drive_spec *drives,
                    struct error *error)
{
    struct drafter *drafter = *slot;
    sluice_model *own = drafter->own;
    if (!drafter_is_head(drafter))
        TRY(check_vocabulary(drafter, error));
    share_machine(own, drafter->model);
    TRY(weights_lay_out(&own->blueprint, &own->weights, error));
    TRY(open_files(own, drives, options->drive_count, error));

    struct error why;
    if (plan(drafter, options, &why) == OK)
        return OK;
    struct short_text size = size_text(own->budget.ram_bytes);
    if (drafter->is_asked_for)
        return FAIL(error, "The drafter in %s takes %s, and does not fit beside the model. %s Or leave out %s.",
                    own->checkpoint->name, size.text, why.message, options->draft_path ? "--draft" : "--spec mtp");
    log_line("The MTP head is skipped: there is no room for its %s. Raise --ram to draft with it.", size.text);
    drafter_close(drafter);
    *slot = NULL;
    return OK;
}

status drafter_load(struct drafter *drafter, sluice_watcher watcher, struct error *error)
{
    sluice_model *own = drafter->own;
    const struct shape *shape = &own->blueprint.shape;
    TRY((status)sluice_load(own, &watcher, (sluice_error *)(void *)error));
    TRY(kv_table_create(&drafter->table, &own->kv, error));
    TRY(kv_table_create(&drafter->fork, &own->kv, error));
    drafter->logits = calloc(shape->vocabulary_size + state_floats(shape), sizeof(float));
    drafter->excerpt.tokens = calloc(drafter_reach(drafter), sizeof(int32_t));
    if (!drafter->logits || !drafter->excerpt.tokens)
        return FAIL_NO_MEMORY(error);
    if (shape->is_mtp) {
        own->pass.body = &drafter->model->pass;
        drafter->last_state = drafter->logits + shape->vocabulary_size;
        drafter->backlog.states = drafter->last_state + hidden_state_width(shape);
    }
    return OK;
}

void drafter_close(struct drafter *drafter)
{
    if (!drafter)
        return;
    kv_table_free(&drafter->fork);
    kv_table_free(&drafter->table);
    drafter->own->processors = (struct processors){0};
    if (drafter->own->checkpoint == drafter->model->checkpoint)
        drafter->own->checkpoint = NULL;
    sluice_close(drafter->own);
    free(drafter->logits);
    free(drafter->excerpt.tokens);
    free(drafter);
}

bool drafter_is_head(const struct drafter *drafter)
{
    return drafter->own->blueprint.shape.is_mtp;
}

const sluice_model *drafter_model(const struct drafter *drafter)
{
    return drafter ? drafter->own : NULL;
}

uint64_t drafter_ram_bytes(const struct drafter *drafter)
{
    return drafter ? drafter->own->budget.ram_bytes : 0;
}

uint64_t drafter_read_bytes(const struct drafter *drafter)
{
    return drafter && drafter->own->pager ? pager_stats(drafter->own->pager).read_bytes : 0;
}
