#include "engine/models/settings.h"

#include <math.h>
#include <string.h>

#include "engine/models/claims.h"
#include "engine/models/features.h"
#include "engine/models/layer_kinds.h"

enum { SETTING_LIMIT = 64 };

static const struct setting common_settings[] = {
    {{"block_count", "num_hidden_layers"}, FIELD(layer_count), .limit = LAYER_LIMIT},
    {{"embedding_length", "hidden_size"}, FIELD(width), .limit = WIDTH_LIMIT},
    {{"vocab_size", "vocab_size"}, FIELD(vocabulary_size), .limit = VOCABULARY_LIMIT},
    {{"context_length", "max_position_embeddings"}, FIELD(context_length), .limit = CONTEXT_LIMIT},
    {{"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, FIELD(norm_epsilon), .limit = 1},
    {{"attention.head_count", "num_attention_heads"}, FIELD(head_count), .limit = HEAD_LIMIT},
    {{"attention.head_count_kv", "num_key_value_heads"}, FIELD(kv_head_count), .limit = HEAD_LIMIT},
    {{"attention.key_length", "head_dim"}, FIELD(head_size), .limit = WIDTH_LIMIT},
    {{"attention.value_length", NULL}, FIELD(value_size), .limit = WIDTH_LIMIT},
    {{"rope.dimension_count", NULL}, FIELD(rope.dimensions), .limit = WIDTH_LIMIT},
    {{"rope.freq_base", "rope_theta|" ROPE_KEY("rope_theta")}, FIELD(rope.theta), .limit = UINT32_MAX},
    {{"feed_forward_length", "intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {{"nextn_predict_layers", "num_nextn_predict_layers"},
     FIELD(draft_layer_count),
     .limit = LAYER_LIMIT,
     .optional = true},
    {.type = FIELD_NONE},
};

static const struct setting expert_settings[] = {
    {{"expert_count", "num_local_experts|num_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},
    {{"expert_used_count", "num_experts_per_tok"}, FIELD(top_k), .limit = EXPERT_LIMIT},
    {.type = FIELD_NONE},
};

#define ORIGINAL_CONTEXT ROPE_KEY("original_max_position_embeddings") "|original_max_position_embeddings"

static const struct setting linear_settings[] = {
    {{"rope.scaling.factor|rope.scale_linear", ROPE_KEY("factor")}, FIELD(rope.factor), .limit = SCALE_LIMIT},
    {.type = FIELD_NONE},
};

static const struct setting yarn_settings[] = {
    {{"rope.scaling.factor", ROPE_KEY("factor")}, FIELD(rope.factor), .limit = SCALE_LIMIT},
    {{"rope.scaling.original_context_length", ORIGINAL_CONTEXT}, FIELD(rope.original_context), .limit = CONTEXT_LIMIT},
    {{"rope.scaling.yarn_beta_fast", ROPE_KEY("beta_fast")}, FIELD(rope.beta_fast), .limit = SCALE_LIMIT},
    {{"rope.scaling.yarn_beta_slow", ROPE_KEY("beta_slow")}, FIELD(rope.beta_slow), .limit = SCALE_LIMIT},
    {{"rope.scaling.yarn_attn_factor", ROPE_KEY("attention_factor")}, FIELD(rope.magnitude), .limit = SCALE_LIMIT},
    {{NULL, ROPE_KEY("truncate")}, FIELD(rope.unrounded), .inverted = true},
    {.type = FIELD_NONE},
};

static const struct setting llama3_settings[] = {
    {{NULL, ROPE_KEY("factor")}, FIELD(rope.factor), .limit = SCALE_LIMIT},
    {{NULL, ORIGINAL_CONTEXT}, FIELD(rope.original_context), .limit = CONTEXT_LIMIT},
    {{NULL, ROPE_KEY("low_freq_factor")}, FIELD(rope.low_frequency_factor), .limit = SCALE_LIMIT},
    {{NULL, ROPE_KEY("high_freq_factor")}, FIELD(rope.high_frequency_factor), .limit = SCALE_LIMIT},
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

static const char *const window_keys[FORMAT_COUNT] = {"attention.sliding_window", "sliding_window"};

struct setting_list {
    const struct setting *items[SETTING_LIMIT];
    size_t count;
};

/* One row for each field that such a model has a key for. */
static struct setting_list settings_of(const struct naming *naming, enum rope_scaling scaling)
{
    const struct family *family = naming->family;
    const struct setting *tables[] = {family->settings, common_settings, family->has_experts ? expert_settings : NULL,
                                      scalings[scaling].settings};
    struct setting_list rows = {0}, keyed = {0};
    for (size_t t = 0; t < COUNT_OF(tables); t++) {
        for (const struct setting *row = tables[t]; row && row->type != FIELD_NONE; row++) {
            size_t same = 0;
            while (same < rows.count && rows.items[same]->offset != row->offset)
                same++;
            if (same < rows.count || !row->keys[naming->format])
                continue;
            rows.items[rows.count++] = row;
            if (*row->keys[naming->format])
                keyed.items[keyed.count++] = row;
        }
    }
    return keyed;
}

/* ---- Reading ---- */

static enum rope_scaling read_scaling(const struct reading *reading)
{
    enum format format = reading->naming.format;
    struct key key;
    if (!find_key(reading, scaling_keys[format], &key))
        return format == FORMAT_GGUF ? ROPE_LINEAR : reading->naming.family->defaults[format].rope.scaling;
    const char *name = checkpoint_text(reading->checkpoint, key.text);
    for (size_t i = 0; name && i < COUNT_OF(scalings); i++)
        if (scalings[i].names[format] && strcmp(name, scalings[i].names[format]) == 0)
            return (enum rope_scaling)i;
    OBJECT(reading->objections, "The setting %s asks for \"%.40s\" RoPE; sluice has linear, YaRN and Llama 3 scaling.",
           key.text, name ? name : "?");
    return ROPE_PLAIN;
}

static double number_or(const struct reading *reading, const char *spellings, double absent)
{
    struct key key;
    if (find_key(reading, spellings, &key))
        checkpoint_number(reading->checkpoint, key.text, &absent);
    return absent;
}

/* YaRN stretches the context, though configs often leave its length as it was. A family without windowed layers attends
 * to everything, which gives the same result up to the window's width. */
static uint32_t usable_context(const struct reading *reading, const struct shape *shape)
{
    double length = shape->context_length, window = number_or(reading, window_keys[reading->naming.format], 0);
    if (shape->rope.scaling == ROPE_YARN)
        length = fmax(length, fmin(shape->rope.factor * shape->rope.original_context, CONTEXT_LIMIT));
    if (shape->window.span == 0 && window >= 1 && number_or(reading, "use_sliding_window", 1) != 0)
        length = fmin(length, window);
    return (uint32_t)length;
}

static void read_fields(const struct reading *reading, const struct setting_list *settings, struct shape *shape)
{
    const struct tensor *embedding = checkpoint_tensor(reading->checkpoint, "token_embd.weight");
    if (embedding && embedding->shape[0] <= VOCABULARY_LIMIT)
        shape->vocabulary_size = (uint32_t)embedding->shape[0]; /* most GGUF files have no key for it */
    for (size_t i = 0; i < settings->count; i++)
        read_setting(reading, settings->items[i], shape);
    if (reading->naming.format == FORMAT_GGUF) /* which counts them among its blocks */
        shape->layer_count = (uint32_t)left_after(shape->layer_count, shape->draft_layer_count);
    layer_kinds_read(reading, shape);
    if (reading->naming.family->read)
        reading->naming.family->read(reading, shape);
}

bool settings_read(const struct reading *reading, struct shape *shape)
{
    const struct naming *naming = &reading->naming;
    struct objections *objections = reading->objections;
    features_refuse(reading);
    *shape = naming->family->defaults[naming->format];
    shape->rope.scaling = read_scaling(reading);

    size_t earlier_count = objections->count;
    struct setting_list settings = settings_of(naming, shape->rope.scaling);
    read_fields(reading, &settings, shape);
    if (objections->count > earlier_count)
        return false;

    shape_complete(naming->family, naming->format, shape);
    for (size_t i = 0; i < settings.count; i++) {
        const struct setting *setting = settings.items[i];
        if (setting->type != FIELD_FLAG && !setting->optional && field_value(shape, setting) == 0)
            OBJECT(objections, "The setting %s is missing.", first_key(naming, setting->keys[naming->format]).text);
    }
    if (objections->count == earlier_count)
        shape_check(shape, objections);
    shape->context_length = usable_context(reading, shape);
    return objections->count == earlier_count;
}

bool settings_tied(const struct reading *reading)
{
    const struct naming *naming = &reading->naming;
    if (weight_exists(reading->checkpoint, spell_name(naming, role_name(naming, ROLE_OUTPUT, 0), 0, 0).text))
        return false; /* as in transformers 5, even where the config ties it */
    double tied = number_or(reading, "tie_word_embeddings", naming->family->tied_by_default);
    checkpoint_number(reading->checkpoint, "tie_word_embeddings", &tied); /* a wrapper's own */
    return naming->format == FORMAT_GGUF || tied != 0;
}

/* ---- Writing ---- */

static void write_architecture(struct writer *writer, const struct naming *naming, bool tied)
{
    const struct family *family = naming->family;
    const char *key = architecture_keys[naming->format];
    struct key architecture = first_spelling(family->architectures[naming->format]);
    writer_text(writer, key, naming->nests_settings ? family->wrapper.architecture : architecture.text);
    if (naming->format == FORMAT_GGUF)
        return;
    const char *class_name = naming->nests_settings ? family->wrapper.class_name : family->class_name;
    writer_texts(writer, "architectures", &(struct span){class_name, strlen(class_name)}, 1);
    writer_number(writer, "tie_word_embeddings", SETTING_FLAG, tied);
    if (naming->nests_settings)
        writer_text(writer, first_key(naming, key).text, architecture.text);
}

void settings_write(struct writer *writer, const struct naming *naming, const struct shape *shape, bool tied)
{
    write_architecture(writer, naming, tied);
    struct setting_list settings = settings_of(naming, shape->rope.scaling);
    struct shape counted = *shape;
    counted.layer_count += naming->format == FORMAT_GGUF ? shape->draft_layer_count : 0;
    for (size_t i = 0; i < settings.count; i++)
        write_setting(writer, naming, settings.items[i], &counted);
    const char *scaling = scalings[shape->rope.scaling].names[naming->format];
    if (scaling && shape->rope.scaling != ROPE_PLAIN)
        writer_text(writer, first_key(naming, scaling_keys[naming->format]).text, scaling);
    layer_kinds_write(writer, naming, shape);
    features_write(writer, naming);
    if (naming->family->write)
        naming->family->write(writer, naming, shape);
}
