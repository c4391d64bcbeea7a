/* Where each layer keeps what it knows of a sequence. A global layer has a part in every block of KV_BLOCK_POSITIONS
 * positions. A local layer has a part in the sequence's one state: a ring of its window's blocks, or its delta state.
 */
#pragma once

#include "engine/models/shape.h"
#include "io/weight_file.h"

struct layer_part {
    uint64_t offset, bytes;
};

static inline uint64_t mixer_part_bytes(const struct shape *shape, enum kv_type type, enum mixer mixer)
{
    if (mixer == MIXER_LATENT)
        return kv_latent_bytes(type, latent_key_size(shape));
    if (mixer == MIXER_DELTA)
        return align_up(delta_state_bytes(shape->delta), 256);
    struct head_shape heads = head_shape_of(shape, mixer);
    return (mixer == MIXER_WINDOW ? kv_ring_blocks(shape->window.span) : 1) * kv_head_bytes(type, heads.head_size) *
           heads.kv_head_count;
}

static inline struct layer_part layer_part(const struct shape *shape, enum kv_type type, uint32_t layer)
{
    uint64_t bytes = mixer_part_bytes(shape, type, layer_mixer(shape, layer));
    uint32_t local_count = local_layers_before(shape, layer);
    return (struct layer_part){(layer_is_local(shape, layer) ? local_count : layer - local_count) * bytes, bytes};
}

/* Both are padded, so that they can be saved with direct I/O. */
static inline uint64_t kv_block_bytes(const struct shape *shape, enum kv_type type)
{
    uint32_t global_count = shape->layer_count - local_layers_before(shape, shape->layer_count);
    return align_up(MAX(global_count * mixer_part_bytes(shape, type, shape->global_mixer), 1), BLOCK_BYTES);
}

/* 0 if no layer is local. */
static inline uint64_t local_state_bytes(const struct shape *shape, enum kv_type type)
{
    uint32_t local_count = local_layers_before(shape, shape->layer_count);
    return align_up(local_count * mixer_part_bytes(shape, type, shape->local_mixer), BLOCK_BYTES);
}
