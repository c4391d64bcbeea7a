/* Made-up contents for a sequence, which cost as much to compute on as real ones. */
#include <stdlib.h>
#include <string.h>

#include "engine/sequence.h"
#include "kernels/cpu/kernels.h"

/* What a mixer's part of a block or state repeats: a KV head, or an empty delta state. */
struct pattern {
    uint8_t *bytes;
    uint64_t size;
};

static struct pattern pattern_for(const struct shape *shape, enum kv_type type, enum mixer mixer)
{
    bool is_latent = mixer == MIXER_LATENT, has_heads = !is_latent && mixer != MIXER_DELTA;
    uint32_t head_size = is_latent ? latent_key_size(shape) : head_shape_of(shape, mixer).head_size;
    uint64_t size = has_heads ? kv_head_bytes(type, head_size) : mixer_part_bytes(shape, type, mixer);
    struct pattern pattern = {calloc(size, 1), size};
    for (uint32_t slot = 0; pattern.bytes && mixer != MIXER_DELTA && slot < KV_BLOCK_POSITIONS; slot++) {
        float key_and_value[2 * HEAD_SIZE_LIMIT];
        for (size_t i = 0; i < COUNT_OF(key_and_value); i++)
            key_and_value[i] = (float)(scramble(slot * COUNT_OF(key_and_value) + i) % 2001) / 1000 - 1;
        ref_vectors.store(type, pattern.bytes, slot, key_and_value, is_latent ? NULL : key_and_value + head_size,
                          head_size);
    }
    return pattern;
}

static void fill(struct backend *backend, const struct loan *loan, struct pattern pattern)
{
    for (uint64_t at = 0; at + pattern.size <= loan->bytes; at += pattern.size)
        backend->ops->upload(backend, loan->data + at, pattern.bytes, pattern.size);
}

static status fill_table(const sluice_model *model, const struct kv_table *table, struct error *error)
{
    const struct shape *shape = &model->blueprint.shape;
    const struct local_state *state = table->trail.now.state;
    struct pattern global = pattern_for(shape, model->kv_type, shape->global_mixer);
    struct pattern local = pattern_for(shape, model->kv_type, state ? shape->local_mixer : shape->global_mixer);
    status result = global.bytes && local.bytes ? OK : FAIL_NO_MEMORY(error);
    if (result == OK) {
        for (uint32_t b = 0; b < kv_blocks_for(table->length); b++)
            fill(model->backend, &table->blocks[b]->loan, global);
        if (state)
            fill(model->backend, &state->loan, local);
        result = model->backend->ops->wait(model->backend, error);
    }
    free(global.bytes);
    free(local.bytes);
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
    return fill_table(model, table, error);
}
