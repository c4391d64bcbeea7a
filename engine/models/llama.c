/* Llama, whose layers are the ordinary ones, and Mixtral, which is Llama with experts. */
#include "engine/blocks/blocks.h"
#include "engine/models/family.h"

#define TINY TINY_SHAPE, .head_count = 8, .kv_head_count = 2, .ffn_width = 512
#define LLAMA_7B .layer_count = 32, .width = 4096, .vocabulary_size = 32000, .head_count = 32

static const struct preset llama_presets[] = {
    {"tiny", .shape = {TINY}},
    {"tiny-llama3", .shape = {TINY, .rope.scaling = ROPE_LLAMA3, .rope.factor = 8, .rope.original_context = 64,
                              .rope.low_frequency_factor = 1, .rope.high_frequency_factor = 4}},
    {"smollm2-135m",
     {.layer_count = 30,
      .width = 576,
      .vocabulary_size = 49152,
      .context_length = 8192,
      .norm_epsilon = 1e-5f,
      .head_count = 9,
      .kv_head_count = 3,
      .rope.theta = 1e5,
      .ffn_width = 1536},
     .tied = true,
     .published = true},
    {0},
};

const struct family llama_family = {
    .name = "llama",
    .architectures = {"llama", "llama"},
    .class_name = "LlamaForCausalLM",
    .pairings = {PAIR_ADJACENT, PAIR_HALVES},
    .defaults[FORMAT_SAFETENSORS] = {LLAMA_7B, .context_length = 2048, .norm_epsilon = 1e-6f, .ffn_width = 11008},
    .presets = llama_presets,
    .run_layer = ordinary_layer,
};

#define MOE LAYER "block_sparse_moe."

static const struct tensor_name mixtral_names[] = {
    {NAME(ROLE_ROUTER, ALONE, NULL, MOE "gate.weight")},
    {NAME(ROLE_EXPERT_GATE, ALONE, NULL, MOE "experts.#.w1.weight")},
    {NAME(ROLE_EXPERT_UP, ALONE, NULL, MOE "experts.#.w3.weight")},
    {NAME(ROLE_EXPERT_DOWN, ALONE, NULL, MOE "experts.#.w2.weight")},
    {0},
};

#define TINY_MIXTRAL TINY, .expert_count = 16, .top_k = 2, .renormalize = true
#define MIXTRAL_8X7B                                                                                               \
    LLAMA_7B, .norm_epsilon = 1e-5f, .kv_head_count = 8, .rope.theta = 1e6, .ffn_width = 14336, .expert_count = 8, \
              .top_k = 2, .renormalize = true

static const struct preset mixtral_presets[] = {
    {"tiny", .shape = {TINY_MIXTRAL}},
    {"tiny-linear", .shape = {TINY_MIXTRAL, .rope.scaling = ROPE_LINEAR, .rope.factor = 4}},
    {"mixtral-8x7b", {MIXTRAL_8X7B, .context_length = 32768}, .published = true},
    {0},
};

const struct family mixtral_family = {
    .name = "mixtral",
    .architectures = {"llama", "mixtral"},
    .class_name = "MixtralForCausalLM",
    .has_experts = true,
    .pairings = {PAIR_ADJACENT, PAIR_HALVES},
    .defaults[FORMAT_GGUF] = {.renormalize = true},
    .defaults[FORMAT_SAFETENSORS] = {MIXTRAL_8X7B, .context_length = 131072},
    .names = mixtral_names,
    .presets = mixtral_presets,
    .run_layer = ordinary_layer,
};
