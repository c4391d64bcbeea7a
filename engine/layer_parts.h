/* Where each layer keeps what it knows of a sequence: in parts of every block of KV_BLOCK_POSITIONS positions, and in
 * parts of the sequence's one state. */
#pragma once

#include "engine/models/shape.h"

enum layer_part_kind {
    /* In a block. */
    PART_KV, /* keys and values, or entries */
    PART_INDEX_KEYS,

    /* In the state. */
    PART_LOCAL, /* a ring of its window's blocks, or its delta state */
    PART_POOL,
    PART_INDEX_POOL,
    PART_KEY_TAIL, /* these four are the last inputs of a convolution */
    PART_VALUE_TAIL,
    PART_MIXER_TAIL,
    PART_FFN_TAIL,
    PART_KIND_COUNT,
    FIRST_STATE_PART = PART_LOCAL,
};

struct layer_part {
    uint64_t offset, bytes; /* the second is 0 if the layer has none */
};

struct layer_parts {
    struct layer_part of[PART_KIND_COUNT];
};

/* A row for each layer, or NULL if memory is short. The caller frees it. */
struct layer_parts *layer_parts_create(const struct shape *shape, enum kv_type type);

/* Both are padded, so that they can be saved with direct I/O. The second is 0 if no layer has a part there. */
uint64_t kv_block_bytes(const struct shape *shape, enum kv_type type);
uint64_t local_state_bytes(const struct shape *shape, enum kv_type type);

static inline bool state_has_only_rings(const struct shape *shape)
{
    return shape->local_mixer == MIXER_WINDOW && !shape->convolves;
}
