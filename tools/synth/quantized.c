#include "tools/synth/quantized.h"

#include <stdio.h>
#include <string.h>

#define CONFIG "quantization_config."

static const struct style {
    struct component_spelling components[COMPONENT_COUNT];
    const char *format, *number_type, *strategy, *scale_dtype;
    uint8_t row_shift, column_shift;
} styles[TYPE_COUNT] = {
    [TYPE_FP8] = {{{"", "F8_E4M3", 1}, {"_scale", "F32", 4}}, "float-quantized", "float", "block", NULL, 7, 7},
    [TYPE_INT4_PACKED] = {{{"_packed", "I32", 4}, {"_scale", "BF16", 2}, {0}, {"_shape", "I64", 8}},
                          "pack-quantized",
                          "int",
                          "group",
                          NULL,
                          0,
                          5},
    [TYPE_MXFP4_PACKED] =
        {{{"_packed", "U8", 1}, {"_scale", "U8", 1}}, "mxfp4-pack-quantized", "float", "group", "torch.uint8", 0, 5},
    [TYPE_NVFP4_PACKED] = {{{"_packed", "U8", 1}, {"_scale", "F8_E4M3", 1}, {"_global_scale", "F32", 4}},
                           "nvfp4-pack-quantized",
                           "float",
                           "tensor_group",
                           "torch.float8_e4m3fn",
                           0,
                           4},
};

static bool is_packed(enum weight_type type)
{
    return type_has_scales_apart(type) && type != TYPE_FP8;
}

static bool needs_compressed_tensors(struct quantized_types types)
{
    return is_packed(types.trunk) || is_packed(types.experts);
}

struct component_spelling component_spelling(struct quantized_types types, enum weight_type type,
                                             enum component component)
{
    struct component_spelling spelling = styles[type].components[component];
    if (type == TYPE_FP8 && component == COMPONENT_SCALES && !needs_compressed_tensors(types))
        spelling.suffix = "_scale_inv";
    if (types.in_blocks && spelling.suffix)
        spelling.suffix = component == COMPONENT_CODES ? "_blocks" : "_scales";
    return spelling;
}

struct scheme usual_scheme(enum weight_type type)
{
    return (struct scheme){type, styles[type].row_shift, styles[type].column_shift};
}

static void declare_block(struct writer *writer, const char *key)
{
    const struct style *style = &styles[TYPE_FP8];
    writer_integers(writer, key, (int32_t[]){1 << style->row_shift, 1 << style->column_shift}, 2);
}

struct key {
    char text[128];
};

static struct key group_key(unsigned group, const char *name)
{
    struct key key;
    snprintf(key.text, sizeof key.text, CONFIG "config_groups.group_%u.%s", group, name);
    return key;
}

static void declare_group(struct writer *writer, unsigned group, enum weight_type type, const char *target)
{
    const struct style *style = &styles[type];
    writer_texts(writer, group_key(group, "targets").text, &(struct span){target, strlen(target)}, 1);
    writer_text(writer, group_key(group, "format").text, style->format);
    writer_number(writer, group_key(group, "weights.num_bits").text, SETTING_COUNT, type == TYPE_FP8 ? 8 : 4);
    writer_text(writer, group_key(group, "weights.type").text, style->number_type);
    writer_number(writer, group_key(group, "weights.symmetric").text, SETTING_FLAG, true);
    writer_text(writer, group_key(group, "weights.strategy").text, style->strategy);
    if (type == TYPE_FP8)
        declare_block(writer, group_key(group, "weights.block_structure").text);
    else
        writer_number(writer, group_key(group, "weights.group_size").text, SETTING_COUNT, 1 << style->column_shift);
    if (style->scale_dtype)
        writer_text(writer, group_key(group, "weights.scale_dtype").text, style->scale_dtype);
}

void quantized_declare(struct writer *writer, struct quantized_types types, const struct span *plain_modules,
                       size_t plain_count)
{
    enum weight_type first = type_has_scales_apart(types.trunk) ? types.trunk : types.experts;
    if (!type_has_scales_apart(first))
        return;
    if (types.in_blocks) {
        writer_text(writer, CONFIG "quant_method", "mxfp4");
        writer_texts(writer, CONFIG "modules_to_not_convert", plain_modules, plain_count);
        return;
    }
    if (!needs_compressed_tensors(types)) {
        writer_text(writer, CONFIG "quant_method", "fp8");
        writer_text(writer, CONFIG "fmt", "e4m3");
        writer_text(writer, CONFIG "activation_scheme", "dynamic");
        declare_block(writer, CONFIG "weight_block_size");
        writer_texts(writer, CONFIG "modules_to_not_convert", plain_modules, plain_count);
        return;
    }
    bool has_two = type_has_scales_apart(types.experts) && types.experts != first;
    writer_text(writer, CONFIG "quant_method", "compressed-tensors");
    writer_text(writer, CONFIG "quantization_status", "compressed");
    writer_text(writer, CONFIG "format", has_two ? "mixed-precision" : styles[first].format);
    declare_group(writer, 0, first, has_two ? "re:.*self_attn\\..*_proj$" : "Linear");
    if (has_two)
        declare_group(writer, 1, types.experts, "re:.*\\.(experts|input_linear|output_linear).*");
    writer_texts(writer, CONFIG "ignore", plain_modules, plain_count);
}
