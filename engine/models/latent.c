#include "engine/models/latent.h"

#include <math.h>

/* Early files of GLM-4.7-Flash do not name their gating function, but only a sigmoid router has that bias. */
void latent_read(const struct reading *reading, struct shape *shape)
{
    const struct naming *naming = &reading->naming;
    struct spelled_name bias = spell_name(naming, role_name(naming, ROLE_CHOICE_BIAS, 0), shape->dense_layer_count, 0);
    if (shape->rating == 0 && checkpoint_tensor(reading->checkpoint, bias.text))
        shape->rating = RATING_SIGMOID;
    shape->latent.unsplit = !find_key(reading, "attention.key_length_mla", &(struct key){0});
}

void latent_write(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    if (naming->format == FORMAT_GGUF) {
        write_count(writer, naming, "attention.key_length", latent_key_size(shape));
        write_count(writer, naming, "attention.value_length", shape->latent.rank);
    }
}

void latent_complete(enum format format, struct shape *shape)
{
    bool is_gguf = format == FORMAT_GGUF;
    struct rope *rope = &shape->rope;
    if (shape->latent.plain_size == 0)
        shape->latent.plain_size = (uint32_t)left_after(shape->head_size, rope->dimensions);
    shape->head_size = shape->latent.plain_size + rope->dimensions;
    shape->kv_head_count = is_gguf ? 1 : shape->head_count; /* as each format says it */
    shape->latent.unsplit |= !is_gguf;
    shape->latent.norm_epsilon = is_gguf ? shape->norm_epsilon : 1e-6f;
    shape->shared_width = shape->shared_count * shape->ffn_width;

    /* YaRN scales the whole score, and sines and cosines only as far as their gain differs. */
    double score_magnitude = yarn_magnitude(rope, rope->score_gain);
    double gain = is_gguf ? rope->score_gain : rope->magnitude_gain;
    if (rope->magnitude == 0 && gain > 0 && rope->score_gain > 0)
        rope->magnitude = yarn_magnitude(rope, gain) / score_magnitude;
    shape->score_scale = (float)(score_magnitude * score_magnitude / sqrt(MAX(shape->head_size, 1)));
}
