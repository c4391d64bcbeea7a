#include "engine/models/layer_kinds.h"

#include <string.h>

static const struct spelling {
    const char *gguf_key; /* true for each local layer, or else a period */
    const char *types[2]; /* in layer_types: of global layers, and of local ones */
} spellings[] = {
    [MIXER_WINDOW] = {"attention.sliding_window_pattern", {"full_attention", "sliding_attention"}},
    [MIXER_DELTA] = {"attention.recurrent_layers", {"full_attention", "linear_attention"}},
};

static struct spelling spelling_of(const struct family *family)
{
    struct spelling spelling = spellings[family->local_mixer];
    if (family->layer_types[0])
        memcpy(spelling.types, family->layer_types, sizeof spelling.types);
    return spelling;
}

static bool lists_all_layers(const struct reading *reading, const char *key, size_t count, const struct shape *shape)
{
    if (count < shape->layer_count)
        OBJECT(reading->objections, "The setting %s must list all %u layers.", key, shape->layer_count);
    return count >= shape->layer_count;
}

const double *layer_numbers(const struct reading *reading, const char *key_spellings, const struct shape *shape)
{
    struct key key;
    size_t count = 0;
    if (!find_key(reading, key_spellings, &key))
        return NULL;
    const double *numbers = checkpoint_numbers(reading->checkpoint, key.text, &count);
    return lists_all_layers(reading, key.text, numbers ? count : 0, shape) ? numbers : NULL;
}

bool read_layer_words(const struct reading *reading, const char *key_spellings, const char *const words[2],
                      const struct shape *shape, struct layer_set *set)
{
    struct key key;
    size_t count = 0;
    if (!find_key(reading, key_spellings, &key))
        return false;
    const struct span *listed = checkpoint_texts(reading->checkpoint, key.text, &count);
    if (!lists_all_layers(reading, key.text, listed ? count : 0, shape))
        return true;
    for (uint32_t layer = 0; listed && layer < shape->layer_count; layer++) {
        struct span word = listed[layer];
        set_put(set, layer, spellings_have(words[1], word.bytes, word.size));
        if (!set_has(set, layer) && !spellings_have(words[0], word.bytes, word.size)) {
            OBJECT(reading->objections, "The setting %s has \"%.*s\"; this family has %s and %s.", key.text,
                   (int)MIN(word.size, 40), word.bytes, words[1], words[0]);
            break;
        }
    }
    return true;
}

void write_layer_words(struct writer *writer, const struct naming *naming, const char *key, const char *const words[2],
                       const struct shape *shape, const struct layer_set *set)
{
    struct span listed[LAYER_LIMIT];
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        listed[layer] = (struct span){words[set_has(set, layer)], strlen(words[set_has(set, layer)])};
    writer_texts(writer, first_key(naming, key).text, listed, shape->layer_count);
}

void write_layer_numbers(struct writer *writer, const struct naming *naming, const char *key, const int32_t numbers[2],
                         const struct shape *shape, const struct layer_set *set)
{
    int32_t listed[LAYER_LIMIT];
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        listed[layer] = numbers[set_has(set, layer)];
    writer_integers(writer, first_key(naming, key).text, listed, shape->layer_count);
}

void read_local_numbers(const struct reading *reading, const char *key_spellings, uint32_t first, struct shape *shape)
{
    struct key key;
    size_t count = 0;
    if (!find_key(reading, key_spellings, &key))
        return;
    const double *numbers = checkpoint_numbers(reading->checkpoint, key.text, &count);
    if (!numbers)
        OBJECT(reading->objections, "The setting %s must list numbers of layers.", key.text);
    shape->global_period = 0;
    shape->local_layers = (struct layer_set){0};
    for (size_t i = 0; numbers && i < count; i++)
        if (numbers[i] >= first && numbers[i] < first + shape->layer_count)
            layer_set_local(shape, (uint32_t)numbers[i] - first, true);
}

void write_numbers_of_layers(struct writer *writer, const struct naming *naming, const char *key, uint32_t first,
                             const struct shape *shape, bool are_local)
{
    int32_t numbers[LAYER_LIMIT];
    size_t count = 0;
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        if (layer_is_local(shape, layer) == are_local)
            numbers[count++] = (int32_t)(first + layer);
    writer_integers(writer, first_key(naming, key).text, numbers, count);
}

static const struct setting kv_heads[] = {
    {{"attention.head_count_kv", NULL}, FIELD(kv_head_count), .limit = HEAD_LIMIT},
    {{NULL, NULL}, FIELD(window.kv_head_count), .limit = HEAD_LIMIT}};

void read_kv_head_list(const struct reading *reading, struct shape *shape)
{
    struct key key = first_key(&reading->naming, kv_heads->keys[FORMAT_GGUF]);
    size_t count = 0;
    const double *counts = checkpoint_numbers(reading->checkpoint, key.text, &count);
    if (!counts)
        read_setting(reading, kv_heads, shape);
    for (uint32_t layer = 0; counts && layer < MIN(count, shape->layer_count); layer++)
        take_value(reading, &kv_heads[layer_is_local(shape, layer)], key.text, counts[layer], shape);
}

void write_window_lists(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    const int32_t counts[] = {(int32_t)shape->kv_head_count, (int32_t)shape->window.kv_head_count};
    write_layer_numbers(writer, naming, spellings[MIXER_WINDOW].gguf_key, (int32_t[]){0, 1}, shape,
                        &shape->local_layers);
    write_layer_numbers(writer, naming, kv_heads->keys[FORMAT_GGUF], counts, shape, &shape->local_layers);
}

static void read_flags(const struct reading *reading, const char *gguf_key, struct shape *shape)
{
    const struct setting period = {{gguf_key, NULL}, FIELD(global_period), .limit = LAYER_LIMIT};
    if (!checkpoint_numbers(reading->checkpoint, first_key(&reading->naming, gguf_key).text, &(size_t){0})) {
        read_setting(reading, &period, shape);
        return;
    }
    const double *flags = layer_numbers(reading, gguf_key, shape);
    shape->global_period = 0;
    for (uint32_t layer = 0; flags && layer < shape->layer_count; layer++)
        layer_set_local(shape, layer, flags[layer] != 0);
}

void layer_kinds_read(const struct reading *reading, struct shape *shape)
{
    struct spelling spelling = spelling_of(reading->naming.family);
    if (!spelling.gguf_key)
        return;
    if (reading->naming.format == FORMAT_GGUF)
        read_flags(reading, spelling.gguf_key, shape);
    else if (read_layer_words(reading, "layer_types", spelling.types, shape, &shape->local_layers))
        shape->global_period = 0;
}

void layer_kinds_write(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    struct spelling spelling = spelling_of(naming->family);
    if (spelling.gguf_key && naming->format != FORMAT_GGUF)
        write_layer_words(writer, naming, "layer_types", spelling.types, shape, &shape->local_layers);
}
