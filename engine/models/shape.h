/* A model's hyperparameters. Nothing here depends on a file format. */
#pragma once

#include "kernels/ops.h"

enum { LAYER_LIMIT = 1 << 12, TOP_K_LIMIT = 64, EXPERT_GROUP_LIMIT = 64 };

/* How a layer looks at earlier tokens. The first two are global: they keep something of every position. The others are
 * local, and keep a state of fixed size. */
enum mixer { MIXER_ATTENTION, MIXER_LATENT, MIXER_WINDOW, MIXER_DELTA };

enum qk_norm { QK_NORM_NONE, QK_NORM_PER_HEAD, QK_NORM_WHOLE };

enum rope_scaling { ROPE_PLAIN, ROPE_LINEAR, ROPE_YARN, ROPE_LLAMA3 };

/* How a router rates experts, numbered as in GGUF. */
enum { RATING_SOFTMAX = 1, RATING_SIGMOID = 2 };

struct rope {
    enum rope_pairing pairing;
    uint32_t dimensions; /* of each head that turn */
    double head_share;   /* the same, where a file gives it so */
    double moving_share; /* of their pairs; the slowest others stand still */
    double theta;
    enum rope_scaling scaling;
    double factor;
    uint32_t original_context;
    bool unrounded;                                     /* YaRN: the bounds of its ramp */
    double beta_fast, beta_slow;                        /* YaRN */
    double magnitude_gain, score_gain;                  /* YaRN in DeepSeek's form: see yarn_magnitude() */
    double low_frequency_factor, high_frequency_factor; /* Llama 3 */
    double magnitude;                                   /* multiplies sines and cosines */
};

struct shape {
    uint32_t layer_count, width, vocabulary_size, context_length;
    uint32_t draft_layer_count; /* after the others; they predict further tokens, and are not run */
    float norm_epsilon;

    enum mixer global_mixer, local_mixer;
    uint32_t global_period;                  /* unless the local layers are listed, the last of so many is global */
    uint64_t local_layers[LAYER_LIMIT / 64]; /* a bit for each */

    uint32_t head_count, kv_head_count, head_size, value_size;
    enum qk_norm qk_norm;
    bool gated_heads;    /* each head's query is followed by a gate for its output */
    bool normed_values;  /* in each head, without weights */
    bool keys_as_values; /* global layers make both from one projection */
    struct rope rope;
    struct {
        uint32_t span, kv_head_count, head_size;
        struct rope rope;
    } window;
    struct {
        uint32_t query_rank; /* 0 if queries are projected in one step */
        uint32_t rank;
        uint32_t plain_size; /* the part of a head that does not turn */
        float norm_epsilon;
        bool unsplit; /* one matrix expands to both keys and values */
    } latent;
    struct delta_heads delta;

    enum activation activation;
    uint32_t ffn_width;                      /* of each expert, or of a dense model's FFN */
    uint32_t dense_layer_count, dense_width; /* the first layers of a mixture may have no experts */
    uint32_t shared_count, shared_width;     /* of the FFN that every token takes beside its experts */
    bool separate_inputs;                    /* that FFN, the router and the experts each have a norm */
    uint32_t expert_count;                   /* 0 in a dense model */
    uint32_t top_k;
    uint32_t rating;
    uint32_t group_count, top_groups; /* experts are chosen within the best groups */
    bool renormalize;                 /* the chosen experts' weights are divided by their sum */

    /* Each multiplies: the embedding, attention scores, the chosen experts' weights, a block's output before it is
     * added, and the logits. */
    float embedding_scale, score_scale, expert_scale, residual_scale, logit_scale;
    float logit_cap; /* 0 if there is none */
};

static inline bool layer_is_local(const struct shape *shape, uint32_t layer)
{
    return shape->local_layers[layer / 64] >> layer % 64 & 1;
}

static inline void layer_set_local(struct shape *shape, uint32_t layer, bool is_local)
{
    shape->local_layers[layer / 64] ^= (uint64_t)(is_local != layer_is_local(shape, layer)) << layer % 64;
}

static inline enum mixer layer_mixer(const struct shape *shape, uint32_t layer)
{
    return layer_is_local(shape, layer) ? shape->local_mixer : shape->global_mixer;
}

/* How many of the layers before this one are local. */
uint32_t local_layers_before(const struct shape *shape, uint32_t layer);

/* The heads of a layer with MIXER_ATTENTION or MIXER_WINDOW. */
struct head_shape {
    uint32_t kv_head_count, head_size;
    const struct rope *rope;
};

static inline struct head_shape head_shape_of(const struct shape *shape, enum mixer mixer)
{
    if (mixer == MIXER_WINDOW)
        return (struct head_shape){shape->window.kv_head_count, shape->window.head_size, &shape->window.rope};
    return (struct head_shape){shape->kv_head_count, shape->head_size, &shape->rope};
}

/* What MIXER_LATENT keeps of a position: the latent vector, then the part of the key that turns. */
static inline uint32_t latent_key_size(const struct shape *shape)
{
    return shape->latent.rank + shape->rope.dimensions;
}

static inline bool layer_has_experts(const struct shape *shape, uint32_t layer)
{
    return shape->expert_count > 0 && layer >= shape->dense_layer_count;
}

/* The pager, the census and traces know only the layers with experts, and number them from 0. */
static inline uint32_t routed_layer_count(const struct shape *shape)
{
    return shape->expert_count ? shape->layer_count - shape->dense_layer_count : 0;
}

/* Of the FFN in a layer without experts. */
static inline uint32_t dense_ffn_width(const struct shape *shape)
{
    return shape->expert_count == 0 ? shape->ffn_width : shape->dense_layer_count ? shape->dense_width : 0;
}

/* 1 + 0.1 · gain · ln(factor) under YaRN, and otherwise 1. */
double yarn_magnitude(const struct rope *rope, double gain);
