/* Inkling: five windowed layers to a global one. In place of RoPE, scores depend on distance, and keys, values and each
 * block's output pass a short convolution. The router weighs two shared experts along with the chosen ones. */
#include "engine/blocks/blocks.h"
#include "engine/models/layer_kinds.h"
#include "engine/pass.h"

/* In the original config intermediate_size is the experts' width, and in transformers' the dense layers'. */
static const struct setting settings[] = {
    {{NULL, "model_max_length|max_position_embeddings|model_max_length"},
     FIELD(context_length),
     .limit = CONTEXT_LIMIT},
    {{"unpadded_vocab_size", "unpadded_vocab_size"},
     FIELD(true_vocabulary_size),
     .limit = VOCABULARY_LIMIT,
     .optional = true},
    {{"logit_scale_denom", "logits_mup_width_multiplier"}, FIELD(logit_scale), .limit = SCALE_LIMIT, .inverted = true},
    {{"", "num_key_value_heads"}, FIELD(kv_head_count), .limit = HEAD_LIMIT},
    {{NULL, "swa_num_key_value_heads"}, FIELD(window.kv_head_count), .limit = HEAD_LIMIT},
    {{NULL, "swa_head_dim"}, FIELD(window.head_size), .limit = WIDTH_LIMIT},
    {{"attention.sliding_window", "sliding_window_size"}, FIELD(window.span), .limit = CONTEXT_LIMIT},
    {{"rel_extent", "rel_extent"}, FIELD(relation.reach), .limit = WIDTH_LIMIT},
    {{"rel_extent_swa", NULL}, FIELD(window.reach), .limit = WIDTH_LIMIT},
    {{"log_scaling_n_floor", "log_scaling_n_floor"},
     FIELD(relation.gain_floor),
     .limit = CONTEXT_LIMIT,
     .optional = true},
    {{"log_scaling_alpha", "log_scaling_alpha"}, FIELD(relation.gain), .limit = SCALE_LIMIT, .optional = true},
    {{"", ""}, FIELD(rope.theta), .limit = 0},
    {{"", ""}, FIELD(rope.dimensions), .limit = 0},

    {{"dense_block_count", "dense_mlp_idx"}, FIELD(dense_layer_count), .limit = LAYER_LIMIT, .optional = true},
    {{"feed_forward_length", "dense_intermediate_size|intermediate_size|dense_intermediate_size"},
     FIELD(dense_width),
     .limit = WIDTH_LIMIT},
    {{"expert_feed_forward_length", "intermediate_size|moe_intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {{NULL, "n_routed_experts|num_local_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},
    {{"expert_shared_count", "n_shared_experts"}, FIELD(rival_count), .limit = TOP_K_LIMIT},
    {{"expert_weights_scale", "route_scale"}, FIELD(expert_scale), .limit = SCALE_LIMIT},
    {.type = FIELD_NONE},
};

#define IS(value) SETTING_FLAG, .harmless_number = (value)

static const struct feature features[] = {
    {{"d_rel", "d_rel"}, "other than 16 values for distance", .harmless_number = RELATION_SIZE},
    {{"shortconv_kernel", "sconv_kernel_size|conv_kernel_size"},
     "a convolution of other than 4 taps",
     .harmless_number = CONVOLUTION_TAPS},
    {{"expert_gating_func", NULL}, "a router other than sigmoid", .harmless_number = RATING_SIGMOID},
    {{NULL, "gate_activation"}, "a router other than sigmoid", ONLY_TEXT("sigmoid")},
    {{NULL, "norm_after_topk"}, "weights that are not divided by their sum", IS(true)},
    {{NULL, "shared_expert_sink"}, "shared experts that the router does not weigh", IS(true)},
    {{NULL, "use_sconv"}, "no convolutions", IS(true)},
    {{NULL, "use_embed_norm"}, "an embedding without a norm", IS(true)},
    {{NULL, "use_gate_bias"}, "a router without a bias", IS(true)},
    {{NULL, "use_global_scale"}, "FFNs without a scale", IS(true)},
    {.description = NULL},
};

/* The original's name comes first, and then that of transformers, unless it is the common one. */
#define BLOCK "model.llm.layers.#."
/* clang-format off */
#define TAPS(role, gguf, original, renamed) \
    {NAME(role, ALONE, "blk.#.shortconv_" gguf ".weight", NULL), .conversion = TRANSPOSED}, \
    {NAME(role, DEPTHWISE, NULL, BLOCK original "_sconv.weight"), .conversion = TRANSPOSED}, \
    {NAME(role, DEPTHWISE, NULL, LAYER renamed "_sconv.conv1d.weight"), .conversion = TRANSPOSED}
#define EITHER(role, gguf, original, renamed) {NAME(role, ALONE, gguf, original)}, {NAME(role, ALONE, NULL, renamed)}
/* clang-format on */

static const struct tensor_name names[] = {
    EITHER(ROLE_EMBEDDING, NULL, "model.llm.embed.weight", "model.embed_tokens.weight"),
    EITHER(ROLE_EMBEDDING_NORM, "token_embd_norm.weight", "model.llm.embed_norm.weight", "model.embed_norm.weight"),
    {NAME(ROLE_EMBEDDING_NORM, ALONE, NULL, "model.embed_tokens.embed_norm.weight")},
    EITHER(ROLE_OUTPUT_NORM, NULL, "model.llm.norm.weight", "model.norm.weight"),
    {NAME(ROLE_OUTPUT, ALONE, NULL, "model.llm.unembed.weight")},

    EITHER(ROLE_ATTENTION_NORM, NULL, BLOCK "attn_norm.weight", LAYER "input_layernorm.weight"),
    {NAME(ROLE_QUERY, ALONE, NULL, BLOCK "attn.wq_du.weight")},
    {NAME(ROLE_KEY, ALONE, NULL, BLOCK "attn.wk_dv.weight")},
    {NAME(ROLE_VALUE, ALONE, NULL, BLOCK "attn.wv_dv.weight")},
    EITHER(ROLE_QUERY_NORM, NULL, BLOCK "attn.q_norm.weight", LAYER "self_attn.q_norm.weight"),
    EITHER(ROLE_KEY_NORM, NULL, BLOCK "attn.k_norm.weight", LAYER "self_attn.k_norm.weight"),
    TAPS(ROLE_KEY_TAPS, "k", "attn.k", "self_attn.k"),
    TAPS(ROLE_VALUE_TAPS, "v", "attn.v", "self_attn.v"),
    EITHER(ROLE_RELATION, "blk.#.attn_r.weight", BLOCK "attn.wr_du.weight", LAYER "self_attn.r_proj.weight"),
    {NAME(ROLE_RELATION_TABLE, ALONE, "blk.#.attn_rel_proj.weight", BLOCK "attn.rel_logits_proj.proj"),
     .conversion = MIRRORED},
    {NAME(ROLE_RELATION_TABLE, ALONE, NULL, LAYER "self_attn.rel_logits_proj.proj"), .conversion = MIRRORED},
    {NAME(ROLE_ATTENTION_OUTPUT, ALONE, NULL, BLOCK "attn.wo_ud.weight")},
    TAPS(ROLE_MIXER_TAPS, "attn", "attn", "attn"),

    EITHER(ROLE_FFN_NORM, NULL, BLOCK "mlp_norm.weight", LAYER "post_attention_layernorm.weight"),
    {NAME(ROLE_GATE, WOVEN_FIRST, NULL, BLOCK "mlp.w13_dn.weight")},
    {NAME(ROLE_UP, WOVEN_SECOND, NULL, BLOCK "mlp.w13_dn.weight")},
    {NAME(ROLE_DOWN, ALONE, NULL, BLOCK "mlp.w2_md.weight")},
    EITHER(ROLE_FFN_SCALE, "blk.#.ffn_gscale.weight", BLOCK "mlp.global_scale", LAYER "mlp.global_scale"),
    {NAME(ROLE_ROUTER, ALONE, NULL, BLOCK "mlp.gate.weight")},
    EITHER(ROLE_CHOICE_BIAS, "blk.#.exp_probs_b.bias", BLOCK "mlp.gate.bias", LAYER "mlp.gate.e_score_correction_bias"),
    EITHER(ROLE_ROUTER_SCALE, "blk.#.ffn_gscale.weight", BLOCK "mlp.gate.global_scale", LAYER "mlp.gate.global_scale"),
    {NAME(ROLE_SHARED_GATE, WOVEN_FIRST, NULL, BLOCK "mlp.shared_experts.shared_w13_weight")},
    {NAME(ROLE_SHARED_UP, WOVEN_SECOND, NULL, BLOCK "mlp.shared_experts.shared_w13_weight")},
    {NAME(ROLE_SHARED_GATE, ALONE, NULL, LAYER "mlp.shared_experts.gate_proj")},
    {NAME(ROLE_SHARED_UP, ALONE, NULL, LAYER "mlp.shared_experts.up_proj")},
    EITHER(ROLE_SHARED_DOWN, NULL, BLOCK "mlp.shared_experts.shared_w2_weight", LAYER "mlp.shared_experts.down_proj"),
    TAPS(ROLE_FFN_TAPS, "mlp", "mlp", "mlp"),
    {NAME(ROLE_EXPERT_GATE, WOVEN_FIRST, NULL, BLOCK "mlp.experts.w13_weight")},
    {NAME(ROLE_EXPERT_UP, WOVEN_SECOND, NULL, BLOCK "mlp.experts.w13_weight")},
    {NAME(ROLE_EXPERT_GATE, FUSED_FIRST, NULL, LAYER "mlp.experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_UP, FUSED_SECOND, NULL, LAYER "mlp.experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, BLOCK "mlp.experts.w2_weight")},
    {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, LAYER "mlp.experts.down_proj")},
    {0},
};

