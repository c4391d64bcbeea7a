/* Made-up contents for a sequence, which cost as much to compute on as real ones. */
#include <stdlib.h>
#include <string.h>

#include "engine/sequence.h"
#include "kernels/cpu/kernels.h"

static void make_up(float *values, size_t count, uint32_t slot)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(scramble(slot * count + i) % 2001) / 1000 - 1;
}

/* These two write the start of a part, and return how many bytes that is. */
static size_t make_up_head(uint8_t *part, enum kv_type type, uint32_t size)
{
    for (uint32_t slot = 0; slot < KV_BLOCK_POSITIONS; slot++) {
        float key_and_value[2 * HEAD_SIZE_LIMIT];
        make_up(key_and_value, COUNT_OF(key_and_value), slot);
        ref_vectors.store(type, part, slot, key_and_value, key_and_value + size, size);
    }
    return kv_head_bytes(type, size);
}

static size_t make_up_entries(uint8_t *part, enum kv_type type, uint32_t size, uint32_t ratio)
{
    assert(ratio > 0);
    for (uint32_t slot = 0; slot < entry_slot_count(ratio); slot++) {
        float vector[HEAD_SIZE_LIMIT];
        make_up(vector, COUNT_OF(vector), slot);
        ref_vectors.store_entry(type, entry_in_part(part, slot, entry_slot_count(ratio), type, size), vector, size);
    }
    return entries_bytes(type, size, ratio);
}

/* What is neither keys nor values stays zeros. */
static void make_up_part(const sluice_model *model, uint32_t layer, enum layer_part_kind kind, uint8_t *part,
                         size_t bytes)
{
    const struct shape *shape = &model->blueprint.shape;
    enum mixer mixer = layer_mixer(shape, layer);
    uint32_t size = mixer == MIXER_LATENT ? latent_key_size(shape) : head_shape_of(shape, mixer).head_size;
    size_t made_bytes;
    if (kind > PART_LOCAL || mixer == MIXER_DELTA)
        return;
    if (kind == PART_INDEX_KEYS)
        made_bytes = make_up_entries(part, KV_F16, shape->index.size, entry_ratio(shape, layer));
    else if (mixer == MIXER_LATENT || mixer == MIXER_COMPRESSED)
        made_bytes = make_up_entries(part, model->kv_type, size, kind == PART_KV ? entry_ratio(shape, layer) : 1);
    else
        made_bytes = make_up_head(part, model->kv_type, size);
    for (size_t at = made_bytes; at < bytes; at += made_bytes)
        memcpy(part + at, part, made_bytes);
}

static status fill_part(const sluice_model *model, const struct kv_table *table, uint32_t layer,
                        enum layer_part_kind kind, struct error *error)
{
    struct backend *backend = model->backend;
    struct layer_part part = model->parts[layer].of[kind];
    uint8_t *bytes = calloc(part.bytes, 1);
    if (!bytes)
        return FAIL_NO_MEMORY(error);
    make_up_part(model, layer, kind, bytes, part.bytes);
    if (kind >= FIRST_STATE_PART)
        backend->ops->upload(backend, table->trail.now.state->loan.data + part.offset, bytes, part.bytes);
    for (uint32_t b = 0; kind < FIRST_STATE_PART && b < kv_blocks_for(table->length); b++)
        backend->ops->upload(backend, table->blocks[b]->loan.data + part.offset, bytes, part.bytes);
    status result = backend->ops->wait(backend, error);
    free(bytes);
    return result;
}

status sequence_feign(sluice_sequence *sequence, uint32_t length, struct error *error)
{
    const sluice_model *model = sequence->model;
    struct kv_table *table = &sequence->table;
    assert(table->length == 0);
    if (length == 0)
        return OK;
    TRY(budget_check_length(&model->budget, &model->blueprint.shape, length, error));
    if (!kv_table_extend(table, length))
        return sequence_lacks_blocks(model, error);
    memset(sequence->tokens, 0, length * sizeof(int32_t));
    if (!trail_open(&table->trail, length, true))
        return sequence_lacks_states(model, error);
    trail_arrive(&table->trail);
    trail_keep(&table->trail);
    for (uint32_t layer = 0; layer < model->blueprint.shape.layer_count; layer++)
        for (enum layer_part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
            if (model->parts[layer].of[kind].bytes > 0)
                TRY(fill_part(model, table, layer, kind, error));
    return OK;
}
