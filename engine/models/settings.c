#include "engine/models/settings.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "engine/models/claims.h"

enum { HEAD_LIMIT = 1 << 12, SETTING_LIMIT = 64 };

/* transformers 5 keeps these in rope_parameters, and 4 in rope_scaling. */
#define ROPE(key) "rope_parameters." key "|rope_scaling." key

static const struct setting common_settings[] = {
    {{"block_count", "num_hidden_layers"}, FIELD(layer_count), .limit = LAYER_LIMIT},
    {{"embedding_length", "hidden_size"}, FIELD(width), .limit = WIDTH_LIMIT},
    {{"vocab_size", "vocab_size"}, FIELD(vocabulary_size), .limit = VOCABULARY_LIMIT},
    {{"context_length", "max_position_embeddings"}, FIELD(context_length), .limit = CONTEXT_LIMIT},
    {{"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, FIELD(norm_epsilon), .limit = 1},
    {{"attention.head_count", "num_attention_heads"}, FIELD(head_count), .limit = HEAD_LIMIT},
    {{"attention.head_count_kv", "num_key_value_heads"}, FIELD(kv_head_count), .limit = HEAD_LIMIT},
    {{"attention.key_length", "head_dim"}, FIELD(head_size), .limit = WIDTH_LIMIT},
    {{"rope.dimension_count", NULL}, FIELD(rope.dimensions), .limit = WIDTH_LIMIT},
    {{"rope.freq_base", "rope_theta|" ROPE("rope_theta")}, FIELD(rope.theta), .limit = UINT32_MAX},
    {{"feed_forward_length", "intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {.type = FIELD_NONE},
};

static const struct setting expert_settings[] = {
    {{"expert_count", "num_local_experts|num_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},
    {{"expert_used_count", "num_experts_per_tok"}, FIELD(top_k), .limit = EXPERT_LIMIT},
    {.type = FIELD_NONE},
};

#define ORIGINAL_CONTEXT ROPE("original_max_position_embeddings") "|original_max_position_embeddings"

static const struct setting linear_settings[] = {
    {{"rope.scaling.factor|rope.scale_linear", ROPE("factor")}, FIELD(rope.factor), .limit = SCALE_LIMIT},
    {.type = FIELD_NONE},
};

static const struct setting yarn_settings[] = {
    {{"rope.scaling.factor", ROPE("factor")}, FIELD(rope.factor), .limit = SCALE_LIMIT},
    {{"rope.scaling.original_context_length", ORIGINAL_CONTEXT}, FIELD(rope.original_context), .limit = CONTEXT_LIMIT},
    {{"rope.scaling.yarn_beta_fast", ROPE("beta_fast")}, FIELD(rope.beta_fast), .limit = SCALE_LIMIT},
    {{"rope.scaling.yarn_beta_slow", ROPE("beta_slow")}, FIELD(rope.beta_slow), .limit = SCALE_LIMIT},
    {{"rope.scaling.yarn_attn_factor", ROPE("attention_factor")}, FIELD(rope.magnitude), .limit = SCALE_LIMIT},
    {.type = FIELD_NONE},
};

static const struct setting llama3_settings[] = {
    {{NULL, ROPE("factor")}, FIELD(rope.factor), .limit = SCALE_LIMIT},
    {{NULL, ORIGINAL_CONTEXT}, FIELD(rope.original_context), .limit = CONTEXT_LIMIT},
    {{NULL, ROPE("low_freq_factor")}, FIELD(rope.low_frequency_factor), .limit = SCALE_LIMIT},
    {{NULL, ROPE("high_freq_factor")}, FIELD(rope.high_frequency_factor), .limit = SCALE_LIMIT},
    {.type = FIELD_NONE},
};

static const char *const scaling_keys[FORMAT_COUNT] = {
    "rope.scaling.type", "rope_parameters.rope_type|rope_parameters.type|rope_scaling.type|rope_scaling.rope_type"};

static const struct scaling {
    const char *names[FORMAT_COUNT];
    const struct setting *settings;
} scalings[] = {
    [ROPE_PLAIN] = {{"none", "default"}, NULL},
    [ROPE_LINEAR] = {{"linear", "linear"}, linear_settings},
    [ROPE_YARN] = {{"yarn", "yarn"}, yarn_settings},
    [ROPE_LLAMA3] = {{NULL, "llama3"}, llama3_settings}, /* GGUF has ROLE_ROPE_DIVISORS instead */
};

/* Settings that would change the maths. Each may be absent or hold its one harmless value. */
static const struct feature {
    const char *keys[FORMAT_COUNT];
    const char *description;
    double harmless_number; /* NAN if there is none */
    const char *harmless_text;
} absent_features[] = {
    {{NULL, "hidden_act"}, "an activation other than SiLU", NAN, "silu"},
    {{NULL, "attention_bias"}, "biases in attention", 0, NULL},
    {{NULL, "mlp_bias"}, "biases in the FFN", 0, NULL},
    {{"attention.clamp_kqv", "clip_qkv"}, "clipped queries, keys and values", NAN, NULL},
    {{"leading_dense_block_count", "mlp_only_layers"}, "dense layers among those with experts", NAN, NULL},
    {{NULL, "decoder_sparse_step"}, "dense layers among those with experts", 1, NULL},
    {{"expert_shared_count|expert_shared_feed_forward_length",
      "shared_intermediate_size|shared_expert_intermediate_size"},
     "shared experts",
     0,
     NULL},
    {{"expert_gating_func", NULL}, "a router other than softmax", 1, NULL},
    {{"expert_weights_scale", NULL}, "scaled expert weights", 1, NULL},
    {{NULL, "partial_rotary_factor|" ROPE("partial_rotary_factor")}, "RoPE on part of each head", 1, NULL},
    {{NULL, "rope_interleaved"}, "interleaved RoPE", 0, NULL},
    {{NULL, ROPE("truncate")}, "YaRN with unrounded bounds", 1, NULL},
    {{"rope.scaling.yarn_log_multiplier", ROPE("mscale_all_dim")}, "YaRN with scaled scores", 0, NULL},
    {{"rope.scaling.attn_factor", NULL}, "a further RoPE magnitude", 1, NULL},
};

static const char *const window_keys[FORMAT_COUNT] = {"attention.sliding_window", "sliding_window"};

/* ---- Keys and fields ---- */

struct key {
    char text[128];
};

/* The whole key for the first of some spellings. */
static struct key first_key(const struct family *family, enum format format, const char *spellings)
{
    struct key key;
    bool prefixed = format == FORMAT_GGUF;
    snprintf(key.text, sizeof key.text, "%s%s%.*s", prefixed ? family->architectures[format] : "", prefixed ? "." : "",
             (int)strcspn(spellings, "|"), spellings);
    return key;
}

static double field_value(const struct shape *shape, const struct setting *setting)
{
    const void *field = (const char *)shape + setting->offset;
    switch (setting->type) {
    case FIELD_COUNT:
        return *(const uint32_t *)field;
    case FIELD_FLOAT:
        return *(const float *)field;
    case FIELD_DOUBLE:
        return *(const double *)field;
    default:
        return *(const bool *)field;
    }
}

static void set_field(struct shape *shape, const struct setting *setting, double value)
{
    void *field = (char *)shape + setting->offset;
    if (setting->type == FIELD_COUNT)
        *(uint32_t *)field = (uint32_t)value;
    else if (setting->type == FIELD_FLOAT)
        *(float *)field = (float)value;
    else if (setting->type == FIELD_DOUBLE)
        *(double *)field = value;
    else
        *(bool *)field = value != 0;
}

struct setting_list {
    const struct setting *items[SETTING_LIMIT];
    size_t count;
};

/* One row for each field that such a model has a key for. */
static struct setting_list settings_of(const struct family *family, enum format format, enum rope_scaling scaling)
{
    const struct setting *tables[] = {family->settings, common_settings, family->has_experts ? expert_settings : NULL,
                                      scalings[scaling].settings};
    struct setting_list list = {0};
    for (size_t t = 0; t < COUNT_OF(tables); t++) {
        for (const struct setting *row = tables[t]; row && row->type != FIELD_NONE; row++) {
            size_t same = 0;
            while (same < list.count && list.items[same]->offset != row->offset)
                same++;
            if (same == list.count && row->keys[format])
                list.items[list.count++] = row;
        }
    }
    return list;
}

/* ---- Reading ---- */

struct reading {
    const struct checkpoint *checkpoint;
    const struct family *family;
    struct objections *objections;
};

static bool find_key(const struct reading *reading, const char *const keys[FORMAT_COUNT], struct key *found)
{
    enum format format = reading->checkpoint->format;
    bool any = false;
    for (const char *spelling = keys[format]; spelling; spelling = strchr(spelling, '|')) {
        spelling += *spelling == '|';
        struct key key = first_key(reading->family, format, spelling);
        if (checkpoint_has(reading->checkpoint, key.text)) {
            *found = key;
            any = true;
        }
    }
    return any;
}

/* GGUF writers put 0 for a number that is not set. */
static bool means_unset(const struct reading *reading, double value)
{
    return reading->checkpoint->format == FORMAT_GGUF && value == 0;
}

static void read_setting(const struct reading *reading, const struct setting *setting, struct shape *shape)
{
    struct key key;
    if (!find_key(reading, setting->keys, &key))
        return;
    double value = 0;
    if (!checkpoint_number(reading->checkpoint, key.text, &value)) {
        OBJECT(reading->objections, "The setting %s is not a single number.", key.text);
        return;
    }
    bool is_flag = setting->type == FIELD_FLAG, is_count = setting->type == FIELD_COUNT;
    if (!is_flag && means_unset(reading, value))
        return;
    const double smallest = 1e-30; /* a float holds this and its reciprocal */
    if (is_flag || (value >= smallest && value <= setting->limit && (!is_count || value == floor(value))))
        set_field(shape, setting, setting->inverted ? 1 / value : value);
    else
        OBJECT(reading->objections, "The setting %s is %.10g, and must be a %snumber above 0 and up to %u.", key.text,
               value, is_count ? "whole " : "", setting->limit);
}

static enum rope_scaling read_scaling(const struct reading *reading)
{
    enum format format = reading->checkpoint->format;
    struct key key;
    if (!find_key(reading, scaling_keys, &key))
        return format == FORMAT_GGUF ? ROPE_LINEAR : ROPE_PLAIN;
    const char *name = checkpoint_text(reading->checkpoint, key.text);
    for (size_t i = 0; name && i < COUNT_OF(scalings); i++)
        if (scalings[i].names[format] && strcmp(name, scalings[i].names[format]) == 0)
            return (enum rope_scaling)i;
    OBJECT(reading->objections, "The setting %s asks for \"%.40s\" RoPE; sluice has linear, YaRN and Llama 3 scaling.",
           key.text, name ? name : "?");
    return ROPE_PLAIN;
}

static bool is_harmless(const struct reading *reading, const struct feature *feature, const char *key)
{
    double number = 0;
    if (checkpoint_number(reading->checkpoint, key, &number))
        return number == feature->harmless_number || means_unset(reading, number);
    const char *text = checkpoint_text(reading->checkpoint, key);
    if (text)
        return feature->harmless_text && strcmp(text, feature->harmless_text) == 0;
    size_t count = 0;
    return checkpoint_numbers(reading->checkpoint, key, &count) && count == 0;
}

static void refuse_features(const struct reading *reading)
{
    for (const struct feature *feature = absent_features; feature < absent_features + COUNT_OF(absent_features);
         feature++) {
        struct key key;
        if (find_key(reading, feature->keys, &key) && !is_harmless(reading, feature, key.text))
            OBJECT(reading->objections, "The setting %s asks for what sluice lacks: %s.", key.text,
                   feature->description);
    }
}

/* YaRN stretches the context, though configs often leave its length as it was. Up to the width of a sliding window,
 * attending to everything gives the same result. */
static uint32_t usable_context(const struct reading *reading, const struct shape *shape)
{
    double length = shape->context_length, window = 0, windowed = 1;
    if (shape->rope.scaling == ROPE_YARN)
        length = fmax(length, fmin(shape->rope.factor * shape->rope.original_context, CONTEXT_LIMIT));
    struct key key;
    bool switched_off = checkpoint_number(reading->checkpoint, "use_sliding_window", &windowed) && windowed == 0;
    if (!switched_off && find_key(reading, window_keys, &key) &&
        checkpoint_number(reading->checkpoint, key.text, &window) && window >= 1)
        length = fmin(length, window);
    return (uint32_t)length;
}

bool settings_read(const struct checkpoint *checkpoint, const struct family *family, struct shape *shape,
                   struct objections *objections)
{
    const struct reading reading = {checkpoint, family, objections};
    enum format format = checkpoint->format;
    refuse_features(&reading);
    *shape = family->defaults[format];
    shape->rope.scaling = read_scaling(&reading);
    const struct tensor *embedding = checkpoint_tensor(checkpoint, "token_embd.weight");
    if (embedding && embedding->shape[0] <= VOCABULARY_LIMIT)
        shape->vocabulary_size = (uint32_t)embedding->shape[0]; /* most GGUF files have no key for it */

    size_t earlier_count = objections->count;
    struct setting_list settings = settings_of(family, format, shape->rope.scaling);
    for (size_t i = 0; i < settings.count; i++)
        read_setting(&reading, settings.items[i], shape);
    if (objections->count > earlier_count)
        return false;

    shape_complete(family, format, shape);
    for (size_t i = 0; i < settings.count; i++)
        if (settings.items[i]->type != FIELD_FLAG && field_value(shape, settings.items[i]) == 0)
            OBJECT(objections, "The setting %s is missing.",
                   first_key(family, format, settings.items[i]->keys[format]).text);
    if (objections->count == earlier_count)
        shape_check(shape, objections);
    shape->context_length = usable_context(&reading, shape);
    return objections->count == earlier_count;
}

bool settings_tied(const struct checkpoint *checkpoint)
{
    if (checkpoint->format == FORMAT_GGUF)
        return !checkpoint_tensor(checkpoint, "output.weight");
    /* As in transformers 5, a stored output matrix counts even where the config ties it. */
    double tied = 0;
    return checkpoint_number(checkpoint, "tie_word_embeddings", &tied) && tied != 0 &&
           !weight_exists(checkpoint, "lm_head.weight");
}

/* ---- Writing ---- */

void settings_write(struct writer *writer, enum format format, const struct family *family, const struct shape *shape,
                    bool tied)
{
    static const enum setting_kind kinds[] = {[FIELD_COUNT] = SETTING_COUNT,
                                              [FIELD_FLOAT] = SETTING_REAL,
                                              [FIELD_DOUBLE] = SETTING_REAL,
                                              [FIELD_FLAG] = SETTING_FLAG};
    writer_text(writer, architecture_keys[format], family->architectures[format]);
    struct setting_list settings = settings_of(family, format, shape->rope.scaling);
    for (size_t i = 0; i < settings.count; i++) {
        const struct setting *setting = settings.items[i];
        double value = field_value(shape, setting);
        writer_number(writer, first_key(family, format, setting->keys[format]).text, kinds[setting->type],
                      setting->inverted ? (float)(1 / value) : value);
    }
    const char *scaling = scalings[shape->rope.scaling].names[format];
    if (scaling && shape->rope.scaling != ROPE_PLAIN)
        writer_text(writer, first_key(family, format, scaling_keys[format]).text, scaling);

    if (format == FORMAT_GGUF) {
        writer_number(writer, first_key(family, format, "attention.value_length").text, SETTING_COUNT,
                      shape->head_size);
    } else {
        writer_texts(writer, "architectures", &(struct span){family->class_name, strlen(family->class_name)}, 1);
        writer_number(writer, "tie_word_embeddings", SETTING_FLAG, tied);
    }
}
