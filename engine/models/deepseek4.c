/* DeepSeek-V4: four residual streams that mix with each other, attention over a window and a compressed past, and
 * first layers that look their experts up by token. */
#include "engine/blocks/blocks.h"
#include "engine/models/layer_kinds.h"
#include "engine/models/mtp.h"

static const struct setting settings[] = {
    {{"attention.q_lora_rank", "q_lora_rank"}, FIELD(latent.query_rank), .limit = WIDTH_LIMIT},
    {{"attention.sliding_window", "sliding_window"}, FIELD(window.span), .limit = CONTEXT_LIMIT},
    {{"attention.output_group_count", "o_groups"}, FIELD(heads_down.group_count), .limit = HEAD_LIMIT},
    {{"attention.output_lora_rank", "o_lora_rank"}, FIELD(heads_down.rank), .limit = WIDTH_LIMIT},
    {{"attention.indexer.head_count", "index_n_heads"}, FIELD(index.head_count), .limit = HEAD_LIMIT},
    {{"attention.indexer.key_length", "index_head_dim"}, FIELD(index.size), .limit = WIDTH_LIMIT},
    {{"attention.indexer.top_k", "index_topk"}, FIELD(index.top_k), .limit = WIDTH_LIMIT},
    {{NULL, "qk_rope_head_dim"}, FIELD(rope.dimensions), .limit = WIDTH_LIMIT},
    {{"rope.freq_base", "rope_theta"}, FIELD(window.rope.theta), .limit = UINT32_MAX},
    {{"attention.compress_rope_freq_base", "compress_rope_theta"}, FIELD(rope.theta), .limit = UINT32_MAX},
    {{"", ROPE_KEY("attention_factor")}, FIELD(rope.magnitude), .limit = SCALE_LIMIT, .unwritten = true},

    {{"hyper_connection.count", "hc_mult"}, FIELD(streams.count), .limit = HEAD_LIMIT},
    {{"hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters"}, FIELD(streams.round_count), .limit = 1000},
    {{"hyper_connection.epsilon", "hc_eps"}, FIELD(streams.epsilon), .limit = 1},

    {{"hash_layer_count", "num_hash_layers"}, FIELD(hashed_layer_count), .limit = LAYER_LIMIT, .optional = true},
    {{"expert_feed_forward_length", "moe_intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {{NULL, "n_routed_experts|num_local_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},
    {{"expert_shared_count", "n_shared_experts"}, FIELD(shared_count), .limit = TOP_K_LIMIT},
    {{"expert_weights_norm", "norm_topk_prob"}, FIELD(renormalize), .limit = 1},
    {{"expert_weights_scale", "routed_scaling_factor"}, FIELD(expert_scale), .limit = SCALE_LIMIT},
    {.type = FIELD_NONE},
};

static const struct feature features[] = {
    {{"expert_gating_func", NULL}, "a router other than the root of softplus", .harmless_number = RATING_ROOT},
    {{NULL, "scoring_func"}, "a router other than the root of softplus", ONLY_TEXT("sqrtsoftplus")},
    {{NULL, "topk_method"}, "another way to choose experts", ONLY_TEXT("noaux_tc")},
    {{"swiglu_clamp_exp", "swiglu_limit"},
     "gates bounded by other than 10",
     SETTING_REAL,
     .harmless_number = ACTIVATION_BOUND},
    {{"swiglu_clamp_shexp", NULL}, "gates bounded by other than 10", SETTING_REAL, .harmless_number = ACTIVATION_BOUND},
    {{NULL, "rope_parameters.compress"}, "RoPE that is not given as in the published config", .harmless_number = NAN},
    {.description = NULL},
};

#define BLOCK "layers.#."
#define COMPRESSOR(role, gguf, safetensors) \
    NAME(role, ALONE, "blk.#.attn_compressor_" gguf ".weight", BLOCK "attn.compressor." safetensors)
#define INDEX_COMPRESSOR(role, gguf, safetensors) \
    NAME(role, ALONE, "blk.#.indexer_compressor_" gguf ".weight", BLOCK "attn.indexer.compressor." safetensors)

static const struct tensor_name names[] = {
    {NAME(ROLE_EMBEDDING, ALONE, NULL, "embed.weight")},
    {NAME(ROLE_LAST_STREAM_RATER, ALONE, "output_hc_fn.weight", "hc_head_fn")},
    {NAME(ROLE_LAST_STREAM_BIASES, ALONE, "output_hc_base.weight", "hc_head_base")},
    {NAME(ROLE_LAST_STREAM_SCALES, ALONE, "output_hc_scale.weight", "hc_head_scale")},
    {NAME(ROLE_OUTPUT_NORM, ALONE, NULL, "norm.weight")},
    {NAME(ROLE_OUTPUT, ALONE, NULL, "head.weight")},

    {NAME(ROLE_MIXER_STREAM_RATER, ALONE, "blk.#.hc_attn_fn.weight", BLOCK "hc_attn_fn")},
    {NAME(ROLE_MIXER_STREAM_BIASES, ALONE, "blk.#.hc_attn_base.weight", BLOCK "hc_attn_base")},
    {NAME(ROLE_MIXER_STREAM_SCALES, ALONE, "blk.#.hc_attn_scale.weight", BLOCK "hc_attn_scale")},
    {NAME(ROLE_ATTENTION_NORM, ALONE, NULL, BLOCK "attn_norm.weight")},
    {NAME(ROLE_QUERY_DOWN, ALONE, "blk.#.attn_q_a.weight", BLOCK "attn.wq_a.weight")},
    {NAME(ROLE_QUERY_DOWN_NORM, ALONE, "blk.#.attn_q_a_norm.weight", BLOCK "attn.q_norm.weight")},
    {NAME(ROLE_QUERY, ALONE, "blk.#.attn_q_b.weight", BLOCK "attn.wq_b.weight")},
    {NAME(ROLE_LATENT, ALONE, "blk.#.attn_kv.weight", BLOCK "attn.wkv.weight")},
    {NAME(ROLE_LATENT_NORM, ALONE, "blk.#.attn_kv_a_norm.weight", BLOCK "attn.kv_norm.weight")},
    {NAME(ROLE_SINKS, ALONE, "blk.#.attn_sinks.weight", BLOCK "attn.attn_sink")},
    {NAME(ROLE_HEADS_DOWN, ALONE, "blk.#.attn_output_a.weight", BLOCK "attn.wo_a.weight")},
    {NAME(ROLE_ATTENTION_OUTPUT, ALONE, "blk.#.attn_output_b.weight", BLOCK "attn.wo_b.weight")},
    {COMPRESSOR(ROLE_POOL_VALUE, "kv", "wkv.weight")},
    {COMPRESSOR(ROLE_POOL_GATE, "gate", "wgate.weight")},
    {COMPRESSOR(ROLE_POOL_BIASES, "ape", "ape")},
    {COMPRESSOR(ROLE_POOL_NORM, "norm", "norm.weight")},
    {INDEX_COMPRESSOR(ROLE_INDEX_KEY, "kv", "wkv.weight")},
    {INDEX_COMPRESSOR(ROLE_INDEX_POOL_GATE, "gate", "wgate.weight")},
    {INDEX_COMPRESSOR(ROLE_INDEX_POOL_BIASES, "ape", "ape")},
    {INDEX_COMPRESSOR(ROLE_INDEX_KEY_NORM, "norm", "norm.weight")},
    {NAME(ROLE_INDEX_WEIGHTS, ALONE, "blk.#.indexer.proj.weight", BLOCK "attn.indexer.weights_proj.weight")},
    {NAME(ROLE_INDEX_QUERY, ALONE, "blk.#.indexer.attn_q_b.weight", BLOCK "attn.indexer.wq_b.weight")},

    {NAME(ROLE_FFN_STREAM_RATER, ALONE, "blk.#.hc_ffn_fn.weight", BLOCK "hc_ffn_fn")},
    {NAME(ROLE_FFN_STREAM_BIASES, ALONE, "blk.#.hc_ffn_base.weight", BLOCK "hc_ffn_base")},
    {NAME(ROLE_FFN_STREAM_SCALES, ALONE, "blk.#.hc_ffn_scale.weight", BLOCK "hc_ffn_scale")},
    {NAME(ROLE_FFN_NORM, ALONE, NULL, BLOCK "ffn_norm.weight")},
    {NAME(ROLE_ROUTER, ALONE, NULL, BLOCK "ffn.gate.weight")},
    {NAME(ROLE_CHOICE_BIAS, ALONE, "blk.#.exp_probs_b.bias", BLOCK "ffn.gate.bias"), .may_be_spare = true},
    {NAME(ROLE_CHOICE_TABLE, ALONE, "blk.#.ffn_gate_tid2eid.weight", BLOCK "ffn.gate.tid2eid")},
    {NAME(ROLE_SHARED_GATE, ALONE, NULL, BLOCK "ffn.shared_experts.w1.weight")},
    {NAME(ROLE_SHARED_UP, ALONE, NULL, BLOCK "ffn.shared_experts.w3.weight")},
    {NAME(ROLE_SHARED_DOWN, ALONE, NULL, BLOCK "ffn.shared_experts.w2.weight")},
    {NAME(ROLE_EXPERT_GATE, ALONE, NULL, BLOCK "ffn.experts.#.w1.weight")},
    {NAME(ROLE_EXPERT_UP, ALONE, NULL, BLOCK "ffn.experts.#.w3.weight")},
    {NAME(ROLE_EXPERT_DOWN, ALONE, NULL, BLOCK "ffn.experts.#.w2.weight")},
    {0},
};

/* llama.cpp gives the head's way out of the streams the names of the model's. */
static const struct tensor_name nextn_stream_names[] = {
    NEXTN_NAMES,
    {NAME(ROLE_LAST_STREAM_RATER, ALONE, "output_hc_fn.weight", NULL)},
    {NAME(ROLE_LAST_STREAM_BIASES, ALONE, "output_hc_base.weight", NULL)},
    {NAME(ROLE_LAST_STREAM_SCALES, ALONE, "output_hc_scale.weight", NULL)},
    {0},
};

/* The original's, which ds4's GGUF keeps. */
static const struct tensor_name mtp_names[] = {
    {NAME(ROLE_NEXT_NORM, ALONE, "mtp.0.enorm.weight", "mtp.0.enorm.weight")},
    {NAME(ROLE_HIDDEN_NORM, ALONE, "mtp.0.hnorm.weight", "mtp.0.hnorm.weight")},
    {NAME(ROLE_JOIN_NEXT, ALONE, "mtp.0.e_proj.weight", "mtp.0.e_proj.weight")},
    {NAME(ROLE_JOIN_HIDDEN, ALONE, "mtp.0.h_proj.weight", "mtp.0.h_proj.weight")},
    {NAME(ROLE_LAST_STREAM_RATER, ALONE, "mtp.0.hc_head_fn.weight", "mtp.0.hc_head_fn")},
    {NAME(ROLE_LAST_STREAM_BIASES, ALONE, "mtp.0.hc_head_base.weight", "mtp.0.hc_head_base")},
    {NAME(ROLE_LAST_STREAM_SCALES, ALONE, "mtp.0.hc_head_scale.weight", "mtp.0.hc_head_scale")},
    {NAME(ROLE_OUTPUT_NORM, ALONE, "mtp.0.norm.weight", "mtp.0.norm.weight")},
    {0},
};

static const struct mtp_style mtp_styles[] = {{FORMAT_GGUF, NULL, nextn_stream_names},
                                              {FORMAT_GGUF, "mtp.0", mtp_names},
                                              {FORMAT_SAFETENSORS, "mtp.0", mtp_names},
                                              {0}};

static const char *const ratio_keys[FORMAT_COUNT] = {"attention.compress_ratios", "compress_ratios"};

static void read_ratios(const struct reading *reading, struct shape *shape)
{
    const char *spelling = ratio_keys[reading->naming.format];
    struct key key = first_key(&reading->naming, spelling);
    if (!checkpoint_has(reading->checkpoint, key.text))
        OBJECT(reading->objections, "The setting %s is missing.", key.text);
    const double *ratios = layer_numbers(reading, spelling, shape);
    for (uint32_t layer = 0; ratios && layer < shape->layer_count; layer++) {
        set_put(&shape->compressed_layers, layer, ratios[layer] != 0);
        set_put(&shape->indexed_layers, layer, ratios[layer] == FINE_RATIO);
        if (ratios[layer] != 0 && ratios[layer] != FINE_RATIO && ratios[layer] != COARSE_RATIO) {
            OBJECT(reading->objections, "The setting %s has %g; this family has 0, %d and %d.", key.text, ratios[layer],
                   FINE_RATIO, COARSE_RATIO);
            return;
        }
    }
}

/* Some GGUFs declare a head that they neither hold nor count among their blocks, the last of which is then a layer. */
static void read_more(const struct reading *reading, struct shape *shape)
{
    struct naming naming = reading->naming;
    struct spelled_name last = spell_name(&naming, role_name(&naming, ROLE_ATTENTION_NORM, 0), shape->layer_count, 0);
    if (naming.format == FORMAT_GGUF && checkpoint_tensor(reading->checkpoint, last.text) &&
        !mtp_naming_of(&naming, shape, reading->checkpoint)) {
        shape->layer_count = MIN(shape->layer_count + shape->draft_layer_count, LAYER_LIMIT);
        shape->draft_layer_count = 0;
    }
    read_ratios(reading, shape);
}

static void write_ratios(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    int32_t ratios[LAYER_LIMIT] = {0};
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        ratios[layer] = (int32_t)entry_ratio(shape, layer);
    writer_integers(writer, first_key(naming, ratio_keys[naming->format]).text, ratios,
                    MIN(shape->layer_count + shape->draft_layer_count, LAYER_LIMIT));
}

/* In a preset, the layers after the lead are compressed, finely and coarsely in turn. */
static void complete(enum format format, struct shape *shape)
{
    (void)format;
    for (uint32_t layer = 0; shape->index.period && layer < shape->layer_count; layer++) {
        bool is_compressed = layer >= shape->index.lead;
        set_put(&shape->compressed_layers, layer, is_compressed);
        set_put(&shape->indexed_layers, layer, is_compressed && (layer - shape->index.lead) % shape->index.period == 0);
    }
    shape->rating = RATING_ROOT;
    shape->hashed_layer_count = MIN(shape->hashed_layer_count, shape->layer_count);
    shape->shared_width = shape->shared_count * shape->ffn_width;
    shape->latent.norm_epsilon = shape->norm_epsilon;
    shape->window.rope.dimensions = shape->rope.dimensions;
    if (shape->rope.magnitude == 0)
        shape->rope.magnitude = 1;
}

#define BOTH                                                              \
    .kv_head_count = 1, .rope.theta = 160000, .window.rope.theta = 10000, \
    .streams = {4, .round_count = 20, .epsilon = 1e-6f}, .shared_count = 1, .renormalize = true, .expert_scale = 1.5f
#define FLASH                                                                                                          \
    BOTH, .layer_count = 43, .width = 4096, .vocabulary_size = 129280, .context_length = 1 << 20,                      \
          .norm_epsilon = 1e-6f, .head_count = 64, .head_size = 512, .rope.dimensions = 64, .latent.query_rank = 1024, \
          .window.span = 128, .heads_down = {8, 1024}, .hashed_layer_count = 3, .ffn_width = 2048,                     \
          .expert_count = 256, .top_k = 6
#define YARN(times, from) .rope.scaling = ROPE_YARN, .rope.factor = (times), .rope.original_context = (from)

static const struct preset presets[] = {
    {"tiny", .shape = {TINY_SHAPE, BOTH, YARN(32, 256), .head_count = 4, .head_size = 128, .rope.dimensions = 32,
                       .latent.query_rank = 256, .window.span = 24, .heads_down = {2, 128},
                       .index = {16, 64, 6, .period = 2, .lead = 1}, .hashed_layer_count = 1, .ffn_width = 256,
                       .expert_count = 32, .top_k = 4}},
    {"deepseek-v4-flash", {FLASH, YARN(16, 65536), .index = {64, 128, 512, .period = 2, .lead = 2}}, .published = true},
    {0},
};

const struct family deepseek4_family = {
    .name = "deepseek4",
    .architectures = {"deepseek4", "deepseek_v4"},
    .class_name = "DeepseekV4ForCausalLM",
    .has_experts = true,
    .global_mixer = MIXER_COMPRESSED,
    .activation = ACTIVATION_BOUNDED,
    .pairings = {PAIR_ADJACENT, PAIR_ADJACENT},
    .defaults[FORMAT_SAFETENSORS] = {FLASH, .index = {64, 128, .top_k = 512}},
    .settings = settings,
    .features = features,
    .names = names,
    .mtp_styles = mtp_styles,
    .presets = presets,
    .read = read_more,
    .write = write_ratios,
    .complete = complete,
    .run_layer = mingling_layer,
};
