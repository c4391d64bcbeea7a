/* A random model: which type each role gets, and its weights. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/models/mtp.h"
#include "engine/models/settings.h"
#include "io/little_endian.h"
#include "kernels/formulas.h"
#include "kernels/unpack.h"
#include "tools/synth/assemble.h"
#include "tools/synth/magnitudes.h"
#include "tools/synth/noise.h"
#include "tools/synth/vocabulary.h"

/* One type, or so many from the first on, in turn. */
struct type_choice {
    enum weight_type type;
    unsigned mixed_count;
};

struct random_model {
    const struct shape *shape;
    enum format format;
    struct type_choice trunk, experts;
    enum container container;
    uint64_t seed;
    struct character character;
};

/* ---- Types ---- */

static bool is_router(enum role role)
{
    return role == ROLE_ROUTER || role == ROLE_SHARED_WEIGHT || role == ROLE_INDEX_WEIGHTS ||
           role == ROLE_MIXER_STREAM_RATER || role == ROLE_FFN_STREAM_RATER || role == ROLE_LAST_STREAM_RATER;
}

/* As in published folders, the embedding, output, routers, compressors and vectors are not. */
static bool is_quantized_in_folders(const struct shape *shape, enum role role, uint32_t layer)
{
    bool compresses =
        role >= ROLE_POOL_VALUE && role <= ROLE_INDEX_POOL_GATE && set_has(&shape->compressed_layers, layer);
    return role >= FIRST_LAYER_ROLE && role_is_multiplied(role) && !is_router(role) && !compresses;
}

/* Its converter's defaults, and what it advises for the indexer. */
static enum weight_type type_in_colibri(enum role role, enum weight_type chosen)
{
    if (role_infos[role].use == USE_VECTOR || (is_router(role) && !role_is_of_indexer(role)))
        return TYPE_F32;
    return type_has_scales_apart(chosen) && (role < FIRST_LAYER_ROLE || role_is_of_indexer(role)) ? TYPE_INT8_PACKED
                                                                                                  : chosen;
}

static enum weight_type wanted_type(const struct random_model *model, enum role role, uint32_t layer)
{
    bool is_gguf = model->format == FORMAT_GGUF, is_vector = role_infos[role].use == USE_VECTOR;
    if (role == ROLE_ROPE_DIVISORS || role == ROLE_CHOICE_TABLE)
        return TYPE_F32;
    struct type_choice choice = role >= FIRST_EXPERT_ROLE ? model->experts : model->trunk;
    if (choice.mixed_count)
        return (model->seed + role_seed(role) + layer) % (is_gguf ? choice.mixed_count : FLOAT_TYPE_COUNT);
    if (model->container == CONTAINER_COLIBRI)
        return type_in_colibri(role, choice.type);
    if (type_has_scales_apart(choice.type) && !is_quantized_in_folders(model->shape, role, layer))
        return TYPE_BF16;
    return is_gguf && (is_router(role) || is_vector) ? TYPE_F32 : choice.type;
}

static enum weight_type type_of(void *context, enum role role, uint32_t layer)
{
    const struct random_model *model = context;
    role = role == ROLE_JOIN ? ROLE_JOIN_NEXT : role; /* see fill_join() */
    enum weight_type wanted = wanted_type(model, role, layer), narrow = wanted == TYPE_Q4_K ? TYPE_Q5_0 : TYPE_Q8_0;
    uint32_t width = dimensions_width(role_dimensions(model->shape, role, layer));
    bool needs_floats = magnitude_of(&model->character, role, layer).mean != 0 || role == ROLE_ROUTER_NORM;
    if (needs_floats && !type_is_float(wanted))
        return TYPE_F32;
    if (width % type_infos[wanted].block_weights == 0)
        return wanted;
    if (type_has_scales_apart(wanted))
        return TYPE_BF16;
    return width % type_infos[narrow].block_weights == 0 ? narrow : TYPE_F16;
}

static status choose_type(const char *name, enum format format, struct type_choice *choice, struct error *error)
{
    *choice = (struct type_choice){.type = name ? type_named(name) : format == FORMAT_GGUF ? TYPE_Q4_K : TYPE_BF16};
    if (name && (strcasecmp(name, "mixed") == 0 || strcasecmp(name, "every") == 0)) {
        choice->mixed_count = strcasecmp(name, "mixed") == 0 ? COMMON_TYPE_COUNT : GGUF_TYPE_COUNT;
        return OK;
    }
    if (choice->type == TYPE_COUNT) {
        error_set(error, "There is no weight type \"%s\". Give", name);
        for (enum weight_type known = 0; known < TYPE_COUNT; known++)
            error_append(error, " %s,", type_infos[known].name);
        return MISUSE(error, "%s mixed or every.", error->message);
    }
    if (format == FORMAT_GGUF && type_has_scales_apart(choice->type))
        return MISUSE(error, "GGUF cannot hold %s. Give an --out that does not end in .gguf, or another type.", name);
    if (format == FORMAT_SAFETENSORS && !type_is_float(choice->type) && !type_has_scales_apart(choice->type))
        return MISUSE(error,
                      "Safetensors cannot hold %s. Give F32, F16, BF16, FP8, INT8_PACKED, INT4_PACKED, MXFP4_PACKED or "
                      "NVFP4_PACKED, or an --out that ends in .gguf.",
                      name);
    return OK;
}

