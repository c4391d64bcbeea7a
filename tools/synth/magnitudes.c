#include "tools/synth/magnitudes.h"

#include <math.h>

/* New roles go at the end. */
static const enum role seed_order[] = {ROLE_EMBEDDING,
                                       ROLE_OUTPUT_NORM,
                                       ROLE_OUTPUT,
                                       ROLE_ROPE_DIVISORS,
                                       ROLE_ATTENTION_NORM,
                                       ROLE_QUERY,
                                       ROLE_KEY,
                                       ROLE_VALUE,
                                       ROLE_QUERY_NORM,
                                       ROLE_KEY_NORM,
                                       ROLE_ATTENTION_OUTPUT,
                                       ROLE_FFN_NORM,
                                       ROLE_GATE,
                                       ROLE_UP,
                                       ROLE_DOWN,
                                       ROLE_ROUTER,
                                       ROLE_EXPERT_GATE,
                                       ROLE_EXPERT_UP,
                                       ROLE_EXPERT_DOWN,
                                       ROLE_QUERY_DOWN,
                                       ROLE_QUERY_DOWN_NORM,
                                       ROLE_LATENT,
                                       ROLE_LATENT_NORM,
                                       ROLE_QUERY_BIAS,
                                       ROLE_KEY_BIAS,
                                       ROLE_VALUE_BIAS,
                                       ROLE_KEY_UP,
                                       ROLE_VALUE_UP,
                                       ROLE_KEY_VALUE_UP,
                                       ROLE_SINKS,
                                       ROLE_ATTENTION_OUTPUT_BIAS,
                                       ROLE_DELTA_INPUTS,
                                       ROLE_DELTA_GATE,
                                       ROLE_DELTA_DECAY,
                                       ROLE_DELTA_STRENGTH,
                                       ROLE_DELTA_TAPS,
                                       ROLE_DELTA_RATES,
                                       ROLE_DELTA_DECAY_BIAS,
                                       ROLE_DELTA_NORM,
                                       ROLE_DELTA_OUTPUT,
                                       ROLE_MIXER_OUTPUT_NORM,
                                       ROLE_ROUTER_NORM,
                                       ROLE_ROUTER_BIAS,
                                       ROLE_CHOICE_BIAS,
                                       ROLE_EXPERT_SCALES,
                                       ROLE_SHARED_WEIGHT,
                                       ROLE_SHARED_GATE,
                                       ROLE_SHARED_UP,
                                       ROLE_SHARED_DOWN,
                                       ROLE_SHARED_OUTPUT_NORM,
                                       ROLE_EXPERTS_NORM,
                                       ROLE_EXPERTS_GATE_BIAS,
                                       ROLE_EXPERTS_UP_BIAS,
                                       ROLE_EXPERTS_DOWN_BIAS,
                                       ROLE_EXPERTS_OUTPUT_NORM,
                                       ROLE_FFN_OUTPUT_NORM,
                                       ROLE_LAYER_SCALE,
                                       ROLE_EMBEDDING_NORM,
                                       ROLE_LAST_STREAM_NORM,
                                       ROLE_LAST_STREAM_PROBE,
                                       ROLE_LAST_STREAM_RATER,
                                       ROLE_LAST_STREAM_BIASES,
                                       ROLE_LAST_STREAM_SCALES,
                                       ROLE_MIXER_STREAM_NORM,
                                       ROLE_MIXER_STREAM_PROBE,
                                       ROLE_MIXER_STREAM_RATER,
                                       ROLE_MIXER_STREAM_BIASES,
                                       ROLE_MIXER_STREAM_SCALES,
                                       ROLE_HEAD_GATE,
                                       ROLE_POOL_VALUE,
                                       ROLE_POOL_GATE,
                                       ROLE_POOL_BIASES,
                                       ROLE_POOL_NORM,
                                       ROLE_INDEX_KEY,
                                       ROLE_INDEX_POOL_GATE,
                                       ROLE_INDEX_POOL_BIASES,
                                       ROLE_INDEX_KEY_NORM,
                                       ROLE_INDEX_KEY_BIAS,
                                       ROLE_INDEX_WEIGHTS,
                                       ROLE_QUERY_TAPS,
                                       ROLE_KEY_TAPS,
                                       ROLE_VALUE_TAPS,
                                       ROLE_RELATION,
                                       ROLE_RELATION_TABLE,
                                       ROLE_INDEX_QUERY,
                                       ROLE_HEADS_DOWN,
                                       ROLE_DELTA_DECAY_DOWN,
                                       ROLE_MIXER_TAPS,
                                       ROLE_FFN_STREAM_NORM,
                                       ROLE_FFN_STREAM_PROBE,
                                       ROLE_FFN_STREAM_RATER,
                                       ROLE_FFN_STREAM_BIASES,
                                       ROLE_FFN_STREAM_SCALES,
                                       ROLE_FFN_SCALE,
                                       ROLE_EXPERTS_INPUT,
                                       ROLE_CHOICE_TABLE,
                                       ROLE_ROUTER_SCALE,
                                       ROLE_EXPERTS_OUTPUT,
                                       ROLE_FFN_TAPS,
                                       ROLE_NEXT_NORM,
                                       ROLE_HIDDEN_NORM,
                                       ROLE_JOIN,
                                       ROLE_JOIN_NEXT,
                                       ROLE_JOIN_HIDDEN};

