#include "tools/synth/quantized.h"

#include <stdio.h>
#include <string.h>

#include "engine/models/claims.h"
#include "engine/models/colibri.h"
#include "engine/models/keys.h"

enum { FP8_BLOCK_SHIFT = 7, INT4_GROUP_SHIFT = 6 };

/* compressed-tensors' spellings, from which the others differ. */
static const struct quantized_style styles[TYPE_COUNT] = {
    [TYPE_FP8] = {{{"", "F8_E4M3", 1}, {"_scale", "F32", 4}}, SCALE_F32, FP8_BLOCK_SHIFT, FP8_BLOCK_SHIFT},
    [TYPE_INT4_PACKED] = {{{"_packed", "I32", 4}, {"_scale", "BF16", 2}, {0}, {"_shape", "I64", 8}}, SCALE_BF16, 0, 5},
    [TYPE_MXFP4_PACKED] = {{{"_packed", "U8", 1}, {"_scale", "U8", 1}}, SCALE_E8M0, 0, 5},
    [TYPE_NVFP4_PACKED] = {{{"_packed", "U8", 1}, {"_scale", "F8_E4M3", 1}, {"_global_scale", "F32", 4}},
                           SCALE_E4M3,
                           0,
                           4},
};

static const struct group_words {
    const char *format, *number_type, *strategy, *scale_dtype;
} group_words[TYPE_COUNT] = {
    [TYPE_FP8] = {"float-quantized", "float", "block", NULL},
    [TYPE_INT4_PACKED] = {"pack-quantized", "int", "group", NULL},
    [TYPE_MXFP4_PACKED] = {"mxfp4-pack-quantized", "float", "group", "torch.uint8"},
    [TYPE_NVFP4_PACKED] = {"nvfp4-pack-quantized", "float", "tensor_group", "torch.float8_e4m3fn"},
};

static bool is_either(enum weight_type type, enum weight_type first, enum weight_type second)
{
    return !type_has_scales_apart(type) || type == first || type == second;
}

/* Whether no other type has its scales apart. */
static bool has_only(struct quantized_types types, enum weight_type first, enum weight_type second)
{
    return is_either(types.trunk, first, second) && is_either(types.experts, first, second);
}

enum container container_for(struct quantized_types types)
{
    if (!type_has_scales_apart(types.trunk) && !type_has_scales_apart(types.experts))
        return CONTAINER_PLAIN;
    struct naming naming = naming_for_writing(types.family, FORMAT_SAFETENSORS, false);
    if (role_name(&naming, ROLE_EXPERT_UP, 0)->in_blocks)
        return CONTAINER_GPT_OSS;
    if (types.trunk == TYPE_INT8_PACKED || types.experts == TYPE_INT8_PACKED ||
        (colibri_habits(types.family) && has_only(types, TYPE_INT4_PACKED, TYPE_INT4_PACKED)))
        return CONTAINER_COLIBRI;
    if (types.family == &deepseek4_family && has_only(types, TYPE_FP8, TYPE_MXFP4_PACKED))
        return CONTAINER_DEEPSEEK4;
    return has_only(types, TYPE_FP8, TYPE_FP8) ? CONTAINER_FP8 : CONTAINER_COMPRESSED_TENSORS;
}

static struct quantized_style colibri_style(const struct family *family, enum weight_type type)
{
    const struct colibri_habits *habits = colibri_habits(family);
    uint8_t shift = type == TYPE_INT8_PACKED ? SHIFT_WHOLE : habits ? habits->column_shift : INT4_GROUP_SHIFT;
    return (struct quantized_style){{{"", "U8", 1}, {COLIBRI_SCALES, "F32", 4}}, SCALE_F32, 0, shift};
}

struct quantized_style quantized_style(struct quantized_types types, enum weight_type type)
{
    struct quantized_style style = styles[type];
    struct component_spelling *codes = &style.components[COMPONENT_CODES],
                              *scales = &style.components[COMPONENT_SCALES];
    switch (container_for(types)) {
    case CONTAINER_FP8:
        scales->suffix = "_scale_inv";
        break;
    case CONTAINER_GPT_OSS:
        codes->suffix = "_blocks";
        scales->suffix = "_scales";
        break;
    case CONTAINER_DEEPSEEK4:
        *codes = (struct component_spelling){"", type == TYPE_FP8 ? "F8_E4M3" : "I8", 1};
        *scales = (struct component_spelling){SCALE_IN_PLACE, "F8_E8M0", 1};
        style.scale_type = SCALE_E8M0;
        break;
    case CONTAINER_COLIBRI:
        return colibri_style(types.family, type);
    default:
        break;
    }
    return style;
}

