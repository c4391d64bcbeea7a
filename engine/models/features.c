#include "engine/models/features.h"

#include <math.h>
#include <string.h>

/* Each holds unless the family has a setting or a feature with its first spelling. */
static const struct feature common_features[] = {
    {{NULL, "hidden_act"}, "an activation other than SiLU", .harmless_number = NAN, .harmless_text = "silu"},
    {{NULL, "attention_bias"}, "biases in attention", .harmless_number = 0},
    {{NULL, "mlp_bias"}, "biases in the FFN", .harmless_number = 0},
    {{"attention.clamp_kqv", "clip_qkv"}, "clipped queries, keys and values", .harmless_number = NAN},
    {{"attn_logit_softcapping", "attn_logit_softcapping"}, "capped attention scores", .harmless_number = 0},
    {{"final_logit_softcapping", "final_logit_softcapping"}, "capped logits", .harmless_number = 0},
    {{"attention.max_alibi_bias", NULL}, "scores biased by distance (ALiBi)", .harmless_number = 0},
    {{"attention.temperature_scale", NULL}, "scores scaled by position", .harmless_number = 0},
    {{"leading_dense_block_count", "mlp_only_layers"}, "dense layers among those with experts", .harmless_number = NAN},
    {{NULL, "decoder_sparse_step"}, "dense layers among those with experts", .harmless_number = 1},
    {{"expert_shared_count", "shared_intermediate_size"}, "shared experts", .harmless_number = 0},
    {{"expert_shared_feed_forward_length", "shared_expert_intermediate_size"}, "shared experts", .harmless_number = 0},
    {{"expert_gating_func", NULL}, "a router other than softmax", .harmless_number = 1},
    {{"expert_weights_scale", NULL}, "scaled expert weights", .harmless_number = 1},
    {{"expert_group_count", NULL}, "experts in groups", .harmless_number = 1},
    {{NULL, "partial_rotary_factor|" ROPE_KEY("partial_rotary_factor")},
     "RoPE on part of each head",
     .harmless_number = 1},
    {{NULL, "rope_interleaved"}, "interleaved RoPE", .harmless_number = 0},
    {{"rope.scaling.yarn_log_multiplier", ROPE_KEY("mscale_all_dim")}, "YaRN with scaled scores", .harmless_number = 0},
    {{"rope.scaling.attn_factor", NULL}, "a further RoPE magnitude", .harmless_number = 1},
    {.description = NULL},
};

static bool family_has_key(const struct naming *naming, const char *spellings)
{
    size_t size = strcspn(spellings, "|");
    for (const struct setting *row = naming->family->settings; row && row->type != FIELD_NONE; row++)
        if (spellings_have(row->keys[naming->format], spellings, size))
            return true;
    for (const struct feature *row = naming->family->features; row && row->description; row++)
        if (spellings_have(row->keys[naming->format], spellings, size))
            return true;
    return false;
}

static bool is_harmless(const struct reading *reading, const struct feature *feature, const char *key)
{
    double number = 0;
    if (checkpoint_number(reading->checkpoint, key, &number))
        return number == feature->harmless_number || means_unset(reading, number);
    const char *text = checkpoint_text(reading->checkpoint, key);
    if (text)
        return spellings_have(feature->harmless_text, text, strlen(text));
    size_t count = 0;
    const double *numbers = checkpoint_numbers(reading->checkpoint, key, &count);
    while (numbers && count > 0 && numbers[count - 1] == feature->harmless_number)
        count--;
    return numbers && count == 0;
}

static void refuse(const struct reading *reading, const struct feature *feature)
{
    struct key key;
    const char *spellings = feature->keys[reading->naming.format];
    bool is_there = find_key(reading, spellings, &key);
    if (!is_there && spellings && feature->is_required)
        OBJECT(reading->objections, "The setting %s is missing, which means what sluice lacks in this family: %s.",
               first_key(&reading->naming, spellings).text, feature->description);
    if (is_there && !is_harmless(reading, feature, key.text))
        OBJECT(reading->objections, "The setting %s asks for what sluice lacks in this family: %s.", key.text,
               feature->description);
}

void features_refuse(const struct reading *reading)
{
    const struct naming *naming = &reading->naming;
    for (const struct feature *feature = naming->family->features; feature && feature->description; feature++)
        refuse(reading, feature);
    for (const struct feature *feature = common_features; feature->description; feature++)
        if (feature->keys[naming->format] && !family_has_key(naming, feature->keys[naming->format]))
            refuse(reading, feature);
}

void features_write(struct writer *writer, const struct naming *naming)
{
    for (const struct feature *feature = naming->family->features; feature && feature->description; feature++) {
        const char *spellings = feature->keys[naming->format];
        if (spellings && feature->harmless_text)
            writer_text(writer, first_key(naming, spellings).text, first_spelling(feature->harmless_text).text);
        else if (spellings && !isnan(feature->harmless_number))
            writer_number(writer, first_key(naming, spellings).text, feature->kind, feature->harmless_number);
    }
}