/* ---- Weights ---- */

static float rms_of(const struct random_model *model, enum role role, uint32_t layer)
{
    return magnitude_of(&model->character, role, layer).rms;
}

static uint64_t row_key(const struct random_model *model, enum role role, uint32_t layer, uint32_t expert, uint32_t row)
{
    return subkey(subkey(subkey(subkey(model->seed, role_seed(role)), layer), expert), row);
}

static uint64_t scales_key(const struct random_model *model, enum role role, uint32_t layer, uint32_t expert,
                           uint32_t row)
{
    bool related = role == ROLE_EMBEDDING && model->character.local_routing;
    return scramble(~row_key(model, role, layer, expert, related ? 0 : row));
}

static void store_floats(enum weight_type type, const float *values, uint32_t count, uint8_t *bytes)
{
    if (type == TYPE_F32) {
        memcpy(bytes, values, count * sizeof *values);
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint16_t bits = type == TYPE_F16 ? float_to_half(values[i]) : (uint16_t)(float_bits(values[i]) >> 16);
        memcpy(bytes + i * sizeof bits, &bits, sizeof bits);
    }
}

/* Llama 3 leaves fast pairs alone, slows slow ones by the factor, and blends between. */
static float llama3_divisor(const struct rope *rope, uint32_t pair)
{
    double turn_count = rope->original_context * pow(rope->theta, -2.0 * pair / rope->dimensions) / (2 * M_PI);
    double fast =
        (turn_count - rope->low_frequency_factor) / (rope->high_frequency_factor - rope->low_frequency_factor);
    fast = fmin(fmax(fast, 0), 1);
    return (float)(1 / (fast + (1 - fast) / rope->factor));
}

static void fill_divisors(const struct rope *rope, uint8_t *bytes)
{
    for (uint32_t pair = 0; pair < rope->dimensions / 2; pair++) {
        float divisor = rope->scaling == ROPE_LLAMA3                       ? llama3_divisor(rope, pair)
                        : 2 * pair < rope->moving_share * rope->dimensions ? 1
                                                                           : 1e30f;
        store_floats(TYPE_F32, &divisor, 1, bytes + pair * sizeof(float));
    }
}

/* Gives a row of noise its mean, and undoes what the loader will do to it. */
static void adjust_row(const struct rows *rows, float mean, uint8_t *bytes)
{
    for (uint32_t i = 0; i < rows->width; i++, bytes += type_bytes(rows->type, 1)) {
        float value;
        type_widen(rows->type, bytes, 1, &value);
        value += mean;
        if (rows->conversion == PLUS_ONE)
            value -= 1;
        else if (rows->conversion == NEGATED_EXP)
            value = logf(fabsf(value));
        else if (rows->conversion == OVER_ROOT_OF_WIDTH)
            value *= sqrtf((float)rows->width);
        store_floats(rows->type, &value, 1, bytes);
    }
}

/* Local routing. Every token's embedding is a relative of the first one's, so that all share one direction. A router
 * scores an expert as its popularity, read off that direction, plus noise of variance 1 from what is the token's own.
 * Popularities are the quantiles of an exponential distribution, dealt out anew in each layer. */

struct router_space {
    float *shared, *row;
    uint8_t *stored;
    uint32_t *ranks;
};

/* Fitted by simulation, for consecutive tokens to share 40% of their experts where they pick up to a quarter. */
static float popularity(const struct shape *shape, uint32_t rank)
{
    double spread = fmax(0.89 - 1.17 * shape->top_k / shape->expert_count, 0);
    return (float)(spread * (-log((rank + 0.5) / shape->expert_count) - 1));
}

static float dot(const float *a, const float *b, uint32_t count)
{
    double sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return (float)sum;
}

