#include "engine/sequence.h"

#include <stdlib.h>
#include <string.h>

#include "engine/batches.h"

static status create(sluice_model *model, sluice_sequence **result, struct error *error)
{
    *result = NULL;
    if (model->state != MODEL_LOADED)
        return MISUSE(error, "The model is not loaded. Call sluice_load() before creating a sequence.");
    sluice_sequence *sequence = calloc(1, sizeof *sequence + model->budget.context_tokens * sizeof(int32_t));
    if (!sequence || kv_table_create(&sequence->table, &model->kv, error) != OK) {
        free(sequence);
        return FAIL_NO_MEMORY(error);
    }
    sequence->model = model;
    *result = sequence;
    return OK;
}

sluice_status sluice_sequence_create(sluice_model *model, sluice_sequence **sequence, sluice_error *error)
{
    return (sluice_status)create(model, sequence, inner_error(error));
}

sluice_status sluice_sequence_fork(const sluice_sequence *original, sluice_sequence **copy, sluice_error *error)
{
    status result = create(original->model, copy, inner_error(error));
    if (result == OK) {
        kv_table_share(&(*copy)->table, &original->table);
        memcpy((*copy)->tokens, original->tokens, original->table.length * sizeof(int32_t));
    }
    return (sluice_status)result;
}

void sluice_sequence_free(sluice_sequence *sequence)
{
    if (sequence)
        kv_table_free(&sequence->table);
    free(sequence);
}

size_t sluice_sequence_length(const sluice_sequence *sequence)
{
    return sequence->table.length - sequence->doubted_count;
}

void sluice_sequence_truncate(sluice_sequence *sequence, size_t length)
{
    kv_table_truncate(&sequence->table, (uint32_t)MIN(length, sequence->table.length));
}

static status check_length(const sluice_model *model, size_t length, struct error *error)
{
    return budget_check_length(&model->budget, &model->blueprint.shape, length, error);
}

sluice_status sluice_check_length(const sluice_model *model, size_t token_count, sluice_error *error)
{
    return (sluice_status)check_length(model, token_count, inner_error(error));
}

status sequence_check_tokens(const sluice_model *model, size_t length, const int32_t *tokens, size_t count,
                             struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= sluice_vocabulary_size(model))
            return FAIL(error, "Token %d is outside the model's vocabulary of %u. Use the tokenizer that came with it.",
                        tokens[i], sluice_vocabulary_size(model));
    return check_length(model, length + count, error);
}

status sequence_lacks_blocks(const sluice_model *model, struct error *error)
{
    TRY(pager_check_stall(model->pager, error));
    return FAIL(error, "The context of %u tokens is taken by other sequences. Free one, or raise --ctx.",
                model->budget.context_tokens);
}

status sequence_lacks_states(const sluice_model *model, struct error *error)
{
    TRY(pager_check_stall(model->pager, error));
    return FAIL(error,
                "The %u planned states of local layers are taken by other sequences. Free one, or raise --parallel.",
                model->budget.state_count);
}

/* Rows that the table has already are computed again for the state's sake, and get the keys and values that they had.
 */
static status run_rows(sluice_sequence *sequence, uint32_t rows, float *logits, struct headway headway,
                       struct error *error)
{
    struct kv_table *table = &sequence->table;
    uint32_t length = table->length, start = table->trail.now.length, end = start + rows;
    if (end > length && !kv_table_extend(table, end - length))
        return sequence_lacks_blocks(sequence->model, error);
    struct segment segment = {table, sequence->tokens + start, rows, logits, 0};
    status result = trail_open(&table->trail, end, headway.total == 1)
                        ? batch_run(sequence->model, &segment, 1, headway, error)
                        : sequence_lacks_states(sequence->model, error);
    if (result != OK)
        kv_table_truncate(table, length);
    return result;
}

static status feed(sluice_sequence *sequence, const int32_t *tokens, size_t count, float *logits,
                   const sluice_watcher *watcher, struct error *error)
{
    sluice_model *model = sequence->model;
    struct trail *trail = &sequence->table.trail;
    if (count == 0)
        return logits ? MISUSE(error, "Logits were asked for without a token. Feed at least one.") : OK;
    TRY(sequence_check_tokens(model, sequence->table.length, tokens, count, error));
    memmove(sequence->tokens + sequence->table.length, tokens, count * sizeof *tokens);

    uint32_t start = trail->now.length, end = sequence->table.length + (uint32_t)count;
    bool is_step = end - start == 1;
    if (!is_step)
        trail_keep(trail);
    for (uint32_t at = start; at < end; at = trail->now.length) {
        batch_mind_memory(model);
        uint32_t rows = batch_size(model, at, end - at);
        TRY(run_rows(sequence, rows, at + rows == end ? logits : NULL,
                     (struct headway){watcher, at - start, end - start}, error));
    }
    if (!is_step)
        trail_keep(trail);
    return OK;
}

sluice_status sluice_sequence_feed(sluice_sequence *sequence, const int32_t *tokens, size_t count, float *logits,
                                   const sluice_watcher *watcher, sluice_error *error)
{
    return (sluice_status)feed(sequence, tokens, count, logits, watcher, inner_error(error));
}
