#include "engine/census_file.h"

#include <stdlib.h>

#include "io/little_endian.h"

enum { FORMAT_VERSION = 1 };
enum { AT_LAYER_COUNT = 0, AT_EXPERT_COUNT = 4, AT_TOP_K = 8, AT_LAYERS = 12 };
enum { AT_TOKENS = 0, AT_WEIGHT = 8, AT_USES = 16, USE_BYTES = 8 }; /* within a layer */

static size_t layer_offset(struct tally_shape shape, uint32_t layer)
{
    return AT_LAYERS + layer * (AT_USES + (size_t)shape.expert_count * USE_BYTES);
}

static bool layer_is_sound(const uint8_t *bytes, uint32_t expert_count)
{
    double tokens = little_load_double(bytes + AT_TOKENS), weight = little_load_double(bytes + AT_WEIGHT);
    bool sound = tally_accepts(tokens, TALLY_LIMIT) && tally_accepts(weight, tokens >= 1 ? TALLY_LIMIT : 0);
    for (size_t expert = 0; sound && expert < expert_count; expert++)
        sound = tally_accepts(little_load_double(bytes + AT_USES + expert * USE_BYTES), weight);
    return sound;
}

static const char *check(const void *context, const void *payload, size_t size)
{
    const struct tally_shape *shape = context;
    const uint8_t *bytes = payload;
    if (size != layer_offset(*shape, shape->layer_count) ||
        little_load(bytes + AT_LAYER_COUNT, 4) != shape->layer_count ||
        little_load(bytes + AT_EXPERT_COUNT, 4) != shape->expert_count ||
        little_load(bytes + AT_TOP_K, 4) != shape->top_k)
        return "it counts a model of another shape";
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        if (!layer_is_sound(bytes + layer_offset(*shape, layer), shape->expert_count))
            return "it holds a count that is negative, too large or not a number";
    return NULL;
}

static void decode(const uint8_t *payload, struct tally *tally)
{
    for (uint32_t layer = 0; layer < tally->shape.layer_count; layer++) {
        const uint8_t *bytes = payload + layer_offset(tally->shape, layer);
        struct tally_layer *counts = &tally->layers[layer];
        counts->tokens = little_load_double(bytes + AT_TOKENS);
        counts->weight = little_load_double(bytes + AT_WEIGHT);
        for (size_t expert = 0; expert < tally->shape.expert_count; expert++)
            counts->uses[expert] = little_load_double(bytes + AT_USES + expert * USE_BYTES);
    }
}

static uint8_t *encode(const struct tally *tally, size_t *size)
{
    *size = layer_offset(tally->shape, tally->shape.layer_count);
    uint8_t *payload = malloc(*size);
    if (!payload)
        return NULL;
    little_store(payload + AT_LAYER_COUNT, 4, tally->shape.layer_count);
    little_store(payload + AT_EXPERT_COUNT, 4, tally->shape.expert_count);
    little_store(payload + AT_TOP_K, 4, tally->shape.top_k);
    for (uint32_t layer = 0; layer < tally->shape.layer_count; layer++) {
        uint8_t *bytes = payload + layer_offset(tally->shape, layer);
        const struct tally_layer *counts = &tally->layers[layer];
        little_store_double(bytes + AT_TOKENS, counts->tokens);
        little_store_double(bytes + AT_WEIGHT, counts->weight);
        for (size_t expert = 0; expert < tally->shape.expert_count; expert++)
            little_store_double(bytes + AT_USES + expert * USE_BYTES, counts->uses[expert]);
    }
    return payload;
}

static struct state_key key_of(const struct census_file *file)
{
    return (struct state_key){.folder = file->state_folder,
                              .kind = "census",
                              .version = FORMAT_VERSION,
                              .identity = file->identity,
                              .check = check,
                              .check_context = &file->shape};
}

struct state_path census_file_path(const struct census_file *file)
{
    struct state_key key = key_of(file);
    return state_file(&key);
}

status census_file_read(const struct census_file *file, struct tally *tally, struct error *error)
{
    struct state_key key = key_of(file);
    void *payload;
    size_t size;
    tally_clear(tally);
    TRY(state_read(&key, &payload, &size, error));
    if (payload)
        decode(payload, tally);
    free(payload);
    return OK;
}

struct change {
    tally_combiner *combine;
    const struct tally *other;
};

static void *merge(void *context, const void *stored, size_t stored_size, size_t *size)
{
    (void)stored_size;
    const struct change *change = context;
    struct tally tally;
    if (!tally_create(&tally, change->other->shape))
        return NULL;
    if (stored)
        decode(stored, &tally);
    change->combine(&tally, change->other);
    void *payload = encode(&tally, size);
    tally_free(&tally);
    return payload;
}

status census_file_update(const struct census_file *file, tally_combiner *combine, const struct tally *other,
                          struct error *error)
{
    struct state_key key = key_of(file);
    return state_update(&key, merge, &(struct change){combine, other}, error);
}

status census_file_remove(const struct census_file *file, struct error *error)
{
    struct state_key key = key_of(file);
    return state_remove(&key, error);
}
