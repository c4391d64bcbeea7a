#include "kernels/types.h"

#include <strings.h>

#define AS_INFO(name, ...) {#name, __VA_ARGS__},
const struct type_info type_infos[TYPE_COUNT] = {WEIGHT_TYPES(AS_INFO)};

enum weight_type type_named(const char *name)
{
    enum weight_type type = 0;
    while (type < TYPE_COUNT && strcasecmp(name, type_infos[type].name) != 0)
        type++;
    return type;
}
