#include "engine/models/foreign_types.h"

#include <string.h>

#include "engine/format/paths.h"
#include "engine/models/names.h"

enum { TYPE_GROUP_LIMIT = 32 };

bool is_part_dtype(const struct tensor *tensor)
{
    static const char *const dtypes[] = {"U8", "F8_E4M3", "I8", "F8_E8M0", "I32", "I64"};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (strcmp(tensor->type_name, dtypes[i]) == 0)
            return true;
    return false;
}

bool is_activation_scale(const struct tensor *tensor)
{
    static const char *const endings[] = {"input_scale",   "input_global_scale", "input_zero_point", "activation_scale",
                                          ".output_scale", ".q_scale",           ".k_scale",         ".v_scale",
                                          ".kv_scale",     ".prob_scale",        ".k_zero_point",    ".v_zero_point",
                                          ".input_amax"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (has_suffix(tensor->name, endings[i]))
            return true;
    return false;
}

static void advise_types(const struct checkpoint *checkpoint, const struct quantization *quantization,
                         struct error *error)
{
    if (checkpoint->format == FORMAT_SAFETENSORS) {
        error_append(error, "%s. " QUANTIZATION_CURE,
                     quantization->declared ? "" : ", and config.json has no quantization_config to explain them");
        return;
    }
    for (enum weight_type type = 0; type < GGUF_TYPE_COUNT; type++)
        error_append(error, "%s%s", type ? ", " : ". Choose a file that has only ", type_infos[type].name);
    error_append(error, ".");
}

void refuse_types(const struct checkpoint *checkpoint, const struct quantization *quantization,
                  struct objections *objections)
{
    struct {
        const struct tensor *example;
        size_t count;
    } groups[TYPE_GROUP_LIMIT] = {0};
    size_t group_count = 0;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const struct tensor *tensor = &checkpoint->tensors[i];
        if (tensor->type != TYPE_COUNT ||
            (quantization->declared && (is_part_dtype(tensor) || is_activation_scale(tensor))) ||
            name_is_of_tower(tensor->name) || name_is_of_table(tensor->name))
            continue;
        size_t g = 0;
        while (g < group_count && strcmp(groups[g].example->type_name, tensor->type_name) != 0)
            g++;
        if (g == group_count && g < TYPE_GROUP_LIMIT)
            groups[group_count++].example = tensor;
        if (g < group_count)
            groups[g].count++;
    }
    if (group_count == 0)
        return;
    OBJECT(objections, "It has weight types that are not supported");
    for (size_t g = 0; g < group_count; g++)
        error_append(objections->error, "%s %s (%zu %s %.200s)", g ? "," : ":", groups[g].example->type_name,
                     groups[g].count, groups[g].count == 1 ? "tensor," : "tensors, such as", groups[g].example->name);
    advise_types(checkpoint, quantization, objections->error);
}
