/* DeepSeek-V3, Kimi-K2 and GLM-4.7-Flash: latent attention, a sigmoid router, a shared expert, and dense first layers.
 */
#include "engine/blocks/blocks.h"
#include "engine/models/latent.h"
#include "engine/models/mtp.h"

static const struct setting settings[] = {LATENT_SETTINGS, MIXTURE_SETTINGS, {.type = FIELD_NONE}};
static const struct feature features[] = {LATENT_FEATURES, {.description = NULL}};
static const struct tensor_name names[] = {LATENT_NAMES, {0}};

#define ROUTER SIGMOID_ROUTER, .shared_count = 1
#define YARN(times, from)                                                                                         \
    .rope.scaling = ROPE_YARN, .rope.factor = (times), .rope.original_context = (from), .rope.magnitude_gain = 1, \
    .rope.score_gain = 1
#define TINY TINY_LATENT, .shared_count = 1, .expert_scale = 2.5f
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

#define BOTH                                                                                                \
    .has_experts = true, .global_mixer = MIXER_LATENT, .pairings = {PAIR_ADJACENT, PAIR_ADJACENT},          \
    .settings = settings, .features = features, .names = names, .read = latent_read, .write = latent_write, \
    .mtp_styles = nextn_styles, .complete = latent_complete, .run_layer = ordinary_layer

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
