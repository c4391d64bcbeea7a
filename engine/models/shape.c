#include <math.h>

#include "engine/models/settings.h"

enum { TOTAL_EXPERT_LIMIT = 1 << 19 };

#define DEFAULT_TO(field, value) ((field) = (field) ? (field) : (value))

static void complete_rope(struct rope *rope, uint32_t head_size, uint32_t context_length)
{
    DEFAULT_TO(rope->dimensions, head_size);
    DEFAULT_TO(rope->theta, 10000);
    DEFAULT_TO(rope->factor, 1);
    DEFAULT_TO(rope->original_context, context_length);
    DEFAULT_TO(rope->beta_fast, 32);
    DEFAULT_TO(rope->beta_slow, 1);
    DEFAULT_TO(rope->magnitude, rope->scaling == ROPE_YARN ? 1 + 0.1 * log(fmax(rope->factor, 1)) : 1);
    if (rope->scaling == ROPE_LINEAR && rope->factor == 1)
        rope->scaling = ROPE_PLAIN;
}

void shape_complete(const struct family *family, enum format format, struct shape *shape)
{
    shape->qk_norm = family->qk_norm;
    shape->rope.pairing = family->pairings[format];
    DEFAULT_TO(shape->kv_head_count, shape->head_count);
    DEFAULT_TO(shape->head_size, shape->width / MAX(shape->head_count, 1));
    DEFAULT_TO(shape->embedding_scale, 1);
    DEFAULT_TO(shape->score_scale, (float)(1 / sqrt(MAX(shape->head_size, 1))));
    DEFAULT_TO(shape->residual_scale, 1);
    DEFAULT_TO(shape->logit_scale, 1);
    complete_rope(&shape->rope, shape->head_size, shape->context_length);
}

static void check_attention(const struct shape *shape, struct objections *objections)
{
    const struct rope *rope = &shape->rope;
    if (shape->head_count % shape->kv_head_count != 0)
        OBJECT(objections, "Its %u attention heads cannot share %u KV heads evenly.", shape->head_count,
               shape->kv_head_count);
    if (shape->head_size % HEAD_SIZE_UNIT != 0 || shape->head_size > HEAD_SIZE_LIMIT)
        OBJECT(objections, "Its head size is %u; sluice takes multiples of %d up to %d.", shape->head_size,
               HEAD_SIZE_UNIT, HEAD_SIZE_LIMIT);
    else if (rope->dimensions % 2 != 0 || rope->dimensions > shape->head_size)
        OBJECT(objections, "RoPE cannot turn %u dimensions of a head of %u.", rope->dimensions, shape->head_size);
    if (rope->theta <= 1)
        OBJECT(objections, "Its RoPE base is %g, and must be above 1.", rope->theta);
    if (rope->scaling == ROPE_LLAMA3 && rope->high_frequency_factor < rope->low_frequency_factor)
        OBJECT(objections, "Its RoPE high_freq_factor is below its low_freq_factor.");
}

void shape_check(const struct shape *shape, struct objections *objections)
{
    check_attention(shape, objections);
    if (shape->top_k > shape->expert_count)
        OBJECT(objections, "It picks %u experts for each token, but has only %u.", shape->top_k, shape->expert_count);
    else if (shape->top_k > TOP_K_LIMIT)
        OBJECT(objections, "It picks %u experts for each token; sluice takes up to %d.", shape->top_k, TOP_K_LIMIT);
    if ((uint64_t)shape->layer_count * shape->expert_count > TOTAL_EXPERT_LIMIT)
        OBJECT(objections, "It has %u layers of %u experts; sluice takes up to %d experts in all.", shape->layer_count,
               shape->expert_count, TOTAL_EXPERT_LIMIT);
}