_Static_assert(COUNT_OF(seed_order) == ROLE_COUNT, "every role has a seed");

unsigned role_seed(enum role role)
{
    unsigned seed = 0;
    while (seed_order[seed] != role)
        seed++;
    return seed;
}

/* Each block adds about 1 to the residual stream. For local routing the embedding outweighs all of them together. */
static float embedding_rms(const struct character *model)
{
    float in_stream = model->local_routing ? 16 * sqrtf((float)model->shape->layer_count) : 1;
    return in_stream / model->shape->embedding_scale;
}

static float reach_of(enum activation activation)
{
    return activation == ACTIVATION_CLAMPED || activation == ACTIVATION_SITU ? 3
           : activation == ACTIVATION_BOUNDED                                ? 4
                                                                             : 1;
}

/* Matrices keep the size of their input, and make up for the family's constants. Attention scores, router scores and
 * logits spread enough for their softmax to be far from flat. */
static float rms_of(const struct character *model, enum role role, uint32_t layer)
{
    const float spread = 2;
    const struct shape *shape = model->shape;
    float keeping = 1 / sqrtf((float)dimensions_width(role_dimensions(shape, role, layer)));
    float head_size = (float)head_shape_of(shape, layer_mixer(shape, layer)).head_size;
    float head_gain = sqrtf(spread / (sqrtf(head_size) * shape->score_scale));
    switch (role) {
    case ROLE_EMBEDDING:
        return embedding_rms(model);
    case ROLE_OUTPUT_NORM:
        return spread / shape->logit_scale * (model->tied ? keeping / embedding_rms(model) : 1);
    case ROLE_QUERY_NORM:
    case ROLE_KEY_NORM:
        return head_gain;
    case ROLE_QUERY:
    case ROLE_KEY:
        return keeping * head_gain;
    case ROLE_KEY_UP:
        return 1 / sqrtf((float)shape->latent.rank);
    case ROLE_ATTENTION_OUTPUT:
    case ROLE_DOWN:
    case ROLE_EXPERT_DOWN:
        return keeping / shape->residual_scale / (role == ROLE_EXPERT_DOWN ? shape->expert_scale : 1);
    case ROLE_EXPERT_GATE:
    case ROLE_EXPERT_UP: /* some reach the clamp */
        return model->local_routing ? keeping : reach_of(shape->activation) * keeping;
    case ROLE_DELTA_TAPS:
    case ROLE_QUERY_TAPS:
    case ROLE_KEY_TAPS:
    case ROLE_VALUE_TAPS:
    case ROLE_MIXER_TAPS:
    case ROLE_FFN_TAPS:
    case ROLE_MIXER_STREAM_PROBE:
    case ROLE_FFN_STREAM_PROBE:
    case ROLE_LAST_STREAM_PROBE:
        return keeping;
    case ROLE_RELATION_TABLE:
        return 1 / sqrtf(RELATION_SIZE);
    case ROLE_SHARED_DOWN:
        return keeping / (shape->rival_count ? shape->expert_scale : 1);
    default:
        return role_is_multiplied(role) ? keeping : 1;
    }
}

struct magnitude magnitude_of(const struct character *model, enum role role, uint32_t layer)
{
    float sway = model->local_routing ? 0.001f : 1;
    switch (role) {
    case ROLE_QUERY_BIAS:
    case ROLE_KEY_BIAS:
    case ROLE_VALUE_BIAS:
    case ROLE_ATTENTION_OUTPUT_BIAS:
    case ROLE_ROUTER_BIAS:
    case ROLE_EXPERTS_GATE_BIAS:
    case ROLE_EXPERTS_UP_BIAS:
    case ROLE_EXPERTS_DOWN_BIAS:
        return (struct magnitude){0.5f * sway, 0};
    case ROLE_CHOICE_BIAS:
        return (struct magnitude){0.1f * sway, 0};
    case ROLE_SINKS:
        return (struct magnitude){1, 3};
    case ROLE_EXPERT_SCALES:
    case ROLE_LAYER_SCALE:
    case ROLE_FFN_SCALE:
    case ROLE_ROUTER_SCALE:
        return (struct magnitude){0.25f * sway, 1};
    case ROLE_DELTA_RATES: /* a head remembers for some tens of tokens */
        return model->shape->delta.decay_floor != 0 ? (struct magnitude){0.1f, -1} : (struct magnitude){0.01f, -0.05f};
    case ROLE_DELTA_DECAY_BIAS:
        return (struct magnitude){1, model->shape->delta.decay_floor};
    case ROLE_EMBEDDING_NORM:
        return (struct magnitude){0.25f * sway * embedding_rms(model), embedding_rms(model)};
    default:
        return (struct magnitude){rms_of(model, role, layer), 0};
    }
}
