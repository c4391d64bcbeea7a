/* The parts that a model's tensors play. Within a layer, matrices are listed in the order in which a token meets them.
 * A model has a role if its shape has a place for it and its family has a name for it. */
#pragma once

#include "engine/models/shape.h"

enum role {
    /* Once in a model. */
    ROLE_EMBEDDING,
    ROLE_OUTPUT_NORM,
    ROLE_OUTPUT,
    ROLE_ROPE_DIVISORS, /* each divides one pair's frequency, in global layers */

    /* Once in a layer: the mixer. */
    ROLE_ATTENTION_NORM,
    ROLE_QUERY_DOWN, /* to the low rank that ROLE_QUERY then reads */
    ROLE_QUERY_DOWN_NORM,
    ROLE_LATENT,
    ROLE_LATENT_NORM,
    ROLE_QUERY,
    ROLE_QUERY_BIAS,
    ROLE_QUERY_NORM,
    ROLE_KEY,
    ROLE_KEY_BIAS,
    ROLE_KEY_NORM,
    ROLE_VALUE,
    ROLE_VALUE_BIAS,
    ROLE_KEY_UP,       /* for each head, from the latent vector; transposed */
    ROLE_VALUE_UP,     /* the same, not transposed */
    ROLE_KEY_VALUE_UP, /* both in one, neither transposed */
    ROLE_SINKS,
    ROLE_ATTENTION_OUTPUT,
    ROLE_ATTENTION_OUTPUT_BIAS,
    ROLE_DELTA_INPUTS,
    ROLE_DELTA_GATE,
    ROLE_DELTA_DECAY,
    ROLE_DELTA_STRENGTH,
    ROLE_DELTA_TAPS,
    ROLE_DELTA_RATES,
    ROLE_DELTA_DECAY_BIAS,
    ROLE_DELTA_NORM,
    ROLE_DELTA_OUTPUT,
    ROLE_MIXER_OUTPUT_NORM,

    /* Once in a layer: the FFN. */
    ROLE_FFN_NORM,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    ROLE_ROUTER_NORM,
    ROLE_ROUTER,
    ROLE_ROUTER_BIAS,
    ROLE_CHOICE_BIAS,   /* sways which experts are chosen, but not their weights */
    ROLE_EXPERT_SCALES, /* each multiplies one expert's weight */
    ROLE_SHARED_WEIGHT, /* its sigmoid weighs the shared FFN */
    ROLE_SHARED_GATE,
    ROLE_SHARED_UP,
    ROLE_SHARED_DOWN,
    ROLE_SHARED_OUTPUT_NORM,
    ROLE_EXPERTS_NORM,
    ROLE_EXPERTS_GATE_BIAS, /* these three have a row for each expert */
    ROLE_EXPERTS_UP_BIAS,
    ROLE_EXPERTS_DOWN_BIAS,
    ROLE_EXPERTS_OUTPUT_NORM,
    ROLE_FFN_OUTPUT_NORM,
    ROLE_LAYER_SCALE,

    /* Once for each expert of a layer. */
    ROLE_EXPERT_GATE,
    ROLE_EXPERT_UP,
    ROLE_EXPERT_DOWN,
    ROLE_COUNT,
    FIRST_LAYER_ROLE = ROLE_ATTENTION_NORM,
    FIRST_EXPERT_ROLE = ROLE_EXPERT_GATE,
    NO_ROLE = ROLE_EMBEDDING, /* where one role names another, as none names this */
};

enum role_use {
    USE_VECTOR, /* widened to F32 while the model loads */
    USE_ROWS,   /* read a row at a time, when needed */
    USE_DENSE,  /* multiplied by, in pages */
    USE_HEADS,  /* the same, each head's rows with an input of their own */
    USE_GATE,   /* in the pages of the matrix that it gates */
    USE_EXPERT,
};

struct role_info {
    enum role_use use;
    enum role gate, bias;
};

extern const struct role_info role_infos[ROLE_COUNT];

static inline bool role_is_multiplied(enum role role)
{
    return role_infos[role].use >= USE_DENSE;
}

struct dimensions {
    uint32_t rank;
    uint64_t sizes[4]; /* outermost first */
};

static inline uint32_t dimensions_width(struct dimensions dimensions)
{
    return dimensions.rank ? (uint32_t)dimensions.sizes[dimensions.rank - 1] : 0;
}

static inline uint64_t dimensions_row_count(struct dimensions dimensions)
{
    uint64_t row_count = 1;
    for (uint32_t i = 0; i + 1 < dimensions.rank; i++)
        row_count *= dimensions.sizes[i];
    return row_count;
}

/* Of one matrix, or one vector, in that role. The rank is 0 if the layer has no place for it. */
struct dimensions role_dimensions(const struct shape *shape, enum role role, uint32_t layer);
