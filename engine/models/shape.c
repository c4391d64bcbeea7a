#include <math.h>

#include "engine/models/settings.h"

enum { TOTAL_EXPERT_LIMIT = 1 << 19, LATENT_PART_UNIT = 32, WINDOW_LIMIT = 1 << 16 };

#define DEFAULT_TO(field, value) ((field) = (field) ? (field) : (value))

uint32_t set_count(const struct layer_set *set, uint32_t layer_count)
{
    uint32_t count = 0;
    for (uint32_t word = 0; word < layer_count / 64; word++)
        count += (uint32_t)__builtin_popcountll(set->bits[word]);
    if (layer_count % 64)
        count += (uint32_t)__builtin_popcountll(set->bits[layer_count / 64] << (64 - layer_count % 64));
    return count;
}

double yarn_magnitude(const struct rope *rope, double gain)
{
    return rope->scaling == ROPE_YARN ? 1 + 0.1 * gain * log(fmax(rope->factor, 1)) : 1;
}

/* ---- Completing ---- */

static void complete_rope(struct rope *rope, enum rope_pairing pairing, uint32_t head_size, uint32_t context_length)
{
    rope->pairing = pairing;
    DEFAULT_TO(rope->head_share, 1);
    DEFAULT_TO(rope->moving_share, 1);
    DEFAULT_TO(rope->dimensions, (uint32_t)(head_size * rope->head_share));
    DEFAULT_TO(rope->theta, 10000);
    DEFAULT_TO(rope->factor, 1);
    DEFAULT_TO(rope->original_context, context_length);
    DEFAULT_TO(rope->beta_fast, 32);
    DEFAULT_TO(rope->beta_slow, 1);
    DEFAULT_TO(rope->magnitude, yarn_magnitude(rope, 1));
    if (rope->scaling == ROPE_LINEAR && rope->factor == 1)
        rope->scaling = ROPE_PLAIN;
}

void shape_complete(const struct family *family, enum format format, struct shape *shape)
{
    shape->qk_norm = family->qk_norm;
    shape->global_mixer = family->global_mixer;
    shape->local_mixer = family->local_mixer;
    shape->activation = family->activation;
    for (uint32_t layer = 0; shape->global_period && layer < shape->layer_count; layer++)
        layer_set_local(shape, layer, (layer + 1) % shape->global_period != 0);
    for (uint32_t layer = 0; shape->index.period && layer < shape->layer_count; layer++)
        set_put(&shape->indexed_layers, layer, left_after(layer + 1, shape->index.lead) % shape->index.period == 0);
    if (family->complete)
        family->complete(format, shape);

    DEFAULT_TO(shape->kv_head_count, shape->head_count);
    DEFAULT_TO(shape->head_size, shape->width / MAX(shape->head_count, 1));
    DEFAULT_TO(shape->value_size, shape->head_size);
    DEFAULT_TO(shape->expert_width, shape->width);
    DEFAULT_TO(shape->rating, RATING_SOFTMAX);
    DEFAULT_TO(shape->group_count, 1);
    DEFAULT_TO(shape->top_groups, shape->group_count);
    DEFAULT_TO(shape->embedding_scale, 1);
    DEFAULT_TO(shape->score_scale, (float)(1 / sqrt(MAX(shape->head_size, 1))));
    DEFAULT_TO(shape->expert_scale, 1);
    DEFAULT_TO(shape->residual_scale, 1);
    DEFAULT_TO(shape->logit_scale, 1);
    complete_rope(&shape->rope, family->pairings[format], shape->head_size, shape->context_length);
    if (shape->local_mixer == MIXER_WINDOW || shape->global_mixer == MIXER_COMPRESSED) {
        DEFAULT_TO(shape->window.kv_head_count, shape->kv_head_count);
        DEFAULT_TO(shape->window.head_size, shape->head_size);
        complete_rope(&shape->window.rope, family->pairings[format], shape->window.head_size, shape->context_length);
    }
}

/* ---- Checking ---- */

static void check_rope(const struct rope *rope, uint32_t head_size, struct objections *objections)
{
    if (rope->dimensions % 2 != 0 || rope->dimensions > head_size)
        OBJECT(objections, "RoPE cannot turn %u dimensions of a head of %u.", rope->dimensions, head_size);
    if (rope->theta <= 1)
        OBJECT(objections, "Its RoPE base is %g, and must be above 1.", rope->theta);
    if (rope->scaling == ROPE_LLAMA3 && rope->high_frequency_factor < rope->low_frequency_factor)
        OBJECT(objections, "Its RoPE high_freq_factor is below its low_freq_factor.");
}

static bool check_size(const char *noun, uint32_t size, uint32_t unit, uint32_t limit, struct objections *objections)
{
    if (size > 0 && size % unit == 0 && size <= limit)
        return true;
    OBJECT(objections, "Its %s is %u; sluice takes multiples of %u up to %u.", noun, size, unit, limit);
    return false;
}

static void check_heads(const struct shape *shape, enum mixer mixer, struct objections *objections)
{
    struct head_shape heads = head_shape_of(shape, mixer);
    if (shape->head_count % heads.kv_head_count != 0)
        OBJECT(objections, "Its %u attention heads cannot share %u KV heads evenly.", shape->head_count,
               heads.kv_head_count);
    if (check_size("head size", heads.head_size, HEAD_SIZE_UNIT, HEAD_SIZE_LIMIT, objections))
        check_rope(heads.rope, heads.head_size, objections);
    if (mixer == MIXER_ATTENTION && shape->value_size != shape->head_size)
        OBJECT(objections, "Its heads have keys of %u but values of %u.", shape->head_size, shape->value_size);
}

