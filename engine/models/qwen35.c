/* Qwen3.5, 3.6 and 3.8, with experts and without: three layers of the gated delta net to one of gated attention. */
#include <math.h>

#include "engine/blocks/blocks.h"
#include "engine/models/keys.h"
#include "engine/models/mtp.h"

/* clang-format off */
#define MIXER_SETTINGS                                                                                                \
    {{"full_attention_interval", "full_attention_interval"}, FIELD(global_period), .limit = LAYER_LIMIT,              \
     .optional = true},                                                                                               \
    {{NULL, "partial_rotary_factor|" ROPE_KEY("partial_rotary_factor")}, FIELD(rope.head_share), .limit = 1},         \
    {{"ssm.group_count", "linear_num_key_heads"}, FIELD(delta.key_count), .limit = HEAD_LIMIT},                       \
    {{"ssm.time_step_rank", "linear_num_value_heads"}, FIELD(delta.value_count), .limit = HEAD_LIMIT},                \
    {{"ssm.state_size", "linear_key_head_dim"}, FIELD(delta.size), .limit = WIDTH_LIMIT}
/* clang-format on */

static const struct setting dense_settings[] = {MIXER_SETTINGS, {.type = FIELD_NONE}};

static const struct setting moe_settings[] = {
    MIXER_SETTINGS,
    {{NULL, "num_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},
    {{"expert_feed_forward_length", "moe_intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {{"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
     FIELD(shared_width),
     .limit = WIDTH_LIMIT},
    {.type = FIELD_NONE},
};

static const struct feature features[] = {
    {{"ssm.conv_kernel", "linear_conv_kernel_dim"},
     "a convolution of other than 4 taps",
     .harmless_number = DELTA_TAPS},
    {{NULL, "attn_output_gate"}, "attention without a gate", SETTING_FLAG, .harmless_number = true},
    {{NULL, "output_gate_type"},
     "a delta net gated by other than SiLU",
     .harmless_number = NAN,
     .harmless_text = "swish|silu"},
    {.description = NULL},
};

#define DELTA LAYER "linear_attn."

static const struct tensor_name names[] = {
    {NAME(ROLE_FFN_NORM, ALONE, "blk.#.post_attention_norm.weight", NULL)},
    {NAME(ROLE_FFN_NORM, ALONE, NULL, LAYER "post_attention_layernorm.weight"), .conversion = PLUS_ONE},
    {NAME(ROLE_ATTENTION_NORM, ALONE, NULL, LAYER "input_layernorm.weight"), .conversion = PLUS_ONE},
    {NAME(ROLE_QUERY_NORM, ALONE, NULL, LAYER "self_attn.q_norm.weight"), .conversion = PLUS_ONE},
    {NAME(ROLE_KEY_NORM, ALONE, NULL, LAYER "self_attn.k_norm.weight"), .conversion = PLUS_ONE},
    {NAME(ROLE_OUTPUT_NORM, ALONE, NULL, "model.norm.weight"), .conversion = PLUS_ONE},

    {NAME(ROLE_DELTA_INPUTS, ALONE, "blk.#.attn_qkv.weight", DELTA "in_proj_qkv.weight")},
    {NAME(ROLE_DELTA_GATE, ALONE, "blk.#.attn_gate.weight", DELTA "in_proj_z.weight")},
    {NAME(ROLE_DELTA_DECAY, ALONE, "blk.#.ssm_alpha.weight", DELTA "in_proj_a.weight")},
    {NAME(ROLE_DELTA_STRENGTH, ALONE, "blk.#.ssm_beta.weight", DELTA "in_proj_b.weight")},
    {NAME(ROLE_DELTA_TAPS, ALONE, "blk.#.ssm_conv1d.weight", NULL), .conversion = TRANSPOSED},
    {NAME(ROLE_DELTA_TAPS, DEPTHWISE, NULL, DELTA "conv1d.weight"), .conversion = TRANSPOSED},
    {NAME(ROLE_DELTA_RATES, ALONE, "blk.#.ssm_a", NULL)},
    {NAME(ROLE_DELTA_RATES, ALONE, NULL, DELTA "A_log"), .conversion = NEGATED_EXP},
    {NAME(ROLE_DELTA_DECAY_BIAS, ALONE, "blk.#.ssm_dt.bias", DELTA "dt_bias")},
    {NAME(ROLE_DELTA_NORM, ALONE, "blk.#.ssm_norm.weight", DELTA "norm.weight")},
    {NAME(ROLE_DELTA_OUTPUT, ALONE, "blk.#.ssm_out.weight", DELTA "out_proj.weight")},

    {NAME(ROLE_SHARED_WEIGHT, ALONE, "blk.#.ffn_gate_inp_shexp.weight", LAYER "mlp.shared_expert_gate.weight")},
    {NAME(ROLE_SHARED_GATE, ALONE, NULL, LAYER "mlp.shared_expert.gate_proj.weight")},
    {NAME(ROLE_SHARED_UP, ALONE, NULL, LAYER "mlp.shared_expert.up_proj.weight")},
    {NAME(ROLE_SHARED_DOWN, ALONE, NULL, LAYER "mlp.shared_expert.down_proj.weight")},
    {NAME(ROLE_EXPERT_GATE, FUSED_FIRST, NULL, LAYER "mlp.experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_UP, FUSED_SECOND, NULL, LAYER "mlp.experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, LAYER "mlp.experts.down_proj")},
    {0},
};

static const struct tensor_name mtp_names[] = {
    {NAME(ROLE_NEXT_NORM, ALONE, NULL, "mtp.pre_fc_norm_embedding.weight"), .conversion = PLUS_ONE},
    {NAME(ROLE_HIDDEN_NORM, ALONE, NULL, "mtp.pre_fc_norm_hidden.weight"), .conversion = PLUS_ONE},
    {NAME(ROLE_JOIN, ALONE, NULL, "mtp.fc.weight")},
    {NAME(ROLE_OUTPUT_NORM, ALONE, NULL, "mtp.norm.weight"), .conversion = PLUS_ONE},
    {0},
};

static const struct mtp_style mtp_styles[] = {
    {FORMAT_GGUF, NULL, nextn_names}, {FORMAT_SAFETENSORS, "mtp.layers.0", mtp_names}, {0}};

static void complete(enum format format, struct shape *shape)
{
    shape->gated_heads = shape->renormalize = true;
    shape->delta.keys_cycle = format == FORMAT_GGUF; /* its converter reorders all that goes by value head */
}

/* Text does not depend on the sections of RoPE, which tell an image's axes apart. */
static void write_more(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    if (naming->format == FORMAT_SAFETENSORS) {
        write_count(writer, naming, "linear_value_head_dim", shape->delta.size);
        return;
    }
    write_count(writer, naming, "ssm.inner_size", shape->delta.value_count * shape->delta.size);
    writer_integers(writer, first_key(naming, "rope.dimension_sections").text, (int32_t[]){11, 11, 10, 0}, 4);
}

#define TINY                                                                                                  \
    TINY_SHAPE, .global_period = 2, .head_count = 4, .kv_head_count = 2, .head_size = 128, .rope.theta = 1e7, \
                .rope.head_share = 0.25, .delta = {2, 4, .size = 64}, .ffn_width = 256
#define TINY_MOE TINY, .expert_count = 32, .top_k = 4, .shared_width = 512
#define QWEN35 \
    .vocabulary_size = 248320, .norm_epsilon = 1e-6f, .global_period = 4, .head_size = 256, .rope.head_share = 0.25
#define PUBLISHED QWEN35, .context_length = 262144, .rope.theta = 1e7
#define SHAPE_35B                                                                                           \
    .layer_count = 40, .width = 2048, .head_count = 16, .kv_head_count = 2, .delta = {16, 32, .size = 128}, \
    .ffn_width = 512, .expert_count = 256, .top_k = 8, .shared_width = 512
#define SHAPE_9B                                                                                            \
    .layer_count = 32, .width = 4096, .head_count = 16, .kv_head_count = 4, .delta = {16, 32, .size = 128}, \
    .ffn_width = 12288
#define SHAPE_27B                                                                                           \
    .layer_count = 64, .width = 5120, .head_count = 24, .kv_head_count = 4, .delta = {16, 48, .size = 128}, \
    .ffn_width = 17408

static const struct preset moe_presets[] = {
    {"tiny", .shape = {TINY_MOE}},
    {"tiny-yarn", .shape = {TINY_MOE, .rope.scaling = ROPE_YARN, .rope.factor = 32, .rope.original_context = 256}},
    {"qwen3.6-35b-a3b", {PUBLISHED, SHAPE_35B}, .published = true, .wrapped = true},
    {0},
};

static const struct preset dense_presets[] = {
    {"tiny", .shape = {TINY}},
    {"qwen3.5-9b", {PUBLISHED, SHAPE_9B}, .published = true, .wrapped = true},
    {"qwen3.8-27b", {PUBLISHED, SHAPE_27B}, .published = true, .wrapped = true},
    {0},
};

#define BOTH                                                                                                  \
    .local_mixer = MIXER_DELTA, .qk_norm = QK_NORM_PER_HEAD, .pairings = {PAIR_HALVES, PAIR_HALVES},          \
    .defaults[FORMAT_GGUF] = {.global_period = 4}, .features = features, .names = names, .write = write_more, \
    .mtp_styles = mtp_styles, .complete = complete, .run_layer = ordinary_layer

const struct family qwen35moe_family = {
    BOTH,
    .name = "qwen35moe",
    .architectures = {"qwen35moe", "qwen3_5_moe_text|qwen3_5_moe"},
    .class_name = "Qwen3_5MoeForCausalLM",
    .wrapper = {"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", "model.language_model.", ""},
    .has_experts = true,
    .defaults[FORMAT_SAFETENSORS] = {QWEN35, SHAPE_35B, .context_length = 32768},
    .settings = moe_settings,
    .presets = moe_presets,
};

const struct family qwen35_family = {
    BOTH,
    .name = "qwen35",
    .architectures = {"qwen35", "qwen3_5_text|qwen3_5"},
    .class_name = "Qwen3_5ForCausalLM",
    .wrapper = {"qwen3_5", "Qwen3_5ForConditionalGeneration", "model.language_model.", ""},
    .defaults[FORMAT_SAFETENSORS] = {QWEN35, SHAPE_9B, .context_length = 32768},
    .settings = dense_settings,
    .presets = dense_presets,
};
