/* What a layer of the gated delta rule keeps of a sequence, all in F32: for each value head a matrix S, as
 * [key dimension][value dimension]; then the last DELTA_TAPS - 1 rows of inputs, the oldest first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DELTA_TAPS = 4, DELTA_HEAD_UNIT = 32, DELTA_HEAD_LIMIT = 256 };

struct delta_heads {
    uint32_t key_count, value_count; /* the second is a multiple of the first */
    uint32_t size;                   /* a multiple of DELTA_HEAD_UNIT, up to DELTA_HEAD_LIMIT */
    bool keys_cycle;                 /* value head j has key head j mod key_count; otherwise neighbours share one */
    float decay_floor; /* if not 0, each key channel decays by itself, and there are as many key heads as value heads */
};

/* In one row. */
static inline uint32_t delta_decay_count(struct delta_heads heads)
{
    return heads.value_count * (heads.decay_floor != 0 ? heads.size : 1);
}

static inline uint32_t delta_channels(struct delta_heads heads)
{
    return (2 * heads.key_count + heads.value_count) * heads.size;
}

/* For each row. */
static inline uint32_t delta_scratch_floats(struct delta_heads heads)
{
    return delta_channels(heads) + (heads.decay_floor != 0 ? 2 * delta_decay_count(heads) : 0);
}

static inline size_t delta_matrix_floats(struct delta_heads heads)
{
    return (size_t)heads.value_count * heads.size * heads.size;
}

static inline size_t delta_state_bytes(struct delta_heads heads)
{
    return (delta_matrix_floats(heads) + (size_t)(DELTA_TAPS - 1) * delta_channels(heads)) * sizeof(float);
}
