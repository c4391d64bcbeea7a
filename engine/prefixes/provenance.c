#include "engine/prefixes/provenance.h"

#include <string.h>
#include <unistd.h>
#include <xxhash.h>

static_assert(sizeof(struct shape) == 2040, "a new field that keys and values depend on belongs in hash_of_settings()");

static uint64_t with_rope(uint64_t hash, const struct rope *rope)
{
    const double numbers[] = {
        rope->pairing,   rope->dimensions, rope->moving_share,         rope->theta,
        rope->scaling,   rope->factor,     rope->original_context,     rope->unrounded,
        rope->beta_fast, rope->beta_slow,  rope->low_frequency_factor, rope->high_frequency_factor,
        rope->magnitude};
    return XXH3_64bits_withSeed(numbers, sizeof numbers, hash);
}

/* Those that the tensors' names and shapes do not already settle. */
static uint64_t hash_of_settings(const struct shape *shape)
{
    const double numbers[] = {
        shape->norm_epsilon,    shape->latent.norm_epsilon, shape->qk_norm,      shape->window.span,
        shape->rating,          shape->group_count,         shape->top_groups,   shape->renormalize,
        shape->embedding_scale, shape->score_scale,         shape->expert_scale, shape->residual_scale};
    uint64_t hash = XXH3_64bits(&shape->local_layers, sizeof shape->local_layers);
    const double rare_numbers[] = {shape->index.top_k,    shape->relation.gain_floor, shape->relation.gain,
                                   shape->streams.period, shape->streams.round_count, shape->streams.epsilon};
    if (shape->index.top_k || shape->relation.reach || shape->streams.count) {
        hash = XXH3_64bits_withSeed(&shape->indexed_layers, sizeof shape->indexed_layers, hash);
        hash = XXH3_64bits_withSeed(rare_numbers, sizeof rare_numbers, hash);
    }
    return with_rope(with_rope(XXH3_64bits_withSeed(numbers, sizeof numbers, hash), &shape->rope), &shape->window.rope);
}

static uint64_t hash_of_lossy(struct lossy lossy)
{
    const double numbers[] = {lossy.top_p, lossy.margin};
    return lossy_is_on(lossy) ? XXH3_64bits(numbers, sizeof numbers) : 0;
}

static uint64_t hash_of_arithmetic(const struct backend *backend)
{
    char library[64] = ""; /* it computes the sines of positions */
#ifdef _CS_GNU_LIBC_VERSION
    confstr(_CS_GNU_LIBC_VERSION, library, sizeof library);
#endif
    uint64_t hash = XXH3_64bits_withSeed(library, strlen(library), ARITHMETIC_VERSION);
    return XXH3_64bits_withSeed(backend->name, strcspn(backend->name, ","), hash); /* less the thread count */
}

struct provenance provenance_of(const sluice_model *model)
{
    return (struct provenance){
        .model = model->identity,
        .files = model->files_stamp,
        .settings = hash_of_settings(&model->blueprint.shape) ^ model->trunk.layout.hash ^ hash_of_lossy(model->lossy),
        .arithmetic = hash_of_arithmetic(model->backend),
    };
}
