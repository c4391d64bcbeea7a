#include "engine/sequence.h"

#include <stdlib.h>
#include <string.h>

#include "engine/batches.h"
#include "kernels/cpu/kernels.h"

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
    return sequence->table.length;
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

status sequence_extend(sluice_sequence *sequence, uint32_t count, struct error *error)
{
    if (kv_table_extend(&sequence->table, count))
        return OK;
    return FAIL(error, "The context of %u tokens is taken by other sequences. Free one, or raise --ctx.",
                sequence->model->budget.context_tokens);
}

static status feed(sluice_sequence *sequence, const int32_t *tokens, size_t count, float *logits,
                   const sluice_watcher *watcher, struct error *error)
{
    sluice_model *model = sequence->model;
    if (count == 0 && logits)
        return MISUSE(error, "Logits were asked for without a token. Feed at least one.");
    TRY(sequence_check_tokens(model, sequence->table.length, tokens, count, error));

    for (size_t done = 0; done < count;) {
        batch_mind_memory(model);
        uint32_t length = sequence->table.length, rows = batch_size(model, length, count - done);
        struct segment segment = {&sequence->table, tokens + done, rows, done + rows == count ? logits : NULL, 0};
        TRY(sequence_extend(sequence, rows, error));
        status result = batch_run(model, &segment, 1, (struct headway){watcher, done, count}, error);
        if (result != OK) {
            kv_table_truncate(&sequence->table, length);
            return result;
        }
        memcpy(sequence->tokens + length, tokens + done, rows * sizeof *tokens);
        done += rows;
    }
    return OK;
}

sluice_status sluice_sequence_feed(sluice_sequence *sequence, const int32_t *tokens, size_t count, float *logits,
                                   const sluice_watcher *watcher, sluice_error *error)
{
    return (sluice_status)feed(sequence, tokens, count, logits, watcher, inner_error(error));
}

/* One KV head's part of a block. */
static void feign_head(enum kv_type type, uint32_t head_size, void *head)
{
    for (uint32_t slot = 0; slot < KV_BLOCK_POSITIONS; slot++) {
        float key_and_value[2 * HEAD_SIZE_LIMIT];
        for (size_t i = 0; i < COUNT_OF(key_and_value); i++)
            key_and_value[i] = (float)(scramble(slot * COUNT_OF(key_and_value) + i) % 2001) / 1000 - 1;
        ref_vectors.store(type, head, slot, key_and_value, key_and_value + head_size, head_size);
    }
}

status sequence_feign(sluice_sequence *sequence, uint32_t length, struct error *error)
{
    assert(sequence->table.length == 0);
    TRY(check_length(sequence->model, length, error));
    TRY(sequence_extend(sequence, length, error));
    memset(sequence->tokens, 0, length * sizeof(int32_t));

    const sluice_model *model = sequence->model;
    const struct shape *shape = &model->blueprint.shape;
    size_t head_bytes = kv_head_bytes(model->kv_type, shape->head_size);
    void *head = malloc(head_bytes);
    if (!head)
        return FAIL_NO_MEMORY(error);
    feign_head(model->kv_type, shape->head_size, head);
    struct backend *backend = model->backend;
    for (uint32_t b = 0; b < kv_blocks_for(length); b++)
        for (size_t h = 0; h < model->kv.block_bytes / head_bytes; h++)
            backend->ops->upload(backend, sequence->table.blocks[b]->loan.data + h * head_bytes, head, head_bytes);
    status result = backend->ops->wait(backend, error);
    free(head);
    return result;
}