static void check_latent(const struct shape *shape, struct objections *objections)
{
    uint32_t key_size = latent_key_size(shape);
    check_size("heads' size without RoPE", shape->latent.plain_size, LATENT_PART_UNIT, HEAD_SIZE_LIMIT, objections);
    check_size("values' size", shape->value_size, LATENT_PART_UNIT, HEAD_SIZE_LIMIT, objections);
    if (check_size("latent rank plus RoPE's size", key_size, HEAD_SIZE_UNIT, HEAD_SIZE_LIMIT, objections) &&
        shape->latent.rank != hadamard_run(key_size))
        OBJECT(objections, "Its latent rank is %u; sluice takes a power of two above RoPE's size.", shape->latent.rank);
    if (shape->latent.plain_size + shape->rope.dimensions != shape->head_size)
        OBJECT(objections, "It does not say how much of a head RoPE turns.");
    check_rope(&shape->rope, shape->head_size, objections);
}

static void check_compressed(const struct shape *shape, struct objections *objections)
{
    if (shape->kv_head_count != 1)
        OBJECT(objections, "It has %u KV heads, where this family has one.", shape->kv_head_count);
    if (shape->head_size != hadamard_run(shape->head_size))
        OBJECT(objections, "Its head size is %u; sluice takes a power of two.", shape->head_size);
    if (shape->head_count % shape->heads_down.group_count != 0)
        OBJECT(objections, "Its %u heads do not make %u equal groups.", shape->head_count,
               shape->heads_down.group_count);
    check_size("output groups' rank in all", shape->heads_down.group_count * shape->heads_down.rank, 1, WIDTH_LIMIT,
               objections);
}

static void check_index(const struct shape *shape, struct objections *objections)
{
    check_size("number of indexer heads", shape->index.head_count, 1, INDEX_HEAD_LIMIT, objections);
    if (check_size("indexer's head size", shape->index.size, HEAD_SIZE_UNIT, HEAD_SIZE_LIMIT, objections))
        check_rope(&shape->rope, shape->index.size, objections);
    if (shape->latent.query_rank == 0)
        OBJECT(objections, "Its indexer reads the low rank of the queries, which it does not have.");
    if (shape->global_mixer == MIXER_LATENT && !set_has(&shape->indexed_layers, 0))
        OBJECT(objections, "Its first layer has no indexer, and no earlier one to share.");
}

static void check_delta(struct delta_heads heads, struct objections *objections)
{
    check_size("delta heads' size", heads.size, DELTA_HEAD_UNIT, DELTA_HEAD_LIMIT, objections);
    if (heads.value_count % heads.key_count != 0)
        OBJECT(objections, "Its %u delta value heads cannot share %u key heads evenly.", heads.value_count,
               heads.key_count);
}

static void check_groups(const struct shape *shape, struct objections *objections)
{
    uint32_t group_size = shape->expert_count / shape->group_count;
    if (shape->rating != RATING_SIGMOID)
        OBJECT(objections, "Its softmax router chooses among groups, which sluice does only for a sigmoid one.");
    else if (shape->expert_count % shape->group_count != 0 || group_size < 2)
        OBJECT(objections, "Its %u experts do not make %u equal groups of two or more.", shape->expert_count,
               shape->group_count);
    else if (shape->top_groups * group_size < shape->top_k)
        OBJECT(objections, "It picks %u experts for each token, but from only %u groups of %u.", shape->top_k,
               shape->top_groups, group_size);
}

static void check_experts(const struct shape *shape, struct objections *objections)
{
    if (shape->top_k > shape->expert_count)
        OBJECT(objections, "It picks %u experts for each token, but has only %u.", shape->top_k, shape->expert_count);
    else if (shape->top_k + shape->rival_count > TOP_K_LIMIT)
        OBJECT(objections, "It picks %u experts for each token; sluice takes up to %d.",
               shape->top_k + shape->rival_count, TOP_K_LIMIT);
    else if (shape->top_groups < shape->group_count)
        check_groups(shape, objections);
    if (shape->rating > RATING_SIGMOID && shape->rating != RATING_ROOT)
        OBJECT(objections, "Its router has gating function %u; sluice has softmax (1), sigmoid (2) and root (4).",
               shape->rating);
    if (shape->dense_layer_count >= shape->layer_count)
        OBJECT(objections, "Its first %u layers have no experts, and it has only %u.", shape->dense_layer_count,
               shape->layer_count);
    if ((uint64_t)shape->layer_count * shape->expert_count > TOTAL_EXPERT_LIMIT)
        OBJECT(objections, "It has %u layers of %u experts; sluice takes up to %d experts in all.", shape->layer_count,
               shape->expert_count, TOTAL_EXPERT_LIMIT);
}

void shape_check(const struct shape *shape, struct objections *objections)
{
    if (shape->global_mixer == MIXER_LATENT)
        check_latent(shape, objections);
    else
        check_heads(shape, MIXER_ATTENTION, objections);
    if (shape->global_mixer == MIXER_COMPRESSED)
        check_compressed(shape, objections);
    if (has_indexers(shape))
        check_index(shape, objections);
    if (shape->window.span > WINDOW_LIMIT)
        OBJECT(objections, "Its window is %u tokens; sluice takes up to %d.", shape->window.span, WINDOW_LIMIT);
    if (shape->convolves)
        check_size("width", shape->width, CHANNEL_UNIT, WIDTH_LIMIT, objections);
    if (shape->streams.count > 0)
        check_size("number of residual streams", shape->streams.count, 1, STREAM_COUNT_LIMIT, objections);
    if (shape->local_mixer == MIXER_WINDOW)
        check_heads(shape, MIXER_WINDOW, objections);
    else if (shape->local_mixer == MIXER_DELTA)
        check_delta(shape->delta, objections);
    check_experts(shape, objections);
}
