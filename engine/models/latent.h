/* What the families with latent attention share. */
#pragma once

#include "engine/models/keys.h"

/* Older files have only the second key. In newer ones it holds the size of the latent vector. */
#define TRUE_LENGTH(part) "attention." part "_length_mla|attention." part "_length|attention." part "_length_mla"

#define ATTENTION LAYER "self_attn."

/* clang-format off */
#define LATENT_SETTINGS                                                                                               \
    {{"attention.q_lora_rank", "q_lora_rank"}, FIELD(latent.query_rank), .limit = WIDTH_LIMIT, .optional = true},     \
    {{"attention.kv_lora_rank", "kv_lora_rank"}, FIELD(latent.rank), .limit = WIDTH_LIMIT},                           \
    {{TRUE_LENGTH("key"), ""}, FIELD(head_size), .limit = WIDTH_LIMIT},                                               \
    {{TRUE_LENGTH("value"), "v_head_dim"}, FIELD(value_size), .limit = WIDTH_LIMIT},                                  \
    {{NULL, "qk_nope_head_dim"}, FIELD(latent.plain_size), .limit = WIDTH_LIMIT},                                     \
    {{NULL, "qk_rope_head_dim"}, FIELD(rope.dimensions), .limit = WIDTH_LIMIT},                                       \
    {{"", ROPE_KEY("attention_factor")}, FIELD(rope.magnitude), .limit = SCALE_LIMIT, .unwritten = true},             \
    {{NULL, ROPE_KEY("mscale")}, FIELD(rope.magnitude_gain), .limit = SCALE_LIMIT, .optional = true},                 \
    {{NULL, ROPE_KEY("mscale_all_dim")}, FIELD(rope.score_gain), .limit = SCALE_LIMIT, .optional = true},             \
    {{"rope.scaling.yarn_log_multiplier", NULL}, FIELD(rope.score_gain), .limit = SCALE_LIMIT, .optional = true,      \
     .in_tenths = true}

/* Dense first layers, a shared expert, and a sigmoid router. */
#define MIXTURE_SETTINGS                                                                                              \
    {{"leading_dense_block_count", "first_k_dense_replace"}, FIELD(dense_layer_count), .limit = LAYER_LIMIT,          \
     .optional = true},                                                                                               \
    {{"feed_forward_length", "intermediate_size"}, FIELD(dense_width), .limit = WIDTH_LIMIT},                         \
    {{"expert_feed_forward_length", "moe_intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},                \
    {{NULL, "n_routed_experts|num_local_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},                       \
    {{"expert_shared_count", "n_shared_experts"}, FIELD(shared_count), .limit = TOP_K_LIMIT, .optional = true},       \
    {{"expert_gating_func", NULL}, FIELD(rating), .limit = UINT8_MAX},                                                \
    {{"expert_group_count", "n_group"}, FIELD(group_count), .limit = EXPERT_GROUP_LIMIT},                             \
    {{"expert_group_used_count", "topk_group"}, FIELD(top_groups), .limit = EXPERT_GROUP_LIMIT},                      \
    {{"expert_weights_norm", "norm_topk_prob"}, FIELD(renormalize), .limit = 1},                                      \
    {{"expert_weights_scale", "routed_scaling_factor"}, FIELD(expert_scale), .limit = SCALE_LIMIT}

#define LATENT_FEATURES                                                                                               \
    {{NULL, "scoring_func"}, "a router other than sigmoid", ONLY_TEXT("sigmoid")},                                    \
    {{NULL, "topk_method"}, "another way to choose experts", ONLY_TEXT("noaux_tc")},                                  \
    {{NULL, "moe_layer_freq"}, "dense layers after the first with experts", .harmless_number = 1},                    \
    {{NULL, "rope_interleave"}, "RoPE by halves", SETTING_FLAG, .harmless_number = true}

#define LATENT_NAMES                                                                                                  \
    {NAME(ROLE_QUERY_DOWN, ALONE, "blk.#.attn_q_a.weight", ATTENTION "q_a_proj.weight")},                             \
    {NAME(ROLE_QUERY_DOWN_NORM, ALONE, "blk.#.attn_q_a_norm.weight", ATTENTION "q_a_layernorm.weight")},              \
    {NAME(ROLE_QUERY, ALONE, "blk.#.attn_q_b.weight", ATTENTION "q_b_proj.weight")},                                  \
    {NAME(ROLE_LATENT, ALONE, "blk.#.attn_kv_a_mqa.weight", ATTENTION "kv_a_proj_with_mqa.weight")},                  \
    {NAME(ROLE_LATENT_NORM, ALONE, "blk.#.attn_kv_a_norm.weight", ATTENTION "kv_a_layernorm.weight")},                \
    {NAME(ROLE_KEY_UP, ALONE, "blk.#.attn_k_b.weight", NULL)},                                                        \
    {NAME(ROLE_VALUE_UP, ALONE, "blk.#.attn_v_b.weight", NULL)},                                                      \
    {NAME(ROLE_KEY_VALUE_UP, ALONE, "blk.#.attn_kv_b.weight", ATTENTION "kv_b_proj.weight")},                         \
    {NAME(ROLE_CHOICE_BIAS, ALONE, "blk.#.exp_probs_b.bias", LAYER "mlp.gate.e_score_correction_bias")}

/* For presets. */
#define SIGMOID_ROUTER .rating = RATING_SIGMOID, .renormalize = true
#define TINY_LATENT                                                                                                   \
    TINY_SHAPE, SIGMOID_ROUTER, .head_count = 4, .latent = {192, 128, .plain_size = 64}, .rope.dimensions = 32,       \
    .value_size = 96, .dense_layer_count = 1, .dense_width = 512, .ffn_width = 256, .expert_count = 32
/* clang-format on */

/* The functions of `struct family`. */
void latent_read(const struct reading *reading, struct shape *shape);
void latent_write(struct writer *writer, const struct naming *naming, const struct shape *shape);
void latent_complete(enum format format, struct shape *shape);
