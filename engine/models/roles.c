#include "engine/models/roles.h"

const struct role_info role_infos[ROLE_COUNT] = {
    [ROLE_EMBEDDING] = {.use = USE_ROWS},
    [ROLE_JOIN] = {.use = USE_DENSE},
    [ROLE_JOIN_NEXT] = {.use = USE_DENSE},
    [ROLE_JOIN_HIDDEN] = {.use = USE_DENSE},
    [ROLE_LAST_STREAM_RATER] = {.use = USE_DENSE},
    [ROLE_OUTPUT] = {.use = USE_DENSE},
    [ROLE_ROPE_DIVISORS] = {.use = USE_ROWS},
    [ROLE_MIXER_STREAM_RATER] = {.use = USE_DENSE},
    [ROLE_QUERY_DOWN] = {.use = USE_DENSE},
    [ROLE_LATENT] = {.use = USE_DENSE},
    [ROLE_HEAD_GATE] = {.use = USE_DENSE},
    [ROLE_POOL_VALUE] = {.use = USE_DENSE},
    [ROLE_POOL_GATE] = {.use = USE_DENSE},
    [ROLE_INDEX_KEY] = {.use = USE_DENSE},
    [ROLE_INDEX_POOL_GATE] = {.use = USE_DENSE},
    [ROLE_INDEX_WEIGHTS] = {.use = USE_DENSE},
    [ROLE_QUERY] = {.use = USE_DENSE, .bias = ROLE_QUERY_BIAS},
    [ROLE_KEY] = {.use = USE_DENSE, .bias = ROLE_KEY_BIAS},
    [ROLE_VALUE] = {.use = USE_DENSE, .bias = ROLE_VALUE_BIAS},
    [ROLE_RELATION] = {.use = USE_DENSE},
    [ROLE_INDEX_QUERY] = {.use = USE_DENSE},
    [ROLE_KEY_UP] = {.use = USE_HEADS},
    [ROLE_VALUE_UP] = {.use = USE_HEADS},
    [ROLE_KEY_VALUE_UP] = {.use = USE_HEADS},
    [ROLE_HEADS_DOWN] = {.use = USE_DENSE},
    [ROLE_ATTENTION_OUTPUT] = {.use = USE_DENSE, .bias = ROLE_ATTENTION_OUTPUT_BIAS},
    [ROLE_DELTA_INPUTS] = {.use = USE_DENSE},
    [ROLE_DELTA_GATE] = {.use = USE_DENSE},
    [ROLE_DELTA_STRENGTH] = {.use = USE_DENSE},
    [ROLE_DELTA_DECAY_DOWN] = {.use = USE_DENSE},
    [ROLE_DELTA_DECAY] = {.use = USE_DENSE},
    [ROLE_DELTA_OUTPUT] = {.use = USE_DENSE},
    [ROLE_FFN_STREAM_RATER] = {.use = USE_DENSE},
    [ROLE_GATE] = {.use = USE_GATE},
    [ROLE_UP] = {.use = USE_DENSE, .gate = ROLE_GATE},
    [ROLE_DOWN] = {.use = USE_DENSE},
    [ROLE_EXPERTS_INPUT] = {.use = USE_DENSE},
    [ROLE_ROUTER] = {.use = USE_DENSE, .bias = ROLE_ROUTER_BIAS},
    [ROLE_CHOICE_TABLE] = {.use = USE_TABLE},
    [ROLE_SHARED_WEIGHT] = {.use = USE_DENSE},
    [ROLE_SHARED_GATE] = {.use = USE_GATE},
    [ROLE_SHARED_UP] = {.use = USE_DENSE, .gate = ROLE_SHARED_GATE},
    [ROLE_SHARED_DOWN] = {.use = USE_DENSE},
    [ROLE_EXPERTS_OUTPUT] = {.use = USE_DENSE},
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
    case ROLE_JOIN:
        return matrix_of(shape->width, 2 * (uint64_t)shape->width);
    case ROLE_JOIN_NEXT:
    case ROLE_JOIN_HIDDEN:
        return matrix_of(shape->width, shape->width);
    case ROLE_NEXT_NORM:
    case ROLE_HIDDEN_NORM:
    case ROLE_EMBEDDING_NORM:
    case ROLE_OUTPUT_NORM:
    case ROLE_ATTENTION_NORM:
    case ROLE_MIXER_OUTPUT_NORM:
    case ROLE_FFN_NORM:
    case ROLE_FFN_OUTPUT_NORM:
        return vector_of(shape->width);
    case ROLE_MIXER_TAPS:
    case ROLE_FFN_TAPS:
        return matrix_of(shape->width, CONVOLUTION_TAPS);
    case ROLE_LAYER_SCALE:
        return vector_of(1);
    default:
        return nowhere;
    }
}

