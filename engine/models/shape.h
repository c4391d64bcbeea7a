/* A model's hyperparameters, and the roles that its tensors play. Nothing here depends on a file format. */
#pragma once

#include "kernels/ops.h"

enum { TOP_K_LIMIT = 64 };

enum qk_norm { QK_NORM_NONE, QK_NORM_PER_HEAD, QK_NORM_WHOLE };

enum rope_scaling { ROPE_PLAIN, ROPE_LINEAR, ROPE_YARN, ROPE_LLAMA3 };

struct rope {
    enum rope_pairing pairing;
    uint32_t dimensions; /* of each head that turn */
    double theta;
    enum rope_scaling scaling;
    double factor;
    uint32_t original_context;
    double beta_fast, beta_slow;                        /* YaRN */
    double low_frequency_factor, high_frequency_factor; /* Llama 3 */
    double magnitude;                                   /* multiplies sines and cosines */
};

struct shape {
    uint32_t layer_count, width, vocabulary_size, context_length;
    float norm_epsilon;

    uint32_t head_count, kv_head_count, head_size;
    enum qk_norm qk_norm;
    struct rope rope;

    uint32_t ffn_width;    /* of each expert, or of the dense FFN */
    uint32_t expert_count; /* 0 in a dense model */
    uint32_t top_k;
    bool renormalize; /* the chosen experts' weights are divided by their sum */

    /* Each multiplies: the embedding, attention scores, a block's output before it is added, and the logits. */
    float embedding_scale, score_scale, residual_scale, logit_scale;
};

enum role {
    /* Once in a model. */
    ROLE_EMBEDDING,
    ROLE_OUTPUT_NORM,
    ROLE_OUTPUT,
    ROLE_ROPE_DIVISORS, /* optional; each divides one pair's frequency */
    /* Once in each layer. */
    ROLE_ATTENTION_NORM,
    ROLE_QUERY,
    ROLE_KEY,
    ROLE_VALUE,
    ROLE_QUERY_NORM,
    ROLE_KEY_NORM,
    ROLE_ATTENTION_OUTPUT,
    ROLE_FFN_NORM,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    ROLE_ROUTER,
    /* Once for each expert of each layer. */
    ROLE_EXPERT_GATE,
    ROLE_EXPERT_UP,
    ROLE_EXPERT_DOWN,
    ROLE_COUNT,
    FIRST_LAYER_ROLE = ROLE_ATTENTION_NORM,
    FIRST_EXPERT_ROLE = ROLE_EXPERT_GATE,
};
