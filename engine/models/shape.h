/* A model's hyperparameters. Nothing here depends on a file format. */
#pragma once

#include "kernels/ops.h"

enum { LAYER_LIMIT = 1 << 12, TOP_K_LIMIT = 64, EXPERT_GROUP_LIMIT = 64 };

/* How a layer looks at earlier tokens. The first three are global: what they keep grows with the context. The others
 * are local, and keep a state of fixed size. */
enum mixer { MIXER_ATTENTION, MIXER_LATENT, MIXER_COMPRESSED, MIXER_WINDOW, MIXER_DELTA };

/* MIXER_COMPRESSED has a window and, in most layers, an entry for every so many positions. */
enum { FINE_RATIO = 4, COARSE_RATIO = 128 };

enum qk_norm { QK_NORM_NONE, QK_NORM_PER_HEAD, QK_NORM_WHOLE };

enum rope_scaling { ROPE_PLAIN, ROPE_LINEAR, ROPE_YARN, ROPE_LLAMA3 };

/* How a router rates experts, numbered as in GGUF. */
enum { RATING_SOFTMAX = 1, RATING_SIGMOID = 2, RATING_ROOT = 4 };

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

struct layer_set {
    uint64_t bits[LAYER_LIMIT / 64];
};

static inline bool set_has(const struct layer_set *set, uint32_t layer)
{
    return set->bits[layer / 64] >> layer % 64 & 1;
}

static inline void set_put(struct layer_set *set, uint32_t layer, bool is_member)
{
    set->bits[layer / 64] ^= (uint64_t)(is_member != set_has(set, layer)) << layer % 64;
}

uint32_t set_count(const struct layer_set *set, uint32_t layer_count);

struct shape {
    uint32_t layer_count, width, vocabulary_size, context_length;
    uint32_t draft_layer_count;    /* after the others; the first is the MTP head */
    uint32_t true_vocabulary_size; /* if not 0, the tokens from this one on are padding, and never sampled */
    float norm_epsilon;

    enum mixer global_mixer, local_mixer;
    uint32_t global_period; /* unless the local layers are listed, the last of so many is global */
    struct layer_set local_layers;
    struct layer_set compressed_layers; /* finely if they have an indexer, and otherwise coarsely */
    struct layer_set indexed_layers;    /* in MIXER_LATENT the others see what the last of these chose */

    uint32_t head_count, kv_head_count, head_size, value_size;
    enum qk_norm qk_norm;
    bool gated_heads;    /* each has a gate for its output; but for MIXER_LATENT, it follows the head's query */
    bool normed_values;  /* in each head, without weights */
    bool keys_as_values; /* global layers make both from one projection */
    bool unturned;       /* there is no RoPE */
    bool convolves;      /* keys, values and each block's output get a short convolution added */
    bool is_mtp;         /* it is another model's MTP head */
    struct rope rope;
    struct {
        uint32_t span, kv_head_count, head_size;
        uint32_t reach; /* as that of the relation */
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
    struct {
        uint32_t head_count, size, top_k;
        uint32_t period; /* unless they are listed, the first `lead` layers have one, and then the last of so many */
        uint32_t lead;
    } index;
    struct {
        uint32_t group_count, rank; /* each group of heads goes to that rank by itself */
    } heads_down;
    struct {
        uint32_t reach;      /* of the scores that depend on distance, in global layers */
        uint32_t gain_floor; /* beyond so many tokens, their scores are multiplied by 1 + gain · ln(tokens / floor) */
        float gain;
    } relation;
    struct {
        uint32_t count;  /* of residual streams; 0 for the ordinary one */
        uint32_t period; /* a new one starts after so many layers; if 0, all are there and mix with each other */
        uint32_t round_count;
        float epsilon;
    } streams;

