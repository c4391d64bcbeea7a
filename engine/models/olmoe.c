/* OLMoE: ordinary layers that norm the whole query and key, and leave the chosen experts' weights as they are. */
#include "engine/blocks/blocks.h"
#include "engine/models/family.h"

static const struct setting settings[] = {
    {{"expert_weights_norm", "norm_topk_prob"}, FIELD(renormalize), .limit = 1},
    {.type = FIELD_NONE},
};

#define OLMOE_7B                                                                                               \
    .layer_count = 16, .width = 2048, .vocabulary_size = 50304, .context_length = 4096, .norm_epsilon = 1e-5f, \
    .head_count = 16, .expert_count = 64, .top_k = 8

static const struct preset presets[] = {
    {"tiny", .shape = {TINY_SHAPE, .head_count = 4, .ffn_width = 256, .expert_count = 32, .top_k = 4}},
    {"olmoe-1b-7b", {OLMOE_7B, .ffn_width = 1024}, .published = true},
    {0},
};

const struct family olmoe_family = {
    .name = "olmoe",
    .architectures = {"olmoe", "olmoe"},
    .class_name = "OlmoeForCausalLM",
    .has_experts = true,
    .qk_norm = QK_NORM_WHOLE,
    .pairings = {PAIR_HALVES, PAIR_HALVES},
    .defaults[FORMAT_SAFETENSORS] = {OLMOE_7B, .ffn_width = 2048},
    .settings = settings,
    .presets = presets,
    .run_layer = ordinary_layer,
};
