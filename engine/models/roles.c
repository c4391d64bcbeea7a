#include "engine/models/roles.h"

const struct role_info role_infos[ROLE_COUNT] = {
    [ROLE_EMBEDDING] = {.use = USE_ROWS},
    [ROLE_OUTPUT] = {.use = USE_DENSE},
    [ROLE_ROPE_DIVISORS] = {.use = USE_ROWS},
    [ROLE_QUERY_DOWN] = {.use = USE_DENSE},
    [ROLE_LATENT] = {.use = USE_DENSE},
    [ROLE_QUERY] = {.use = USE_DENSE, .bias = ROLE_QUERY_BIAS},
    [ROLE_KEY] = {.use = USE_DENSE, .bias = ROLE_KEY_BIAS},
    [ROLE_VALUE] = {.use = USE_DENSE, .bias = ROLE_VALUE_BIAS},
    [ROLE_KEY_UP] = {.use = USE_HEADS},
    [ROLE_VALUE_UP] = {.use = USE_HEADS},
    [ROLE_KEY_VALUE_UP] = {.use = USE_HEADS},
    [ROLE_ATTENTION_OUTPUT] = {.use = USE_DENSE, .bias = ROLE_ATTENTION_OUTPUT_BIAS},
    [ROLE_DELTA_INPUTS] = {.use = USE_DENSE},
    [ROLE_DELTA_GATE] = {.use = USE_DENSE},
    [ROLE_DELTA_DECAY] = {.use = USE_DENSE},
    [ROLE_DELTA_STRENGTH] = {.use = USE_DENSE},
    [ROLE_DELTA_OUTPUT] = {.use = USE_DENSE},
    [ROLE_GATE] = {.use = USE_GATE},
    [ROLE_UP] = {.use = USE_DENSE, .gate = ROLE_GATE},
    [ROLE_DOWN] = {.use = USE_DENSE},
    [ROLE_ROUTER] = {.use = USE_DENSE, .bias = ROLE_ROUTER_BIAS},
    [ROLE_SHARED_WEIGHT] = {.use = USE_DENSE},
    [ROLE_SHARED_GATE] = {.use = USE_GATE},
    [ROLE_SHARED_UP] = {.use = USE_DENSE, .gate = ROLE_SHARED_GATE},
    [ROLE_SHARED_DOWN] = {.use = USE_DENSE},
    [ROLE_EXPERT_GATE] = {.use = USE_EXPERT, .bias = ROLE_EXPERTS_GATE_BIAS},
    [ROLE_EXPERT_UP] = {.use = USE_EXPERT, .bias = ROLE_EXPERTS_UP_BIAS},
    [ROLE_EXPERT_DOWN] = {.use = USE_EXPERT, .bias = ROLE_EXPERTS_DOWN_BIAS},
};

static const struct dimensions nowhere;

/* A size of 0 means that there is none. */
static struct dimensions vector_of(uint64_t width)
{
    return width ? (struct dimensions){1, {width}} : nowhere;
}

static struct dimensions matrix_of(uint64_t row_count, uint64_t width)
{
    return row_count && width ? (struct dimensions){2, {row_count, width}} : nowhere;
}

static struct dimensions of_any_layer(const struct shape *shape, enum role role)
{
    switch (role) {
    case ROLE_EMBEDDING:
    case ROLE_OUTPUT:
        return matrix_of(shape->vocabulary_size, shape->width);
    case ROLE_ROPE_DIVISORS:
        return vector_of(shape->rope.dimensions / 2);
    case ROLE_OUTPUT_NORM:
    case ROLE_ATTENTION_NORM:
    case ROLE_MIXER_OUTPUT_NORM:
    case ROLE_FFN_NORM:
    case ROLE_FFN_OUTPUT_NORM:
        return vector_of(shape->width);
    case ROLE_LAYER_SCALE:
        return vector_of(1);
    default:
        return nowhere;
    }
}

static struct dimensions of_attention(const struct shape *shape, enum role role, enum mixer mixer)
{
    struct head_shape heads = head_shape_of(shape, mixer);
    uint64_t query_width = (uint64_t)shape->head_count * heads.head_size;
    uint64_t key_width = (uint64_t)heads.kv_head_count * heads.head_size;
    switch (role) {
    case ROLE_QUERY:
        return matrix_of(query_width * (1 + shape->gated_heads), shape->width);
    case ROLE_QUERY_BIAS:
        return vector_of(query_width * (1 + shape->gated_heads));
    case ROLE_KEY:
        return matrix_of(key_width, shape->width);
    case ROLE_VALUE:
        return shape->keys_as_values && mixer == MIXER_ATTENTION ? nowhere : matrix_of(key_width, shape->width);
    case ROLE_KEY_BIAS:
    case ROLE_VALUE_BIAS:
        return vector_of(key_width);
    case ROLE_QUERY_NORM:
    case ROLE_KEY_NORM:
        if (shape->qk_norm == QK_NORM_WHOLE)
            return vector_of(role == ROLE_QUERY_NORM ? query_width : key_width);
        return shape->qk_norm == QK_NORM_PER_HEAD ? vector_of(heads.head_size) : nowhere;
    case ROLE_SINKS:
        return vector_of(shape->head_count);
    case ROLE_ATTENTION_OUTPUT:
        return matrix_of(shape->width, query_width);
    case ROLE_ATTENTION_OUTPUT_BIAS:
        return vector_of(shape->width);
    default:
        return nowhere;
    }
}

