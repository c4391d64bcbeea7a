#include "engine/models/layer_kinds.h"

#include <string.h>

#define GLOBAL_TYPE "full_attention"

static const struct spelling {
    const char *gguf_key;   /* true for each local layer, or else a period */
    const char *local_type; /* in layer_types */
} spellings[] = {
    [MIXER_WINDOW] = {"attention.sliding_window_pattern", "sliding_attention"},
    [MIXER_DELTA] = {"attention.recurrent_layers", "linear_attention"},
};

static bool is_long_enough(const struct reading *reading, const char *key, size_t count, struct shape *shape)
{
    shape->global_period = 0;
    if (count < shape->layer_count)
        OBJECT(reading->objections, "The setting %s must list all %u layers.", key, shape->layer_count);
    return count >= shape->layer_count;
}

static void read_flags(const struct reading *reading, const struct spelling *spelling, struct shape *shape)
{
    const struct setting period = {{spelling->gguf_key, NULL}, FIELD(global_period), .limit = LAYER_LIMIT};
    struct key key;
    size_t count = 0;
    if (!find_key(reading, spelling->gguf_key, &key))
        return;
    const double *flags = checkpoint_numbers(reading->checkpoint, key.text, &count);
    if (!flags)
        read_setting(reading, &period, shape);
    else if (is_long_enough(reading, key.text, count, shape))
        for (uint32_t layer = 0; layer < shape->layer_count; layer++)
            layer_set_local(shape, layer, flags[layer] != 0);
}

static void read_types(const struct reading *reading, const struct spelling *spelling, struct shape *shape)
{
    struct key key;
    size_t count = 0;
    if (!find_key(reading, "layer_types", &key))
        return;
    const struct span *types = checkpoint_texts(reading->checkpoint, key.text, &count);
    if (!is_long_enough(reading, key.text, types ? count : 0, shape))
        return;
    for (uint32_t layer = 0; types && layer < shape->layer_count; layer++) {
        struct span type = types[layer];
        layer_set_local(shape, layer, spellings_have(spelling->local_type, type.bytes, type.size));
        if (!layer_is_local(shape, layer) && !spellings_have(GLOBAL_TYPE, type.bytes, type.size)) {
            OBJECT(reading->objections, "The setting %s has \"%.*s\"; this family has %s and " GLOBAL_TYPE ".",
                   key.text, (int)MIN(type.size, 40), type.bytes, spelling->local_type);
            return;
        }
    }
}

void layer_kinds_read(const struct reading *reading, struct shape *shape)
{
    const struct spelling *spelling = &spellings[reading->naming.family->local_mixer];
    if (spelling->local_type)
        (reading->naming.format == FORMAT_GGUF ? read_flags : read_types)(reading, spelling, shape);
}

void layer_kinds_write(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    const char *local_type = spellings[shape->local_mixer].local_type;
    if (!local_type || naming->format == FORMAT_GGUF)
        return;
    struct span types[LAYER_LIMIT];
    for (uint32_t layer = 0; layer < shape->layer_count; layer++) {
        const char *type = layer_is_local(shape, layer) ? local_type : GLOBAL_TYPE;
        types[layer] = (struct span){type, strlen(type)};
    }
    writer_texts(writer, first_key(naming, "layer_types").text, types, shape->layer_count);
}
