/* granite-MoE: ordinary layers, with four constants that scale what flows between them. */
#include "engine/blocks/blocks.h"
#include "engine/models/family.h"

static const struct setting settings[] = {
    {{"embedding_scale", "embedding_multiplier"}, FIELD(embedding_scale), .limit = SCALE_LIMIT},
    {{"attention.scale", "attention_multiplier"}, FIELD(score_scale), .limit = SCALE_LIMIT},
    {{"residual_scale", "residual_multiplier"}, FIELD(residual_scale), .limit = SCALE_LIMIT},
    {{"logit_scale", "logits_scaling"}, FIELD(logit_scale), .limit = SCALE_LIMIT, .inverted = true},
    {.type = FIELD_NONE},
};

#define MOE LAYER "block_sparse_moe."

static const struct tensor_name names[] = {
    {NAME(ROLE_ROUTER, ALONE, NULL, MOE "router.layer.weight")},
    {NAME(ROLE_EXPERT_GATE, FUSED_FIRST, NULL, MOE "input_linear.weight")},
    {NAME(ROLE_EXPERT_UP, FUSED_SECOND, NULL, MOE "input_linear.weight")},
    {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, MOE "output_linear.weight")},
    /* As transformers 5 names them in memory, and saves them if told to. */
    {NAME(ROLE_ROUTER, ALONE, NULL, MOE "router.weight")},
    {NAME(ROLE_EXPERT_GATE, FUSED_FIRST, NULL, MOE "experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_UP, FUSED_SECOND, NULL, MOE "experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, MOE "experts.down_proj")},
    {0},
};

#define GRANITE_3                                                                                                  \
    .rope.theta = 1.5e6, .expert_count = 32, .renormalize = true, .embedding_scale = 12, .score_scale = 1.0f / 64, \
    .residual_scale = 0.22f, .logit_scale = 1.0f / 6

static const struct preset presets[] = {
    {"tiny", {TINY_SHAPE, GRANITE_3, .head_count = 4, .kv_head_count = 2, .ffn_width = 256, .top_k = 4}, .tied = true},
    {"granite-3.1-1b-a400m",
     {GRANITE_3, .layer_count = 24, .width = 1024, .vocabulary_size = 49155, .context_length = 131072,
      .norm_epsilon = 1e-6f, .head_count = 16, .kv_head_count = 8, .ffn_width = 512, .top_k = 8},
     .tied = true,
     .published = true},
    {0},
};

const struct family granitemoe_family = {
    .name = "granitemoe",
    .architectures = {"granitemoe", "granitemoe"},
    .class_name = "GraniteMoeForCausalLM",
    .has_experts = true,
    .pairings = {PAIR_ADJACENT, PAIR_HALVES},
    .defaults[FORMAT_GGUF] = {.renormalize = true},
    .defaults[FORMAT_SAFETENSORS] = {.layer_count = 32,
                                     .width = 4096,
                                     .vocabulary_size = 32000,
                                     .context_length = 2048,
                                     .norm_epsilon = 1e-6f,
                                     .head_count = 32,
                                     .ffn_width = 11008,
                                     .expert_count = 8,
                                     .top_k = 2,
                                     .renormalize = true,
                                     .score_scale = 1},
    .settings = settings,
    .names = names,
    .presets = presets,
    .run_layer = ordinary_layer,
};