static struct dimensions of_latent(const struct shape *shape, enum role role)
{
    uint64_t head_count = shape->head_count, rank = shape->latent.rank, query_rank = shape->latent.query_rank;
    uint64_t plain_size = shape->latent.plain_size;
    switch (role) {
    case ROLE_QUERY_DOWN:
        return matrix_of(query_rank, shape->width);
    case ROLE_QUERY_DOWN_NORM:
        return vector_of(query_rank);
    case ROLE_QUERY:
        return matrix_of(head_count * shape->head_size, query_rank ? query_rank : shape->width);
    case ROLE_LATENT:
        return matrix_of(latent_key_size(shape), shape->width);
    case ROLE_LATENT_NORM:
        return vector_of(rank);
    case ROLE_KEY_UP:
        return shape->latent.unsplit ? nowhere : (struct dimensions){3, {head_count, rank, plain_size}};
    case ROLE_VALUE_UP:
        return shape->latent.unsplit ? nowhere : (struct dimensions){3, {head_count, shape->value_size, rank}};
    case ROLE_KEY_VALUE_UP:
        return shape->latent.unsplit ? matrix_of(head_count * (plain_size + shape->value_size), rank) : nowhere;
    case ROLE_ATTENTION_OUTPUT:
        return matrix_of(shape->width, head_count * shape->value_size);
    default:
        return nowhere;
    }
}

static struct dimensions of_delta(const struct shape *shape, enum role role)
{
    struct delta_heads heads = shape->delta;
    switch (role) {
    case ROLE_DELTA_INPUTS:
        return matrix_of(delta_channels(heads), shape->width);
    case ROLE_DELTA_GATE:
        return matrix_of((uint64_t)heads.value_count * heads.size, shape->width);
    case ROLE_DELTA_DECAY:
    case ROLE_DELTA_STRENGTH:
        return matrix_of(heads.value_count, shape->width);
    case ROLE_DELTA_TAPS:
        return matrix_of(delta_channels(heads), DELTA_TAPS);
    case ROLE_DELTA_RATES:
    case ROLE_DELTA_DECAY_BIAS:
        return vector_of(heads.value_count);
    case ROLE_DELTA_NORM:
        return vector_of(heads.size);
    case ROLE_DELTA_OUTPUT:
        return matrix_of(shape->width, (uint64_t)heads.value_count * heads.size);
    default:
        return nowhere;
    }
}

static struct dimensions of_dense_ffn(const struct shape *shape, enum role role)
{
    if (role == ROLE_GATE || role == ROLE_UP)
        return matrix_of(dense_ffn_width(shape), shape->width);
    return role == ROLE_DOWN ? matrix_of(shape->width, dense_ffn_width(shape)) : nowhere;
}

static struct dimensions of_mixture(const struct shape *shape, enum role role)
{
    switch (role) {
    case ROLE_ROUTER_NORM:
    case ROLE_SHARED_OUTPUT_NORM:
    case ROLE_EXPERTS_NORM:
    case ROLE_EXPERTS_OUTPUT_NORM:
        return vector_of(shape->width);
    case ROLE_ROUTER:
    case ROLE_EXPERTS_DOWN_BIAS:
        return matrix_of(shape->expert_count, shape->width);
    case ROLE_CHOICE_BIAS:
        return shape->rating == RATING_SIGMOID ? vector_of(shape->expert_count) : nowhere;
    case ROLE_ROUTER_BIAS:
    case ROLE_EXPERT_SCALES:
        return vector_of(shape->expert_count);
    case ROLE_SHARED_WEIGHT:
        return matrix_of(shape->shared_width > 0, shape->width);
    case ROLE_SHARED_GATE:
    case ROLE_SHARED_UP:
        return matrix_of(shape->shared_width, shape->width);
    case ROLE_SHARED_DOWN:
        return matrix_of(shape->width, shape->shared_width);
    case ROLE_EXPERTS_GATE_BIAS:
    case ROLE_EXPERTS_UP_BIAS:
        return matrix_of(shape->expert_count, shape->ffn_width);
    case ROLE_EXPERT_GATE:
    case ROLE_EXPERT_UP:
        return matrix_of(shape->ffn_width, shape->width);
    case ROLE_EXPERT_DOWN:
        return matrix_of(shape->width, shape->ffn_width);
    default:
        return nowhere;
    }
}

struct dimensions role_dimensions(const struct shape *shape, enum role role, uint32_t layer)
{
    struct dimensions general = of_any_layer(shape, role);
    if (general.rank)
        return general;
    if (role > ROLE_FFN_NORM)
        return layer_has_experts(shape, layer) ? of_mixture(shape, role) : of_dense_ffn(shape, role);
    enum mixer mixer = layer_mixer(shape, layer);
    if (mixer == MIXER_LATENT)
        return of_latent(shape, role);
    return mixer == MIXER_DELTA ? of_delta(shape, role) : of_attention(shape, role, mixer);
}