static void widen_first_row(struct random_model *model, enum role role, uint32_t layer, uint8_t *stored, float *values)
{
    enum weight_type type = type_of(model, role, layer);
    noise_row(type, model->shape->width, rms_of(model, role, layer), row_key(model, role, layer, 0, 0), stored);
    uint8_t scale[sizeof(float)]; /* an embedding in INT8_PACKED has one for each row */
    noise_scales(type, SCALE_F32, 1, rms_of(model, role, layer), scales_key(model, role, layer, 0, 0), scale);
    struct matrix row = {stored, type, .scales = {scale, .type = SCALE_F32, .column_shift = SHIFT_WHOLE}};
    matrix_widen(&row, 0, 0, model->shape->width, values);
}

static void shape_router(struct random_model *model, const struct rows *rows, struct router_space space, uint8_t *bytes)
{
    uint32_t width = rows->width;
    widen_first_row(model, ROLE_EMBEDDING, 0, space.stored, space.shared);
    widen_first_row(model, model->shape->separate_inputs ? ROLE_ROUTER_NORM : ROLE_FFN_NORM, rows->layer, space.stored,
                    space.row);
    float shared_rms = sqrtf(dot(space.shared, space.shared, width) / (float)width);
    float noise_rms = 1 / sqrtf(dot(space.row, space.row, width) * (1 - NOISE_KINSHIP * NOISE_KINSHIP));
    for (uint32_t i = 0; i < width; i++)
        space.shared[i] *= space.row[i] / shared_rms;
    float shared_square = dot(space.shared, space.shared, width);

    noise_order(model->shape->expert_count, row_key(model, ROLE_ROUTER, rows->layer, 1, 0), space.ranks);
    for (uint32_t expert = rows->first; expert < rows->first + rows->count; expert++) {
        noise_row(TYPE_F32, width, noise_rms, row_key(model, ROLE_ROUTER, rows->layer, 0, expert),
                  (uint8_t *)space.row);
        float lacking =
            (expert < model->shape->expert_count ? popularity(model->shape, space.ranks[expert]) : 0) / NOISE_KINSHIP -
            dot(space.row, space.shared, width);
        for (uint32_t i = 0; i < width; i++)
            space.row[i] += space.shared[i] * lacking / shared_square;
        store_floats(rows->type, space.row, width, bytes + (expert - rows->first) * type_bytes(rows->type, width));
    }
}

static status fill_local_router(struct random_model *model, const struct rows *rows, uint8_t *bytes,
                                struct error *error)
{
    struct router_space space = {calloc(rows->width, sizeof(float)), calloc(rows->width, sizeof(float)),
                                 malloc(type_bytes(TYPE_F32, rows->width)),
                                 calloc(model->shape->expert_count, sizeof(uint32_t))};
    bool allocated = space.shared && space.row && space.stored && space.ranks;
    if (allocated)
        shape_router(model, rows, space, bytes);
    free(space.shared);
    free(space.row);
    free(space.stored);
    free(space.ranks);
    return allocated ? OK : FAIL_NO_MEMORY(error);
}

static void fill_scales(const struct random_model *model, const struct rows *rows, uint8_t *bytes)
{
    float rms = rms_of(model, rows->role, rows->layer);
    size_t row_bytes =
        rows->component == COMPONENT_SCALES ? (size_t)rows->width * scale_bytes(rows->scale_type) : sizeof(float);
    for (uint32_t row = rows->first; row < rows->first + rows->count; row++, bytes += row_bytes) {
        uint64_t key = scales_key(model, rows->role, rows->layer, rows->expert, row);
        if (rows->component == COMPONENT_SCALES)
            noise_scales(rows->type, rows->scale_type, rows->width, rms, key, bytes);
        else
            store_floats(TYPE_F32, &(float){noise_factor(rms, ~key)}, 1, bytes);
    }
}

/* Each token takes experts a random step apart, within one round of them. */
static void fill_choices(const struct random_model *model, const struct rows *rows, uint8_t *bytes)
{
    uint32_t top_k = model->shape->top_k, count = model->shape->expert_count;
    size_t item_bytes = rows->width * sizeof(uint32_t) / top_k;
    for (uint32_t row = rows->first; row < rows->first + rows->count; row++) {
        uint64_t key = row_key(model, rows->role, rows->layer, 0, row), step = 1 + scramble(key) % (count / top_k);
        for (uint32_t rank = 0; rank < top_k; rank++, bytes += item_bytes)
            little_store(bytes, item_bytes, (key % count + rank * step) % count);
    }
}

/* Some formats hold its halves apart, and get the same weights. */
static void fill_join(const struct random_model *model, const struct rows *rows, uint8_t *bytes)
{
    for (uint32_t row = rows->first; row < rows->first + rows->count; row++)
        for (enum role half = ROLE_JOIN_NEXT; half <= ROLE_JOIN_HIDDEN; half++) {
            uint64_t key = row_key(model, half, 0, 0, row);
            noise_relative(rows->type, rows->width / 2, rms_of(model, half, 0), key, key, bytes);
            bytes += type_bytes(rows->type, rows->width / 2);
        }
}

