#include "kernels/types.h"

#include <strings.h>

#include "kernels/layouts.h"

#define AS_INFO(name, ...) {#name, __VA_ARGS__},
const struct type_info type_infos[TYPE_COUNT] = {WEIGHT_TYPES(AS_INFO)};

enum weight_type type_named(const char *name)
{
    enum weight_type type = 0;
    while (type < TYPE_COUNT && strcasecmp(name, type_infos[type].name) != 0)
        type++;
    return type;
}

void type_widen(enum weight_type type, const void *weights, size_t weight_count, float *values)
{
    const struct type_info *info = &type_infos[type];
    const uint8_t *block = weights;
    if (info->form == FORM_F32) {
        for (size_t i = 0; i < weight_count; i++)
            values[i] = float_weight(type, block, i);
        return;
    }
    for (size_t done = 0; done < weight_count; done += info->block_weights, block += info->block_bytes) {
        struct block_scales scales = block_scales(type, block);
        for (unsigned g = 0; g < info->block_weights / GROUP_WEIGHTS; g++) {
            struct group group = block_group(type, block, g);
            float step = scales.d * (float)group.scale, floor = scales.dmin * (float)group.min;
            for (unsigned i = 0; i < GROUP_WEIGHTS; i++)
                *values++ = step * (float)group.codes[i] - floor;
        }
    }
}
