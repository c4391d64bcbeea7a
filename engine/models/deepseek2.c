/* DeepSeek-V3, Kimi-K2 and GLM-4.7-Flash: latent attention, a sigmoid router, a shared expert, and dense first layers.
 */
#include <math.h>

#include "engine/blocks/blocks.h"
#include "engine/models/keys.h"

/* Older files have only the second key. In newer ones it holds the size of the latent vector. */
#define TRUE_LENGTH(part) "attention." part "_length_mla|attention." part "_length|attention." part "_length_mla"

static const struct setting settings[] = {
    {{"attention.q_lora_rank", "q_lora_rank"}, FIELD(latent.query_rank), .limit = WIDTH_LIMIT, .optional = true},
    {{"attention.kv_lora_rank", "kv_lora_rank"}, FIELD(latent.rank), .limit = WIDTH_LIMIT},
    {{TRUE_LENGTH("key"), ""}, FIELD(head_size), .limit = WIDTH_LIMIT},
    {{TRUE_LENGTH("value"), "v_head_dim"}, FIELD(value_size), .limit = WIDTH_LIMIT},
    {{NULL, "qk_nope_head_dim"}, FIELD(latent.plain_size), .limit = WIDTH_LIMIT},
    {{NULL, "qk_rope_head_dim"}, FIELD(rope.dimensions), .limit = WIDTH_LIMIT},
    {{"", ROPE_KEY("attention_factor")}, FIELD(rope.magnitude), .limit = SCALE_LIMIT, .unwritten = true},
    {{NULL, ROPE_KEY("mscale")}, FIELD(rope.magnitude_gain), .limit = SCALE_LIMIT, .optional = true},
    {{NULL, ROPE_KEY("mscale_all_dim")}, FIELD(rope.score_gain), .limit = SCALE_LIMIT, .optional = true},
    {{"rope.scaling.yarn_log_multiplier", NULL},
     FIELD(rope.score_gain),
     .limit = SCALE_LIMIT,
     .optional = true,
     .in_tenths = true},

    {{"leading_dense_block_count", "first_k_dense_replace"},
     FIELD(dense_layer_count),
     .limit = LAYER_LIMIT,
     .optional = true},
    {{"feed_forward_length", "intermediate_size"}, FIELD(dense_width), .limit = WIDTH_LIMIT},
    {{"expert_feed_forward_length", "moe_intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {{NULL, "n_routed_experts|num_local_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},
    {{"expert_shared_count", "n_shared_experts"}, FIELD(shared_count), .limit = TOP_K_LIMIT, .optional = true},
    {{"expert_gating_func", NULL}, FIELD(rating), .limit = UINT8_MAX},
    {{"expert_group_count", "n_group"}, FIELD(group_count), .limit = EXPERT_GROUP_LIMIT},
    {{"expert_group_used_count", "topk_group"}, FIELD(top_groups), .limit = EXPERT_GROUP_LIMIT},
    {{"expert_weights_norm", "norm_topk_prob"}, FIELD(renormalize), .limit = 1},
    {{"expert_weights_scale", "routed_scaling_factor"}, FIELD(expert_scale), .limit = SCALE_LIMIT},
    {.type = FIELD_NONE},
};

static const struct feature features[] = {
    {{NULL, "scoring_func"}, "a router other than sigmoid", .harmless_number = NAN, .harmless_text = "sigmoid"},
    {{NULL, "topk_method"}, "another way to choose experts", .harmless_number = NAN, .harmless_text = "noaux_tc"},
    {{NULL, "moe_layer_freq"}, "dense layers after the first with experts", .harmless_number = 1},
    {{NULL, "rope_interleave"}, "RoPE by halves", SETTING_FLAG, .harmless_number = true},
    {.description = NULL},
};

#define ATTENTION LAYER "self_attn."

static const struct tensor_name names[] = {
    {NAME(ROLE_QUERY_DOWN, ALONE, "blk.#.attn_q_a.weight", ATTENTION "q_a_proj.weight")},
    {NAME(ROLE_QUERY_DOWN_NORM, ALONE, "blk.#.attn_q_a_norm.weight", ATTENTION "q_a_layernorm.weight")},
    {NAME(ROLE_QUERY, ALONE, "blk.#.attn_q_b.weight", ATTENTION "q_b_proj.weight")},
    {NAME(ROLE_LATENT, ALONE, "blk.#.attn_kv_a_mqa.weight", ATTENTION "kv_a_proj_with_mqa.weight")},
    {NAME(ROLE_LATENT_NORM, ALONE, "blk.#.attn_kv_a_norm.weight", ATTENTION "kv_a_layernorm.weight")},
    {NAME(ROLE_KEY_UP, ALONE, "blk.#.attn_k_b.weight", NULL)},
    {NAME(ROLE_VALUE_UP, ALONE, "blk.#.attn_v_b.weight", NULL)},
    {NAME(ROLE_KEY_VALUE_UP, ALONE, "blk.#.attn_kv_b.weight", ATTENTION "kv_b_proj.weight")},
    {NAME(ROLE_CHOICE_BIAS, ALONE, "blk.#.exp_probs_b.bias", LAYER "mlp.gate.e_score_correction_bias")},
    {0},
};

/* Early files of GLM-4.7-Flash do not name their gating function, but only a sigmoid router has that bias. */
static void read_more(const struct reading *reading, struct shape *shape)
{
    const struct naming *naming = &reading->naming;
    struct spelled_name bias = spell_name(naming, role_name(naming, ROLE_CHOICE_BIAS, 0), shape->dense_layer_count, 0);
    if (shape->rating == 0 && checkpoint_tensor(reading->checkpoint, bias.text))
        shape->rating = RATING_SIGMOID;
    shape->latent.unsplit = !find_key(reading, "attention.key_length_mla", &(struct key){0});
}

static void write_more(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    if (naming->format == FORMAT_GGUF) {
        write_count(writer, naming, "attention.key_length", latent_key_size(shape));
        write_count(writer, naming, "attention.value_length", shape->latent.rank);
    }
}

static void complete(enum format format, struct shape *shape)
{
    bool is_gguf = format == FORMAT_GGUF;
    struct rope *rope = &shape->rope;
    if (shape->latent.plain_size == 0)
        shape->latent.plain_size = (uint32_t)left_after(shape->head_size, rope->dimensions);
    shape->head_size = shape->latent.plain_size + rope->dimensions;
    shape->kv_head_count = is_gguf ? 1 : shape->head_count; /* as each format says it */
    shape->latent.unsplit |= !is_gguf;
    shape->latent.norm_epsilon = is_gguf ? shape->norm_epsilon : 1e-6f;
    shape->shared_width = shape->shared_count * shape->ffn_width;

    /* YaRN scales the whole score, and sines and cosines only as far as their gain differs. */
    double score_magnitude = yarn_magnitude(rope, rope->score_gain);
    double gain = is_gguf ? rope->score_gain : rope->magnitude_gain;
    if (rope->magnitude == 0 && gain > 0 && rope->score_gain > 0)
        rope->magnitude = yarn_magnitude(rope, gain) / score_magnitude;
    shape->score_scale = (float)(score_magnitude * score_magnitude / sqrt(MAX(shape->head_size, 1)));
}

#define ROUTER .rating = RATING_SIGMOID, .renormalize = true, .shared_count = 1
#define YARN(times, from)                                                                                         \
    .rope.scaling = ROPE_YARN, .rope.factor = (times), .rope.original_context = (from), .rope.magnitude_gain = 1, \
    .rope.score_gain = 1
#define TINY                                                                                            \
    TINY_SHAPE, ROUTER, .head_count = 4, .latent = {192, 128, .plain_size = 64}, .rope.dimensions = 32, \
                        .value_size = 96, .dense_layer_count = 1, .dense_width = 512, .ffn_width = 256, \
                        .expert_count = 32, .expert_scale = 2.5f
#define GIANT                                                                                                      \
    ROUTER, .layer_count = 61, .width = 7168, .latent.rank = 512, .latent.plain_size = 128, .rope.dimensions = 64, \
            .value_size = 128, .dense_width = 18432, .ffn_width = 2048, .top_k = 8
#define DEEPSEEK_V3                                                                                     \
    GIANT, .vocabulary_size = 129280, .norm_epsilon = 1e-6f, .head_count = 128, .dense_layer_count = 3, \
           .expert_count = 256, .group_count = 8, .top_groups = 4, .expert_scale = 2.5f
#define KIMI                                                                                            \
    GIANT, .vocabulary_size = 163840, .head_count = 64, .latent.query_rank = 1536, .rope.theta = 50000, \
           .dense_layer_count = 1, .expert_count = 384, .expert_scale = 2.827f
#define GLM_FLASH                                                                                                      \
    ROUTER, .layer_count = 47, .width = 2048, .vocabulary_size = 154880, .context_length = 202752,                     \
            .norm_epsilon = 1e-5f, .head_count = 20, .latent.rank = 512, .latent.plain_size = 192,                     \
            .rope.dimensions = 64, .value_size = 256, .dense_layer_count = 1, .dense_width = 10240, .ffn_width = 1536, \
            .expert_count = 64, .top_k = 4, .expert_scale = 1.8f

static const struct preset deepseek_presets[] = {
    {"tiny", .shape = {TINY, YARN(32, 256), .top_k = 3, .group_count = 4, .top_groups = 2}},
    {"deepseek-v3",
     {DEEPSEEK_V3, YARN(40, 4096), .context_length = 163840, .latent.query_rank = 1536},
     .published = true},
    {"kimi-k2",
     {KIMI, YARN(32, 4096), .rope.beta_fast = 1, .context_length = 131072, .norm_epsilon = 1e-6f},
     .published = true},
    {"kimi-k2.5",
     {KIMI, YARN(64, 4096), .context_length = 262144, .norm_epsilon = 1e-5f},
     .published = true,
     .wrapped = true},
    {0},
};

static const struct preset glm_presets[] = {
    {"tiny", .shape = {TINY, .top_k = 4, .rope.theta = 1e6}},
    {"glm-4.7-flash", {GLM_FLASH, .latent.query_rank = 768, .rope.theta = 1e6}, .published = true},
    {0},
};

#define BOTH                                                                                            \
    .has_experts = true, .global_mixer = MIXER_LATENT, .pairings = {PAIR_ADJACENT, PAIR_ADJACENT},      \
    .settings = settings, .features = features, .names = names, .read = read_more, .write = write_more, \
    .complete = complete, .run_layer = ordinary_layer

const struct family deepseek2_family = {
    BOTH,
    .name = "deepseek2",
    .architectures = {"deepseek2", "deepseek_v3|kimi_k2"},
    .class_name = "DeepseekV3ForCausalLM",
    .wrapper = {"kimi_k25", "KimiK25ForConditionalGeneration", "language_model.model.", "language_model."},
    .defaults[FORMAT_SAFETENSORS] = {DEEPSEEK_V3, .context_length = 4096, .draft_layer_count = 1},
    .presets = deepseek_presets,
};

/* Only its safetensors set it apart. */
const struct family glm4moelite_family = {
    BOTH,
    .name = "glm4moelite",
    .architectures = {"deepseek2", "glm4_moe_lite"},
    .class_name = "Glm4MoeLiteForCausalLM",
    .defaults[FORMAT_SAFETENSORS] = {GLM_FLASH, .draft_layer_count = 1},
    .presets = glm_presets,
};
