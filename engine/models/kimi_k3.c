/* Kimi-K3: three layers of the delta net, decaying by channel, to one of gated latent attention without positions.
 * Residual streams pile up, and the routed experts work at half the width. */
#include "engine/blocks/blocks.h"
#include "engine/models/latent.h"
#include "engine/models/layer_kinds.h"

#define LINEAR "linear_attn_config."
enum { DECAY_FLOOR = -5 };

static const struct setting settings[] = {
    {{"", "num_key_value_heads"}, FIELD(kv_head_count), .limit = HEAD_LIMIT},
    {{"kda.head_dim", LINEAR "head_dim"}, FIELD(delta.size), .limit = WIDTH_LIMIT},
    {{NULL, LINEAR "num_heads"}, FIELD(delta.value_count), .limit = HEAD_LIMIT},
    {{"attn_res.block_size", "attn_res_block_size"}, FIELD(streams.period), .limit = LAYER_LIMIT},
    {{"expert_latent_length", "routed_expert_hidden_size"}, FIELD(expert_width), .limit = WIDTH_LIMIT},
    {{NULL, "num_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},
    {{NULL, "num_experts_per_token"}, FIELD(top_k), .limit = EXPERT_LIMIT},
    {{NULL, "num_shared_experts"}, FIELD(shared_count), .limit = TOP_K_LIMIT, .optional = true},
    {{NULL, "num_expert_group"}, FIELD(group_count), .limit = EXPERT_GROUP_LIMIT},
    {{NULL, "moe_renormalize"}, FIELD(renormalize), .limit = 1},
    LATENT_SETTINGS,
    MIXTURE_SETTINGS,
    {.type = FIELD_NONE},
};

#define ALWAYS(kind, value) kind, .harmless_number = (value), .is_required = true

static const struct feature features[] = {
    {{NULL, "hidden_act"}, "an activation other than Kimi-K3's", ONLY_TEXT("situ")},
    {{"activation.situ_beta", "activation_situ_beta"},
     "gates capped at other than 4",
     ALWAYS(SETTING_REAL, SITU_GATE_CAP)},
    {{"activation.situ_linear_beta", "activation_situ_linear_beta"},
     "values capped at other than 25",
     ALWAYS(SETTING_REAL, SITU_UP_CAP)},
    {{"kda.gate_lower_bound", LINEAR "gate_lower_bound"},
     "decay that is not bounded by -5",
     ALWAYS(SETTING_REAL, DECAY_FLOOR)},
    {{"ssm.conv_kernel", LINEAR "short_conv_kernel_size"},
     "a convolution of other than 4 taps",
     .harmless_number = DELTA_TAPS},
    {{NULL, LINEAR "use_full_rank_gate"}, "a gate of low rank", SETTING_FLAG, .harmless_number = true},
    {{NULL, "mla_use_nope"}, "RoPE", SETTING_FLAG, .harmless_number = true},
    {{NULL, "mla_use_output_gate"}, "attention without a gate", SETTING_FLAG, .harmless_number = true},
    {{NULL, "latent_moe_use_norm"}, "experts without a norm", SETTING_FLAG, .harmless_number = true},
    {{NULL, "moe_router_activation_func"}, "a router other than sigmoid", ONLY_TEXT("sigmoid")},
    {{NULL, "moe_layer_freq"}, "dense layers after the first with experts", .harmless_number = 1},
    {.description = NULL},
};

#define MOE LAYER "block_sparse_moe."

/* GGUF has the product of a stream's norm and probe. */
static const struct tensor_name names[] = {
    {NAME(ROLE_LAST_STREAM_NORM, ALONE, NULL, "model.output_attn_res_norm.weight")},
    {NAME(ROLE_LAST_STREAM_PROBE, ALONE, "output_res_score.weight", NULL)},
    {NAME(ROLE_LAST_STREAM_PROBE, ONE_ROW, NULL, "model.output_attn_res_proj.weight")},
    {NAME(ROLE_MIXER_STREAM_NORM, ALONE, NULL, LAYER "self_attention_res_norm.weight")},
    {NAME(ROLE_MIXER_STREAM_PROBE, ALONE, "blk.#.attn_res_score.weight", NULL)},
    {NAME(ROLE_MIXER_STREAM_PROBE, ONE_ROW, NULL, LAYER "self_attention_res_proj.weight")},
    {NAME(ROLE_FFN_STREAM_NORM, ALONE, NULL, LAYER "mlp_res_norm.weight")},
    {NAME(ROLE_FFN_STREAM_PROBE, ALONE, "blk.#.ffn_res_score.weight", NULL)},
    {NAME(ROLE_FFN_STREAM_PROBE, ONE_ROW, NULL, LAYER "mlp_res_proj.weight")},

    {NAME(ROLE_EXPERTS_INPUT, ALONE, "blk.#.ffn_routed_down.weight", MOE "routed_expert_down_proj.weight")},
    {NAME(ROLE_ROUTER, ALONE, NULL, MOE "gate.weight")},
    {NAME(ROLE_CHOICE_BIAS, ALONE, NULL, MOE "gate.e_score_correction_bias")},
    {NAME(ROLE_SHARED_GATE, ALONE, NULL, MOE "shared_experts.gate_proj.weight")},
    {NAME(ROLE_SHARED_UP, ALONE, NULL, MOE "shared_experts.up_proj.weight")},
    {NAME(ROLE_SHARED_DOWN, ALONE, NULL, MOE "shared_experts.down_proj.weight")},
    {NAME(ROLE_EXPERTS_OUTPUT_NORM, ALONE, "blk.#.ffn_routed_norm.weight", MOE "routed_expert_norm.weight")},
    {NAME(ROLE_EXPERTS_OUTPUT, ALONE, "blk.#.ffn_routed_up.weight", MOE "routed_expert_up_proj.weight")},
    {NAME(ROLE_EXPERT_GATE, ALONE, NULL, MOE "experts.#.w1.weight")},
    {NAME(ROLE_EXPERT_UP, ALONE, NULL, MOE "experts.#.w3.weight")},
    {NAME(ROLE_EXPERT_DOWN, ALONE, NULL, MOE "experts.#.w2.weight")},

    LATENT_NAMES,
    {NAME(ROLE_HEAD_GATE, ALONE, "blk.#.attn_gate.weight", ATTENTION "g_proj.weight")},

    {NAME(ROLE_QUERY, ALONE, "blk.#.attn_q.weight", ATTENTION "q_proj.weight"), .is_local = true},
    {NAME(ROLE_QUERY_TAPS, DEPTHWISE, "blk.#.ssm_conv1d_q.weight", ATTENTION "q_conv1d.weight"),
     .conversion = TRANSPOSED},
    {NAME(ROLE_KEY_TAPS, DEPTHWISE, "blk.#.ssm_conv1d_k.weight", ATTENTION "k_conv1d.weight"),
     .conversion = TRANSPOSED},
    {NAME(ROLE_VALUE_TAPS, DEPTHWISE, "blk.#.ssm_conv1d_v.weight", ATTENTION "v_conv1d.weight"),
     .conversion = TRANSPOSED},
    {NAME(ROLE_DELTA_GATE, ALONE, "blk.#.ssm_g.weight", ATTENTION "g_proj.weight")},
    {NAME(ROLE_DELTA_STRENGTH, ALONE, "blk.#.ssm_beta.weight", ATTENTION "b_proj.weight")},
    {NAME(ROLE_DELTA_DECAY_DOWN, ALONE, "blk.#.ssm_f_a.weight", ATTENTION "f_a_proj.weight")},
    {NAME(ROLE_DELTA_DECAY, ALONE, "blk.#.ssm_f_b.weight", ATTENTION "f_b_proj.weight")},
    {NAME(ROLE_DELTA_RATES, ALONE, "blk.#.ssm_a", NULL)},
    {NAME(ROLE_DELTA_RATES, PADDED, NULL, ATTENTION "A_log"), .conversion = NEGATED_EXP},
    {NAME(ROLE_DELTA_DECAY_BIAS, ALONE, "blk.#.ssm_dt.bias", ATTENTION "dt_bias")},
    {NAME(ROLE_DELTA_NORM, ALONE, "blk.#.ssm_norm.weight", ATTENTION "o_norm.weight")},
    {NAME(ROLE_DELTA_OUTPUT, ALONE, "blk.#.attn_output.weight", ATTENTION "o_proj.weight")},
    {0},
};

#define KV_HEADS "attention.head_count_kv" /* of each layer; 0 for the delta net */

static void read_more(const struct reading *reading, struct shape *shape)
{
    latent_read(reading, shape);
    if (reading->naming.format == FORMAT_SAFETENSORS) {
        read_local_numbers(reading, LINEAR "kda_layers", 1, shape);
        return;
    }
    const double *counts = layer_numbers(reading, KV_HEADS, shape);
    for (uint32_t layer = 0; counts && layer < shape->layer_count; layer++)
        layer_set_local(shape, layer, counts[layer] == 0);
}

static void write_more(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    latent_write(writer, naming, shape);
    if (naming->format == FORMAT_GGUF) {
        write_layer_numbers(writer, naming, KV_HEADS, (int32_t[]){1, 0}, shape, &shape->local_layers);
        return;
    }
    write_numbers_of_layers(writer, naming, LINEAR "kda_layers", 1, shape, true);
    write_numbers_of_layers(writer, naming, LINEAR "full_attn_layers", 1, shape, false);
}

static void complete(enum format format, struct shape *shape)
{
    latent_complete(format, shape);
    shape->unturned = shape->gated_heads = shape->narrows_experts = true;
    shape->delta.key_count = shape->delta.value_count =
        shape->delta.value_count ? shape->delta.value_count : shape->head_count;
    shape->delta.decay_floor = DECAY_FLOOR;
    if (shape->streams.period)
        shape->streams.count = 1 + (uint32_t)divide_up(shape->layer_count, shape->streams.period);
    if (shape->global_period && shape->layer_count)
        layer_set_local(shape, shape->layer_count - 1, false);
}

#define DEFAULTS                                                                                            \
    SIGMOID_ROUTER, .layer_count = 93, .width = 7168, .vocabulary_size = 163840, .context_length = 1 << 20, \
                    .norm_epsilon = 1e-5f, .head_count = 96, .dense_width = 33792, .top_k = 16

static const struct preset presets[] = {
    {"tiny",
     .shape = {TINY_LATENT, .global_period = 2, .delta.size = 64, .streams.period = 3, .expert_width = 512,
               .shared_count = 2, .top_k = 4},
     .wrapped = true},
    {"kimi-k3",
     {DEFAULTS, .global_period = 4, .latent = {1536, 512, .plain_size = 128}, .rope.dimensions = 64, .value_size = 128,
      .delta.size = 128, .streams.period = 12, .dense_layer_count = 1, .ffn_width = 3072, .expert_width = 3584,
      .expert_count = 896, .shared_count = 2},
     .published = true,
     .wrapped = true},
    {0},
};

const struct family kimi_k3_family = {
    .name = "kimi-k3",
    .architectures = {"kimi-k3", "kimi_linear|kimi_k3"},
    .class_name = "KimiLinearForCausalLM",
    .wrapper = {"kimi_k3", "KimiK3ForConditionalGeneration", "language_model.model.", "language_model."},
    .has_experts = true,
    .global_mixer = MIXER_LATENT,
    .local_mixer = MIXER_DELTA,
    .activation = ACTIVATION_SITU,
    .defaults[FORMAT_SAFETENSORS] = {DEFAULTS},
    .settings = settings,
    .features = features,
    .names = names,
    .presets = presets,
    .read = read_more,
    .write = write_more,
    .complete = complete,
    .run_layer = piling_layer,
};
