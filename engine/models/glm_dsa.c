/* GLM-5 to 5.2: DeepSeek-V3's layers, in which an indexer chooses the positions that a token attends to. */
#include "engine/blocks/blocks.h"
#include "engine/models/latent.h"
#include "engine/models/layer_kinds.h"
#include "engine/models/mtp.h"

static const struct setting settings[] = {
    LATENT_SETTINGS,
    MIXTURE_SETTINGS,
    {{"attention.indexer.head_count", "index_n_heads"}, FIELD(index.head_count), .limit = HEAD_LIMIT},
    {{"attention.indexer.key_length", "index_head_dim"}, FIELD(index.size), .limit = WIDTH_LIMIT},
    {{"attention.indexer.top_k", "index_topk"}, FIELD(index.top_k), .limit = WIDTH_LIMIT},
    {{NULL, "index_topk_freq"}, FIELD(index.period), .limit = LAYER_LIMIT, .optional = true},
    {{NULL, "index_skip_topk_offset"}, FIELD(index.lead), .limit = LAYER_LIMIT, .optional = true},
    {.type = FIELD_NONE},
};

static const struct feature features[] = {
    LATENT_FEATURES,
    {{NULL, "indexer_rope_interleave"}, "RoPE by halves in the indexer", SETTING_FLAG, .harmless_number = true},
    {{NULL, "index_topk_pattern"}, "indexers that are not listed in indexer_types", .harmless_number = NAN},
    {.description = NULL},
};

/* Some GGUFs copy an indexer into the layers that share it. */
#define INDEXER(role, gguf, safetensors) \
    NAME(role, ALONE, "blk.#.indexer." gguf, ATTENTION "indexer." safetensors), .may_be_spare = true

static const struct tensor_name names[] = {
    LATENT_NAMES,
    {INDEXER(ROLE_INDEX_KEY, "attn_k.weight", "wk.weight")},
    {INDEXER(ROLE_INDEX_KEY_NORM, "k_norm.weight", "k_norm.weight")},
    {INDEXER(ROLE_INDEX_KEY_BIAS, "k_norm.bias", "k_norm.bias")},
    {INDEXER(ROLE_INDEX_WEIGHTS, "proj.weight", "weights_proj.weight")},
    {INDEXER(ROLE_INDEX_QUERY, "attn_q_b.weight", "wq_b.weight")},
    {0},
};

#define GGUF_LIST "attention.indexer.types"
#define JSON_LIST "indexer_types"
static const char *const indexer_words[] = {"shared", "full"};

enum { SHARING_CONTEXT = 1 << 20, SHARING_PERIOD = 4, SHARING_LEAD = 3 };

/* Early GGUFs have no list. Sharing came with GLM-5.2, as did its long context. */
static void read_gguf_list(const struct reading *reading, struct shape *shape)
{
    const double *flags = layer_numbers(reading, GGUF_LIST, shape);
    shape->index.period = flags ? 0 : shape->context_length >= SHARING_CONTEXT ? SHARING_PERIOD : 1;
    shape->index.lead = SHARING_LEAD;
    for (uint32_t layer = 0; flags && layer < shape->layer_count; layer++)
        set_put(&shape->indexed_layers, layer, flags[layer] != 0);
}

static bool has_any_indexer(const struct reading *reading, const struct shape *shape)
{
    const struct tensor_name *name = role_name(&reading->naming, ROLE_INDEX_KEY_NORM, 0);
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        if (checkpoint_tensor(reading->checkpoint, spell_name(&reading->naming, name, layer, 0).text))
            return true;
    return false;
}

static void read_more(const struct reading *reading, struct shape *shape)
{
    latent_read(reading, shape);
    if (reading->naming.format == FORMAT_GGUF)
        read_gguf_list(reading, shape);
    else if (read_layer_words(reading, JSON_LIST, indexer_words, shape, &shape->indexed_layers))
        shape->index.period = 0;
    else
        shape->index.period = MAX(shape->index.period, 1);
    if (!has_any_indexer(reading, shape)) {
        shape->index.period = 0;
        shape->indexed_layers = (struct layer_set){0};
    }
}

static void write_more(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    latent_write(writer, naming, shape);
    if (naming->format == FORMAT_GGUF)
        write_layer_numbers(writer, naming, GGUF_LIST, (int32_t[]){0, 1}, shape, &shape->indexed_layers);
    else
        write_layer_words(writer, naming, JSON_LIST, indexer_words, shape, &shape->indexed_layers);
}

#define GLM5                                                                                            \
    SIGMOID_ROUTER, .layer_count = 78, .width = 6144, .vocabulary_size = 154880, .norm_epsilon = 1e-5f, \
                    .head_count = 64, .latent = {2048, 512, .plain_size = 192}, .rope.dimensions = 64,  \
                    .value_size = 256, .dense_layer_count = 3, .dense_width = 12288, .ffn_width = 2048, \
                    .expert_count = 256, .top_k = 8, .shared_count = 1, .expert_scale = 2.5f

static const struct preset presets[] = {
    {"tiny", .shape = {TINY_LATENT, .shared_count = 1, .top_k = 4, .expert_scale = 2.5f, .rope.theta = 1e6,
                       .index = {16, 64, 24, .period = 2, .lead = 1}}},
    {"glm-5.2",
     {GLM5, .context_length = SHARING_CONTEXT, .rope.theta = 8e6,
      .index = {32, 128, 2048, SHARING_PERIOD, SHARING_LEAD}},
     .published = true},
    {0},
};

const struct family glm_dsa_family = {
    .name = "glm-dsa",
    .architectures = {"glm-dsa", "glm_moe_dsa"},
    .class_name = "GlmMoeDsaForCausalLM",
    .has_experts = true,
    .global_mixer = MIXER_LATENT,
    .pairings = {PAIR_ADJACENT, PAIR_ADJACENT},
    .defaults[FORMAT_GGUF] = {.rating = RATING_SIGMOID},
    .defaults[FORMAT_SAFETENSORS] = {GLM5, .context_length = 202752, .draft_layer_count = 1,
                                     .index = {32, 128, 2048, .period = 1, .lead = 2}},
    .settings = settings,
    .features = features,
    .names = names,
    .mtp_styles = nextn_styles,
    .presets = presets,
    .read = read_more,
    .write = write_more,
    .complete = latent_complete,
    .run_layer = ordinary_layer,
};