/* The output only takes from the streams. */
static struct dimensions of_streams(const struct shape *shape, enum stream_role role, bool is_last)
{
    uint64_t count = shape->streams.count, logit_count = is_last ? count : count * (count + 2);
    switch (role) {
    case STREAM_RATER:
        return matrix_of(logit_count, count * shape->width);
    case STREAM_BIASES:
        return vector_of(logit_count);
    case STREAM_SCALES:
        return vector_of(is_last ? 1 : 3);
    default:
        return vector_of(shape->width);
    }
}

static struct dimensions of_indexer(const struct shape *shape, enum role role, uint32_t ratio)
{
    uint64_t size = shape->index.size, pooled = pooled_width(ratio, shape->index.size);
    switch (role) {
    case ROLE_INDEX_KEY:
        return matrix_of(MAX(size, pooled), shape->width);
    case ROLE_INDEX_POOL_GATE:
        return matrix_of(pooled, shape->width);
    case ROLE_INDEX_POOL_BIASES:
        return matrix_of(ratio, pooled);
    case ROLE_INDEX_KEY_NORM:
    case ROLE_INDEX_KEY_BIAS:
        return vector_of(size);
    case ROLE_INDEX_WEIGHTS:
        return matrix_of(shape->index.head_count, shape->width);
    case ROLE_INDEX_QUERY:
        return matrix_of(shape->index.head_count * size, shape->latent.query_rank);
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
    case ROLE_KEY_TAPS:
    case ROLE_VALUE_TAPS:
        return matrix_of(key_width, CONVOLUTION_TAPS);
    case ROLE_RELATION:
        return matrix_of((uint64_t)shape->head_count * RELATION_SIZE, shape->width);
    case ROLE_RELATION_TABLE:
        return matrix_of(RELATION_SIZE, heads.reach);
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
    case ROLE_HEAD_GATE:
        return matrix_of(head_count * shape->value_size, shape->width);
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

static struct dimensions of_compressed(const struct shape *shape, enum role role, uint32_t ratio)
{
    uint64_t size = shape->head_size, pooled = pooled_width(ratio, shape->head_size);
    uint64_t group_count = shape->heads_down.group_count, low_width = group_count * shape->heads_down.rank;
    switch (role) {
    case ROLE_QUERY_DOWN:
    case ROLE_QUERY_DOWN_NORM:
    case ROLE_QUERY:
        return of_latent(shape, role);
    case ROLE_LATENT:
        return matrix_of(size, shape->width);
    case ROLE_LATENT_NORM:
        return vector_of(size);
    case ROLE_POOL_VALUE:
    case ROLE_POOL_GATE:
        return matrix_of(pooled, shape->width);
    case ROLE_POOL_BIASES:
        return matrix_of(ratio, pooled);
    case ROLE_POOL_NORM:
        return vector_of(ratio ? size : 0);
    case ROLE_SINKS:
        return vector_of(shape->head_count);
    case ROLE_HEADS_DOWN:
        return matrix_of(low_width, shape->head_count / group_count * size);
    case ROLE_ATTENTION_OUTPUT:
        return matrix_of(shape->width, low_width);
    default:
        return nowhere;
    }
}

/* Where channels decay by themselves, queries, keys and values each have a matrix and taps of their own. */
static struct dimensions of_delta(const struct shape *shape, enum role role)
{
    struct delta_heads heads = shape->delta;
    bool by_channel = heads.decay_floor != 0;
    uint64_t joined = by_channel ? 0 : delta_channels(heads), apart = by_channel ? delta_channels(heads) / 3 : 0;
    switch (role) {
    case ROLE_DELTA_INPUTS:
        return matrix_of(joined, shape->width);
    case ROLE_QUERY:
    case ROLE_KEY:
    case ROLE_VALUE:
        return matrix_of(apart, shape->width);
    case ROLE_DELTA_GATE:
        return matrix_of((uint64_t)heads.value_count * heads.size, shape->width);
    case ROLE_DELTA_STRENGTH:
        return matrix_of(heads.value_count, shape->width);
    case ROLE_DELTA_DECAY_DOWN:
        return matrix_of(by_channel ? heads.size : 0, shape->width);
    case ROLE_DELTA_DECAY:
        return matrix_of(delta_decay_count(heads), by_channel ? heads.size : shape->width);
    case ROLE_DELTA_TAPS:
        return matrix_of(joined, DELTA_TAPS);
    case ROLE_QUERY_TAPS:
    case ROLE_KEY_TAPS:
    case ROLE_VALUE_TAPS:
        return matrix_of(apart, DELTA_TAPS);
    case ROLE_DELTA_RATES:
        return vector_of(heads.value_count);
    case ROLE_DELTA_DECAY_BIAS:
        return vector_of(delta_decay_count(heads));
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
    if (role == ROLE_FFN_SCALE)
        return vector_of(1);
    if (role == ROLE_GATE || role == ROLE_UP)
        return matrix_of(dense_ffn_width(shape), shape->width);
    return role == ROLE_DOWN ? matrix_of(shape->width, dense_ffn_width(shape)) : nowhere;
}

/* Rivals lie one after the other. */
static struct dimensions of_shared(const struct shape *shape, bool is_down)
{
    uint64_t own_width = shape->shared_width / MAX(shape->rival_count, 1);
    struct dimensions one = is_down ? matrix_of(shape->width, own_width) : matrix_of(own_width, shape->width);
    return shape->rival_count ? (struct dimensions){3, {shape->rival_count, one.sizes[0], one.sizes[1]}} : one;
}

static struct dimensions of_mixture(const struct shape *shape, enum role role, bool is_hashed)
{
    switch (role) {
    case ROLE_ROUTER_NORM:
    case ROLE_SHARED_OUTPUT_NORM:
    case ROLE_EXPERTS_NORM:
        return vector_of(shape->width);
    case ROLE_EXPERTS_INPUT:
        return matrix_of(shape->expert_width, shape->width);
    case ROLE_EXPERTS_OUTPUT_NORM:
        return vector_of(shape->expert_width);
    case ROLE_EXPERTS_OUTPUT:
        return matrix_of(shape->width, shape->expert_width);
    case ROLE_ROUTER:
        return matrix_of(router_width(shape), shape->width);
    case ROLE_CHOICE_BIAS:
        return shape->rating != RATING_SOFTMAX && !is_hashed ? vector_of(shape->expert_count) : nowhere;
    case ROLE_CHOICE_TABLE:
        return is_hashed ? matrix_of(shape->vocabulary_size, shape->top_k) : nowhere;
    case ROLE_ROUTER_BIAS:
    case ROLE_EXPERT_SCALES:
        return vector_of(shape->expert_count);
    case ROLE_ROUTER_SCALE:
        return vector_of(1);
    case ROLE_SHARED_WEIGHT:
        return matrix_of(shape->shared_width > 0, shape->width);
    case ROLE_SHARED_GATE:
    case ROLE_SHARED_UP:
    case ROLE_SHARED_DOWN:
        return of_shared(shape, role == ROLE_SHARED_DOWN);
    case ROLE_EXPERTS_GATE_BIAS:
    case ROLE_EXPERTS_UP_BIAS:
        return matrix_of(shape->expert_count, shape->ffn_width);
    case ROLE_EXPERTS_DOWN_BIAS:
        return matrix_of(shape->expert_count, shape->expert_width);
    case ROLE_EXPERT_GATE:
    case ROLE_EXPERT_UP:
        return matrix_of(shape->ffn_width, shape->expert_width);
    case ROLE_EXPERT_DOWN:
        return matrix_of(shape->expert_width, shape->ffn_width);
    default:
        return nowhere;
    }
}

static struct dimensions of_mixer(const struct shape *shape, enum role role, uint32_t layer)
{
    uint32_t ratio = entry_ratio(shape, layer);
    if (set_has(&shape->indexed_layers, layer) && of_indexer(shape, role, ratio).rank)
        return of_indexer(shape, role, ratio);
    switch (layer_mixer(shape, layer)) {
    case MIXER_LATENT:
        return of_latent(shape, role);
    case MIXER_COMPRESSED:
        return of_compressed(shape, role, ratio);
    case MIXER_DELTA:
        return of_delta(shape, role);
    default:
        return of_attention(shape, role, layer_mixer(shape, layer));
    }
}

struct dimensions role_dimensions(const struct shape *shape, enum role role, uint32_t layer)
{
    static const enum role stream_roles[] = {ROLE_LAST_STREAM_NORM, ROLE_MIXER_STREAM_NORM, ROLE_FFN_STREAM_NORM};
    for (size_t i = 0; i < COUNT_OF(stream_roles); i++)
        if (role - stream_roles[i] < STREAM_ROLE_COUNT)
            return shape->streams.count ? of_streams(shape, role - stream_roles[i], i == 0) : nowhere;
    struct dimensions general = of_any_layer(shape, role);
    if (general.rank)
        return general;
    if (role < ROLE_FFN_NORM)
        return of_mixer(shape, role, layer);
    return layer_has_experts(shape, layer) ? of_mixture(shape, role, layer < shape->hashed_layer_count)
                                           : of_dense_ffn(shape, role);
}

uint32_t role_group_count(const struct shape *shape, enum role role)
{
    return role == ROLE_HEADS_DOWN    ? shape->heads_down.group_count
           : role == ROLE_SHARED_DOWN ? shared_part_count(shape)
                                      : 1;
}