#define LOCAL_LAYERS "local_layer_ids"

static void read_more(const struct reading *reading, struct shape *shape)
{
    if (reading->naming.format == FORMAT_GGUF) {
        read_kv_head_list(reading, shape);
        return;
    }
    struct layer_set dense_layers = {0};
    if (read_layer_words(reading, "mlp_layer_types", (const char *[]){"sparse", "dense"}, shape, &dense_layers))
        shape->dense_layer_count = set_count(&dense_layers, shape->layer_count);
    read_local_numbers(reading, LOCAL_LAYERS, 0, shape);
}

static void write_more(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    if (naming->format == FORMAT_GGUF) {
        write_window_lists(writer, naming, shape);
        return;
    }
    write_numbers_of_layers(writer, naming, LOCAL_LAYERS, 0, shape, true);
    write_count(writer, naming, "swa_num_attention_heads", shape->head_count);
}

static void complete(enum format format, struct shape *shape)
{
    (void)format;
    shape->unturned = shape->convolves = shape->renormalize = true;
    shape->rating = RATING_SIGMOID;
    shape->shared_width = shape->rival_count * shape->ffn_width;
    shape->score_scale = 1 / (float)MAX(shape->head_size, 1);
    if (shape->window.reach == 0)
        shape->window.reach = shape->window.span;
}

