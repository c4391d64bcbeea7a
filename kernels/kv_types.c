#include "kernels/kv_types.h"

#include <string.h>

const struct kv_type_info kv_type_infos[KV_TYPE_COUNT] = {
    [KV_F16] = {"f16", 16, 0},
    [KV_Q8] = {"q8", 8, 0},
    [KV_Q4] = {"q4", 4, -0.5f},
};

enum kv_type kv_type_named(const char *name)
{
    enum kv_type type = 0;
    while (type < KV_TYPE_COUNT && strcmp(name, kv_type_infos[type].name) != 0)
        type++;
    return type;
}
