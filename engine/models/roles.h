/* The parts that a model's tensors play. Within a layer, matrices are listed in the order in which a token meets them.
 * A model has a role if its shape has a place for it and its family has a name for it. */
#pragma once

#include "engine/models/shape.h"

enum role {
    /* Once in a model. */
    ROLE_EMBEDDING,
    ROLE_EMBEDDING_NORM,
    ROLE_NEXT_NORM,   /* an MTP head norms the next token's embedding, */
    ROLE_HIDDEN_NORM, /* and the model's hidden state, */
    ROLE_JOIN,        /* and multiplies both, in that order, by this */
    ROLE_JOIN_NEXT,   /* or by its halves */
    ROLE_JOIN_HIDDEN,
    ROLE_LAST_STREAM_NORM, /* see `enum stream_role` */
    ROLE_LAST_STREAM_PROBE,
    ROLE_LAST_STREAM_RATER,
    ROLE_LAST_STREAM_BIASES,
    ROLE_LAST_STREAM_SCALES,
    ROLE_OUTPUT_NORM,
    ROLE_OUTPUT,
    ROLE_ROPE_DIVISORS, /* each divides one pair's frequency, in global layers */

    /* Once in a layer: the mixer. */
    ROLE_MIXER_STREAM_NORM,
    ROLE_MIXER_STREAM_PROBE,
    ROLE_MIXER_STREAM_RATER,
    ROLE_MIXER_STREAM_BIASES,
    ROLE_MIXER_STREAM_SCALES,
    ROLE_ATTENTION_NORM,
    ROLE_QUERY_DOWN, /* to the low rank that ROLE_QUERY then reads */
    ROLE_QUERY_DOWN_NORM,
    ROLE_LATENT,
    ROLE_LATENT_NORM,
    ROLE_HEAD_GATE,  /* its sigmoid multiplies the heads' output */
    ROLE_POOL_VALUE, /* these four make the entries of a compressed layer */
    ROLE_POOL_GATE,
    ROLE_POOL_BIASES,
    ROLE_POOL_NORM,
    ROLE_INDEX_KEY, /* and these four the indexer's keys, which may be pooled likewise */
    ROLE_INDEX_POOL_GATE,
    ROLE_INDEX_POOL_BIASES,
    ROLE_INDEX_KEY_NORM,
    ROLE_INDEX_KEY_BIAS, /* of that norm */
    ROLE_INDEX_WEIGHTS,  /* of its heads */
    ROLE_QUERY,
    ROLE_QUERY_BIAS,
    ROLE_QUERY_NORM,
    ROLE_KEY,
    ROLE_KEY_BIAS,
    ROLE_KEY_NORM,
    ROLE_VALUE,
    ROLE_VALUE_BIAS,
    ROLE_QUERY_TAPS,
    ROLE_KEY_TAPS,
    ROLE_VALUE_TAPS,
    ROLE_RELATION, /* gives each head the vector of a `struct relation` */
    ROLE_RELATION_TABLE,
    ROLE_INDEX_QUERY,
    ROLE_KEY_UP,       /* for each head, from the latent vector; transposed */
    ROLE_VALUE_UP,     /* the same, not transposed */
    ROLE_KEY_VALUE_UP, /* both in one, neither transposed */
    ROLE_SINKS,
    ROLE_HEADS_DOWN, /* to the low rank that ROLE_ATTENTION_OUTPUT then reads */
    ROLE_ATTENTION_OUTPUT,
    ROLE_ATTENTION_OUTPUT_BIAS,
    ROLE_DELTA_INPUTS,
    ROLE_DELTA_GATE,
    ROLE_DELTA_STRENGTH,
    ROLE_DELTA_DECAY_DOWN, /* to the low rank that ROLE_DELTA_DECAY then reads */
    ROLE_DELTA_DECAY,
    ROLE_DELTA_TAPS,
    ROLE_DELTA_RATES,
    ROLE_DELTA_DECAY_BIAS,
    ROLE_DELTA_NORM,
    ROLE_DELTA_OUTPUT,
    ROLE_MIXER_OUTPUT_NORM,
    ROLE_MIXER_TAPS,

    /* Once in a layer: the FFN. */
    ROLE_FFN_STREAM_NORM,
    ROLE_FFN_STREAM_PROBE,
    ROLE_FFN_STREAM_RATER,
    ROLE_FFN_STREAM_BIASES,
    ROLE_FFN_STREAM_SCALES,
    ROLE_FFN_NORM,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    ROLE_FFN_SCALE,     /* multiplies its output */
    ROLE_EXPERTS_INPUT, /* to the experts' own width */
    ROLE_ROUTER_NORM,
    ROLE_ROUTER,
    ROLE_ROUTER_BIAS,
    ROLE_CHOICE_BIAS,   /* sways which experts are chosen, but not their weights */
    ROLE_CHOICE_TABLE,  /* each token's experts */
    ROLE_EXPERT_SCALES, /* each multiplies one expert's weight */
    ROLE_ROUTER_SCALE,  /* multiplies all weights */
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
    ROLE_EXPERTS_OUTPUT, /* back from the experts' own width */
    ROLE_FFN_OUTPUT_NORM,
    ROLE_FFN_TAPS,
    ROLE_LAYER_SCALE,

    /* Once for each expert of a layer. */
    ROLE_EXPERT_GATE,
    ROLE_EXPERT_UP,
    ROLE_EXPERT_DOWN,
    ROLE_COUNT,
    FIRST_LAYER_ROLE = ROLE_MIXER_STREAM_NORM,
    FIRST_EXPERT_ROLE = ROLE_EXPERT_GATE,
    NO_ROLE = ROLE_EMBEDDING, /* where one role names another, as none names this */
};

/* What weighs the residual streams for a block or for the output, counted from the first such role. Streams that pile
 * up are scored by the first two, of which the norm is optional. Those that mix with each other have the rest. */
enum stream_role { STREAM_NORM, STREAM_PROBE, STREAM_RATER, STREAM_BIASES, STREAM_SCALES, STREAM_ROLE_COUNT };

enum role_use {
    USE_VECTOR, /* widened to F32 while the model loads */
    USE_ROWS,   /* read a row at a time, when needed */
    USE_TABLE,  /* the same, but whole numbers: see `struct stored_matrix` */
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

static inline bool role_is_of_indexer(enum role role)
{
    return role == ROLE_INDEX_QUERY || (role >= ROLE_INDEX_KEY && role <= ROLE_INDEX_WEIGHTS);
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

/* A dense matrix may be so many equal groups of rows, each of which multiplies an input of its own. */
uint32_t role_group_count(const struct shape *shape, enum role role);