static status run_layer(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    if (layer == 0)
        normalize(pass, 0, ROLE_EMBEDDING_NORM, work->residual, work->residual);
    TRY(mixer_block(pass, layer, error));
    convolve(pass, layer, ROLE_MIXER_TAPS, PART_MIXER_TAIL, work->update);
    accumulate(pass, work->residual, work->update, 1);

    TRY(feed_forward(pass, layer, error));
    convolve(pass, layer, ROLE_FFN_TAPS, PART_FFN_TAIL, work->update);
    accumulate(pass, work->residual, work->update, 1);
    return OK;
}

#define BOTH .logit_scale = 1 / 24.0f, .rival_count = 2, .expert_scale = 8, .relation.gain = 0.1f
#define INKLING                                                                                                   \
    BOTH, .layer_count = 66, .width = 6144, .vocabulary_size = 201024, .norm_epsilon = 1e-6f, .global_period = 6, \
          .head_count = 64, .kv_head_count = 8, .head_size = 128, .window = {512, 16, .head_size = 128},          \
          .relation.reach = 1024, .dense_width = 24576, .ffn_width = 3072, .expert_count = 256, .top_k = 6

static const struct preset presets[] = {
    {"tiny",
     .shape = {TINY_SHAPE, BOTH, .global_period = 2, .head_count = 4, .kv_head_count = 1, .head_size = 64,
               .window = {24, 2, .head_size = 64}, .relation.reach = 40, .relation.gain_floor = 8,
               .dense_layer_count = 1, .dense_width = 512, .ffn_width = 256, .expert_count = 32, .top_k = 4},
     .wrapped = true},
    {"inkling",
     {INKLING, .context_length = 1 << 20, .true_vocabulary_size = 200058, .relation.gain_floor = 128000,
      .dense_layer_count = 2},
     .published = true,
     .wrapped = true},
    {0},
};

const struct family inkling_family = {
    .name = "inkling",
    .architectures = {"inkling", "inkling_text|inkling_mm_model"},
    .class_name = "InklingForCausalLM",
    .wrapper = {"inkling_mm_model", "InklingForConditionalGeneration", "model.", ""},
    .has_experts = true,
    .local_mixer = MIXER_WINDOW,
    .layer_types = {"hybrid", "hybrid_sliding"},
    .qk_norm = QK_NORM_PER_HEAD,
    .defaults[FORMAT_SAFETENSORS] = {INKLING, .context_length = 131072},
    .settings = settings,
    .features = features,
    .names = names,
    .presets = presets,
    .read = read_more,
    .write = write_more,
    .complete = complete,
    .run_layer = run_layer,
};