    enum activation activation;
    uint32_t ffn_width;                      /* of each expert, or of a dense model's FFN */
    uint32_t dense_layer_count, dense_width; /* the first layers of a mixture may have no experts */
    uint32_t shared_count, shared_width;     /* of the FFN that every token takes beside its experts */
    uint32_t rival_count;        /* if not 0, that FFN is so many, which the router weighs with the chosen experts */
    uint32_t expert_width;       /* of the routed experts' input and output */
    bool narrows_experts;        /* those have projections to that width and back */
    uint32_t hashed_layer_count; /* the first layers may look their experts up by token */
    bool separate_inputs;        /* that FFN, the router and the experts each have a norm */
    uint32_t expert_count;       /* 0 in a dense model */
    uint32_t top_k;
    uint32_t rating;
    uint32_t group_count, top_groups; /* experts are chosen within the best groups */
    bool renormalize;                 /* the chosen experts' weights are divided by their sum */

    /* Each multiplies: the embedding, attention scores, the chosen experts' weights, a block's output before it is
     * added, and the logits. */
    float embedding_scale, score_scale, expert_scale, residual_scale, logit_scale;
    float logit_cap; /* 0 if there is none */
};

static inline uint32_t unpadded_vocabulary_size(const struct shape *shape)
{
    return shape->true_vocabulary_size ? MIN(shape->true_vocabulary_size, shape->vocabulary_size)
                                       : shape->vocabulary_size;
}

static inline bool layer_is_local(const struct shape *shape, uint32_t layer)
{
    return set_has(&shape->local_layers, layer);
}

static inline void layer_set_local(struct shape *shape, uint32_t layer, bool is_local)
{
    set_put(&shape->local_layers, layer, is_local);
}

static inline enum mixer layer_mixer(const struct shape *shape, uint32_t layer)
{
    return layer_is_local(shape, layer) ? shape->local_mixer : shape->global_mixer;
}

/* Positions for each entry that a layer with MIXER_LATENT or MIXER_COMPRESSED keeps; 0 if it keeps none. */
static inline uint32_t entry_ratio(const struct shape *shape, uint32_t layer)
{
    if (shape->global_mixer != MIXER_COMPRESSED)
        return 1;
    return !set_has(&shape->compressed_layers, layer) ? 0
           : set_has(&shape->indexed_layers, layer)   ? FINE_RATIO
                                                      : COARSE_RATIO;
}

/* Of what is pooled into entries of that size. Fine groups overlap. */
static inline uint32_t pooled_width(uint32_t ratio, uint32_t size)
{
    return ratio == FINE_RATIO ? 2 * size : ratio == COARSE_RATIO ? size : 0;
}

static inline bool has_indexers(const struct shape *shape)
{
    return set_count(&shape->indexed_layers, shape->layer_count) > 0;
}

/* The heads of a layer with MIXER_ATTENTION or MIXER_WINDOW. */
struct head_shape {
    uint32_t kv_head_count, head_size;
    const struct rope *rope;
    uint32_t reach;
};

static inline struct head_shape head_shape_of(const struct shape *shape, enum mixer mixer)
{
    if (mixer == MIXER_WINDOW)
        return (struct head_shape){shape->window.kv_head_count, shape->window.head_size, &shape->window.rope,
                                   shape->window.reach};
    return (struct head_shape){shape->kv_head_count, shape->head_size, &shape->rope, shape->relation.reach};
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

/* The logits that a router gives for a token. */
static inline uint32_t router_width(const struct shape *shape)
{
    return shape->expert_count + shape->rival_count;
}

/* The outputs of shared FFNs that a token has. */
static inline uint32_t shared_part_count(const struct shape *shape)
{
    return shape->shared_width ? MAX(shape->rival_count, 1) : 0;
}

/* Of the FFN in a layer without experts. */
static inline uint32_t dense_ffn_width(const struct shape *shape)
{
    return shape->expert_count == 0 ? shape->ffn_width : shape->dense_layer_count ? shape->dense_width : 0;
}

/* What an MTP head takes of a position: every residual stream, or the only one after the final norm. */
static inline uint32_t hidden_state_width(const struct shape *shape)
{
    return MAX(shape->streams.count, 1) * shape->width;
}

/* 1 + 0.1 · gain · ln(factor) under YaRN, and otherwise 1. */
double yarn_magnitude(const struct rope *rope, double gain);