static status fill(void *context, const struct rows *rows, uint8_t *bytes, struct error *error)
{
    struct random_model *model = context;
    if (rows->role == ROLE_ROPE_DIVISORS) {
        fill_divisors(&model->shape->rope, bytes);
        return OK;
    }
    if (rows->role == ROLE_CHOICE_TABLE) {
        fill_choices(model, rows, bytes);
        return OK;
    }
    if (rows->component != COMPONENT_CODES) {
        fill_scales(model, rows, bytes);
        return OK;
    }
    if (rows->role == ROLE_JOIN) {
        fill_join(model, rows, bytes);
        return OK;
    }
    if (rows->role == ROLE_ROUTER && model->character.local_routing && type_infos[rows->type].form == FORM_F32)
        return fill_local_router(model, rows, bytes, error);

    struct magnitude magnitude = magnitude_of(&model->character, rows->role, rows->layer);
    bool related = rows->role == ROLE_EMBEDDING && model->character.local_routing;
    for (uint32_t row = rows->first; row < rows->first + rows->count; row++) {
        uint64_t key = row_key(model, rows->role, rows->layer, rows->expert, row);
        noise_relative(rows->type, rows->width, magnitude.rms, related ? row_key(model, rows->role, 0, 0, 0) : key, key,
                       bytes);
        if (type_is_float(rows->type) && role_infos[rows->role].use == USE_VECTOR)
            adjust_row(rows, magnitude.mean, bytes);
        bytes += type_bytes(rows->type, rows->width);
    }
    return OK;
}

static status declare_extras(void *context, struct writer *writer, struct error *error)
{
    const struct random_model *model = context;
    return vocabulary_declare(writer, model->format, model->shape->vocabulary_size, error);
}

static enum weight_type sole_type(struct type_choice choice)
{
    return choice.mixed_count ? TYPE_F32 : choice.type;
}

static bool suits_colibri(enum weight_type type)
{
    return type_is_float(type) || type == TYPE_INT4_PACKED || type == TYPE_INT8_PACKED;
}

static status choose_types(const struct recipe *recipe, struct random_model *model, struct error *error)
{
    const char *expert_type = recipe->expert_type ? recipe->expert_type : recipe->type;
    struct naming naming = naming_for_writing(recipe->family, model->format, false);
    bool in_blocks = role_name(&naming, ROLE_EXPERT_UP, 0)->in_blocks;
    TRY(choose_type(recipe->type, model->format, &model->trunk, error));
    TRY(choose_type(in_blocks && !recipe->expert_type ? "MXFP4_PACKED" : expert_type, model->format, &model->experts,
                    error));
    if (in_blocks &&
        (model->experts.type != TYPE_MXFP4_PACKED || (!model->trunk.mixed_count && !type_is_float(model->trunk.type))))
        return MISUSE(error,
                      "A folder of %s has MXFP4_PACKED experts, and floats for the rest. Leave out --expert-type, and "
                      "give --type F32, F16 or BF16.",
                      recipe->family->name);
    struct quantized_types types = {recipe->family, sole_type(model->trunk), sole_type(model->experts)};
    model->container = container_for(types);
    if (model->container == CONTAINER_COLIBRI && !(suits_colibri(types.trunk) && suits_colibri(types.experts)))
        return MISUSE(error,
                      "INT8_PACKED is written in colibri's container. Give INT4_PACKED or a float type beside it.");
    return OK;
}

status synth_random(const struct recipe *recipe, const struct destination *destination, struct error *error)
{
    const struct preset *preset = &recipe->preset;
    struct random_model model = {.format = destination_format(destination), .seed = recipe->seed};
    TRY(choose_types(recipe, &model, error));
    struct assembly assembly = {recipe->family, preset->shape, preset->tied,   preset->wrapped,
                                &model,         type_of,       declare_extras, .fill = fill};
    shape_complete(recipe->family, model.format, &assembly.shape);
    model.shape = &assembly.shape;
    model.character = (struct character){model.shape, preset->tied, preset->published && model.shape->expert_count > 0};
    if (recipe->mtp == MTP_NONE)
        return assemble(&assembly, destination, error);

    struct random_model head = model;
    struct assembly mtp = assembly;
    mtp.shape = mtp_shape(&assembly.shape);
    mtp.tied = false;
    mtp.context = &head;
    head.shape = head.character.shape = &mtp.shape;
    head.seed = ~model.seed;
    head.character.local_routing = false;
    assembly.shape.draft_layer_count = 1;
    assembly.mtp = &mtp;
    assembly.is_mtp_alone = recipe->mtp == MTP_ALONE;
    return assemble(&assembly, destination, error);
}
