#include "engine/layer_parts.h"

#include <stdlib.h>

#include "io/weight_file.h"

enum { PART_ALIGNMENT = 256 };

static uint64_t heads_bytes(const struct shape *shape, enum kv_type type, enum mixer mixer)
{
    struct head_shape heads = head_shape_of(shape, mixer);
    return kv_head_bytes(type, heads.head_size) * heads.kv_head_count;
}

static uint64_t bytes_in_block(const struct shape *shape, enum kv_type type, uint32_t layer)
{
    uint32_t ratio = entry_ratio(shape, layer);
    switch (layer_mixer(shape, layer)) {
    case MIXER_ATTENTION:
        return heads_bytes(shape, type, MIXER_ATTENTION);
    case MIXER_LATENT:
        return kv_latent_bytes(type, latent_key_size(shape));
    case MIXER_COMPRESSED:
        return ratio ? entries_bytes(type, shape->head_size, ratio) : 0;
    default:
        return 0;
    }
}

static uint64_t local_bytes(const struct shape *shape, enum kv_type type, uint32_t layer)
{
    switch (layer_mixer(shape, layer)) {
    case MIXER_COMPRESSED:
        return kv_ring_blocks(shape->window.span) * kv_latent_bytes(type, shape->head_size);
    case MIXER_WINDOW:
        return kv_ring_blocks(shape->window.span) * heads_bytes(shape, type, MIXER_WINDOW);
    case MIXER_DELTA:
        return delta_state_bytes(shape->delta);
    default:
        return 0;
    }
}

static uint64_t part_bytes(const struct shape *shape, enum kv_type type, uint32_t layer, enum layer_part_kind kind)
{
    uint32_t ratio = entry_ratio(shape, layer),
             index_size = set_has(&shape->indexed_layers, layer) ? shape->index.size : 0;
    uint64_t tail_bytes = shape->convolves ? (CONVOLUTION_TAPS - 1) * sizeof(float) : 0; /* of a channel */
    struct head_shape heads = head_shape_of(shape, layer_mixer(shape, layer));
    switch (kind) {
    case PART_KV:
        return bytes_in_block(shape, type, layer);
    case PART_INDEX_KEYS:
        return index_size ? entries_bytes(KV_F16, index_size, ratio) : 0;
    case PART_LOCAL:
        return local_bytes(shape, type, layer);
    case PART_POOL:
    case PART_INDEX_POOL:
        return POOL_STATE_ROWS * sizeof(float) * pooled_width(ratio, kind == PART_POOL ? shape->head_size : index_size);
    case PART_KEY_TAIL:
    case PART_VALUE_TAIL:
        return tail_bytes * heads.kv_head_count * heads.head_size;
    default:
        return tail_bytes * shape->width;
    }
}

/* Returns the bytes of a block, or of the state. `table` may be NULL. */
static uint64_t lay_out(const struct shape *shape, enum kv_type type, bool in_state, struct layer_parts *table)
{
    enum layer_part_kind first = in_state ? FIRST_STATE_PART : 0, end = in_state ? PART_KIND_COUNT : FIRST_STATE_PART;
    uint64_t offset = 0;
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        for (enum layer_part_kind kind = first; kind < end; kind++) {
            uint64_t bytes = part_bytes(shape, type, layer, kind);
            if (table)
                table[layer].of[kind] = (struct layer_part){offset, bytes};
            offset += align_up(bytes, PART_ALIGNMENT);
        }
    return align_up(offset, BLOCK_BYTES);
}

struct layer_parts *layer_parts_create(const struct shape *shape, enum kv_type type)
{
    struct layer_parts *table = calloc(shape->layer_count, sizeof *table);
    lay_out(shape, type, false, table);
    lay_out(shape, type, true, table);
    return table;
}

uint64_t kv_block_bytes(const struct shape *shape, enum kv_type type)
{
    return MAX(lay_out(shape, type, false, NULL), BLOCK_BYTES);
}

uint64_t local_state_bytes(const struct shape *shape, enum kv_type type)
{
    return lay_out(shape, type, true, NULL);
}