/* ---- The config ---- */

static struct key within(const struct key *object, const char *name)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%.80s.%.40s", object->text, name);
    return key;
}

static void declare_block(struct writer *writer, const char *key)
{
    writer_integers(writer, key, (int32_t[]){1 << FP8_BLOCK_SHIFT, 1 << FP8_BLOCK_SHIFT}, 2);
}

static void declare_group(struct writer *writer, struct key group, enum weight_type type, const char *target)
{
    const struct group_words *words = &group_words[type];
    writer_texts(writer, within(&group, "targets").text, &(struct span){target, strlen(target)}, 1);
    writer_text(writer, within(&group, "format").text, words->format);
    writer_number(writer, within(&group, "weights.num_bits").text, SETTING_COUNT, type == TYPE_FP8 ? 8 : 4);
    writer_text(writer, within(&group, "weights.type").text, words->number_type);
    writer_number(writer, within(&group, "weights.symmetric").text, SETTING_FLAG, true);
    writer_text(writer, within(&group, "weights.strategy").text, words->strategy);
    if (type == TYPE_FP8)
        declare_block(writer, within(&group, "weights.block_structure").text);
    else
        writer_number(writer, within(&group, "weights.group_size").text, SETTING_COUNT, 1 << styles[type].column_shift);
    if (words->scale_dtype)
        writer_text(writer, within(&group, "weights.scale_dtype").text, words->scale_dtype);
}

static void declare_compressed(struct writer *writer, const struct key *config, struct quantized_types types)
{
    enum weight_type first = type_has_scales_apart(types.trunk) ? types.trunk : types.experts;
    bool has_two = type_has_scales_apart(types.experts) && types.experts != first;
    writer_text(writer, within(config, "quant_method").text, "compressed-tensors");
    writer_text(writer, within(config, "quantization_status").text, "compressed");
    writer_text(writer, within(config, "format").text, has_two ? "mixed-precision" : group_words[first].format);
    declare_group(writer, within(config, "config_groups.group_0"), first,
                  has_two ? "re:.*self_attn\\..*_proj$" : "Linear");
    if (has_two)
        declare_group(writer, within(config, "config_groups.group_1"), types.experts,
                      "re:.*\\.(experts|input_linear|output_linear).*");
}

static void declare_fp8(struct writer *writer, const struct key *config)
{
    writer_text(writer, within(config, "quant_method").text, "fp8");
    writer_text(writer, within(config, "fmt").text, "e4m3");
    writer_text(writer, within(config, "activation_scheme").text, "dynamic");
    declare_block(writer, within(config, "weight_block_size").text);
}

void quantized_declare(struct writer *writer, const struct naming *naming, struct quantized_types types,
                       const struct span *plain_modules, size_t plain_count)
{
    struct key config = {"quantization_config"};
    switch (container_for(types)) {
    case CONTAINER_FP8:
        declare_fp8(writer, &config);
        writer_texts(writer, within(&config, "modules_to_not_convert").text, plain_modules, plain_count);
        break;
    case CONTAINER_GPT_OSS:
        writer_text(writer, within(&config, "quant_method").text, "mxfp4");
        writer_texts(writer, within(&config, "modules_to_not_convert").text, plain_modules, plain_count);
        break;
    case CONTAINER_DEEPSEEK4:
        declare_fp8(writer, &config);
        writer_text(writer, within(&config, "scale_fmt").text, "ue8m0");
        writer_text(writer, "expert_dtype", types.experts == TYPE_MXFP4_PACKED ? "fp4" : "fp8");
        break;
    case CONTAINER_COMPRESSED_TENSORS:
        config = first_key(naming, config.text);
        declare_compressed(writer, &config, types);
        writer_texts(writer, within(&config, "ignore").text, plain_modules, plain_count);
        break;
    default:
        break;
    }
}
