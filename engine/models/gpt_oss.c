/* gpt-oss: every other layer sees a window. Heads have sinks, and all matrices within layers have biases. */
#include "engine/blocks/blocks.h"
#include "engine/models/family.h"

static const struct setting settings[] = {
    {{"attention.sliding_window", "sliding_window"}, FIELD(window.span), .limit = CONTEXT_LIMIT},
    {{"rope.freq_base_swa", NULL}, FIELD(window.rope.theta), .limit = UINT32_MAX, .unwritten = true},
    {{"expert_feed_forward_length", NULL}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {.type = FIELD_NONE},
};

static const struct feature features[] = {
    {{NULL, "attention_bias"}, "attention without biases", SETTING_FLAG, .harmless_number = true},
    {{NULL, "swiglu_limit"}, "activations clamped at other than 7", SETTING_REAL, .harmless_number = ACTIVATION_CLAMP},
    {.description = NULL},
};

#define ATTENTION LAYER "self_attn."
#define EXPERTS LAYER "mlp.experts."

static const struct tensor_name names[] = {
    {NAME(ROLE_QUERY_BIAS, ALONE, "blk.#.attn_q.bias", ATTENTION "q_proj.bias")},
    {NAME(ROLE_KEY_BIAS, ALONE, "blk.#.attn_k.bias", ATTENTION "k_proj.bias")},
    {NAME(ROLE_VALUE_BIAS, ALONE, "blk.#.attn_v.bias", ATTENTION "v_proj.bias")},
    {NAME(ROLE_ATTENTION_OUTPUT_BIAS, ALONE, "blk.#.attn_output.bias", ATTENTION "o_proj.bias")},
    {NAME(ROLE_SINKS, ALONE, "blk.#.attn_sinks.weight", ATTENTION "sinks")},
    {NAME(ROLE_FFN_NORM, ALONE, "blk.#.post_attention_norm.weight", NULL)},
    {NAME(ROLE_ROUTER, ALONE, NULL, LAYER "mlp.router.weight")},
    {NAME(ROLE_ROUTER_BIAS, ALONE, "blk.#.ffn_gate_inp.bias", LAYER "mlp.router.bias")},

    {NAME(ROLE_EXPERTS_GATE_BIAS, ALONE, "blk.#.ffn_gate_exps.bias", NULL)},
    {NAME(ROLE_EXPERTS_UP_BIAS, ALONE, "blk.#.ffn_up_exps.bias", NULL)},
    {NAME(ROLE_EXPERTS_GATE_BIAS, ALONE, NULL, EXPERTS "gate_up_proj_bias"), .conversion = EVEN_ITEMS},
    {NAME(ROLE_EXPERTS_UP_BIAS, ALONE, NULL, EXPERTS "gate_up_proj_bias"), .conversion = ODD_ITEMS},
    {NAME(ROLE_EXPERTS_DOWN_BIAS, ALONE, "blk.#.ffn_down_exps.bias", EXPERTS "down_proj_bias")},
    {NAME(ROLE_EXPERT_GATE, WOVEN_FIRST, NULL, EXPERTS "gate_up_proj"), .in_blocks = true},
    {NAME(ROLE_EXPERT_UP, WOVEN_SECOND, NULL, EXPERTS "gate_up_proj"), .in_blocks = true},
    {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, EXPERTS "down_proj"), .in_blocks = true},
    {0},
};

static void complete(enum format format, struct shape *shape)
{
    (void)format;
    double own_theta = shape->window.rope.theta;
    shape->window.rope = shape->rope;
    shape->window.rope.theta = own_theta > 0 ? own_theta : shape->rope.theta;
    shape->renormalize = true;
}

#define GPT_OSS \
    .global_period = 2, .head_size = 64, .rope.theta = 150000, .rope.scaling = ROPE_YARN, .rope.factor = 32, .top_k = 4
#define PUBLISHED                                                                                       \
    GPT_OSS, .width = 2880, .vocabulary_size = 201088, .context_length = 131072, .norm_epsilon = 1e-5f, \
             .head_count = 64, .kv_head_count = 8, .window.span = 128, .rope.original_context = 4096,   \
             .ffn_width = 2880
#define SHAPE_120B PUBLISHED, .layer_count = 36, .expert_count = 128

static const struct preset presets[] = {
    {"tiny", .shape = {TINY_SHAPE, GPT_OSS, .head_count = 8, .kv_head_count = 2, .window.span = 24,
                       .rope.original_context = 256, .rope.unrounded = true, .ffn_width = 256, .expert_count = 32}},
    {"gpt-oss-20b", {PUBLISHED, .layer_count = 24, .expert_count = 32, .rope.unrounded = true}, .published = true},
    {"gpt-oss-120b", {SHAPE_120B, .rope.unrounded = true}, .published = true},
    {0},
};

const struct family gpt_oss_family = {
    .name = "gpt-oss",
    .architectures = {"gpt-oss", "gpt_oss"},
    .class_name = "GptOssForCausalLM",
    .has_experts = true,
    .local_mixer = MIXER_WINDOW,
    .activation = ACTIVATION_CLAMPED,
    .pairings = {PAIR_HALVES, PAIR_HALVES},
    .defaults[FORMAT_GGUF] = {.global_period = 2},
    .defaults[FORMAT_SAFETENSORS] = {SHAPE_120B},
    .settings = settings,
    .features = features,
    .names = names,
    .presets = presets,
    .complete = complete,
    .run_layer = ordinary_layer,
};
