/* Qwen3-MoE: ordinary layers that norm each head's query and key. */
#include "engine/blocks/blocks.h"
#include "engine/models/family.h"

static const struct setting settings[] = {
    {{"expert_feed_forward_length", "moe_intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {{"expert_weights_norm", "norm_topk_prob"}, FIELD(renormalize), .limit = 1},
    {.type = FIELD_NONE},
};

#define QWEN3_HEADS .head_size = 128, .rope.theta = 1e6, .renormalize = true
#define TINY \
    TINY_SHAPE, QWEN3_HEADS, .head_count = 4, .kv_head_count = 2, .ffn_width = 256, .expert_count = 32, .top_k = 4
#define PUBLISHED                                                                                               \
    QWEN3_HEADS, .vocabulary_size = 151936, .context_length = 40960, .norm_epsilon = 1e-6f, .kv_head_count = 4, \
                 .expert_count = 128, .top_k = 8

static const struct preset presets[] = {
    {"tiny", .shape = {TINY}},
    {"tiny-yarn", .shape = {TINY, .rope.scaling = ROPE_YARN, .rope.factor = 32, .rope.original_context = 256}},
    {"qwen3-30b-a3b",
     {PUBLISHED, .layer_count = 48, .width = 2048, .head_count = 32, .ffn_width = 768},
     .published = true},
    {"qwen3-235b-a22b",
     {PUBLISHED, .layer_count = 94, .width = 4096, .head_count = 64, .ffn_width = 1536},
     .published = true},
    {0},
};

const struct family qwen3moe_family = {
    .name = "qwen3moe",
    .architectures = {"qwen3moe", "qwen3_moe"},
    .class_name = "Qwen3MoeForCausalLM",
    .has_experts = true,
    .qk_norm = QK_NORM_PER_HEAD,
    .pairings = {PAIR_HALVES, PAIR_HALVES},
    .defaults[FORMAT_GGUF] = {.renormalize = true},
    .defaults[FORMAT_SAFETENSORS] = {.layer_count = 24,
                                     .width = 2048,
                                     .vocabulary_size = 151936,
                                     .context_length = 32768,
                                     .norm_epsilon = 1e-6f,
                                     .head_count = 32,
                                     .kv_head_count = 4,
                                     .ffn_width = 768,
                                     .expert_count = 128,
                                     .top_k = 8},
    .settings = settings,
    .presets = presets,
    .run_layer = ordinary_layer,
};
