#include "engine/cluster/rank.h"

#include <stdlib.h>
#include <xxhash.h>

#include "engine/carver.h"
#include "engine/prefixes/provenance.h"
#include "engine/rates.h"
#include "io/clock.h"

#define SAMPLE_BYTES (128 * MIB)
#define PROBE_SECONDS 0.3

/* Shares last, so one disturbed moment should not decide them. The sample is of one size on all ranks that have the
 * memory, as a smaller one may fit the processor's cache. */
static status time_processor(const sluice_model *model, double *best_bytes_per_s, struct error *error)
{
    enum { TRY_LIMIT = 5 };
    uint64_t room_bytes = left_after(model->budget.ram_bytes, model->budget.program_bytes) / 2;
    uint64_t bytes = MIN(MIN(SAMPLE_BYTES, expert_bytes(&model->weights)), room_bytes), start_ns = clock_ns();
    for (int tries = 0; tries < TRY_LIMIT && seconds_since(start_ns) < PROBE_SECONDS; tries++) {
        double bytes_per_s;
        TRY(time_products(model, processor_backend(&model->processors, ON_CPU), bytes, 1, &bytes_per_s, error));
        *best_bytes_per_s = MAX(*best_bytes_per_s, bytes_per_s);
    }
    return OK;
}

status rank_measure(sluice_model *model, struct rank_capacity *capacity, struct error *error)
{
    const struct budget *budget = &model->budget;
    *capacity = (struct rank_capacity){.cache_share = budget_cached_share(budget), .room_share = 1};
    TRY(time_processor(model, &capacity->compute_bytes_per_s, error));
    capacity->compute_bytes_per_s /= MAX(1 - budget->vram_share, 0.1); /* the cards work beside it */

    struct storage *storage = &model->storage;
    uint64_t memory_bytes = MIN(budget->ram.total_bytes / 2, expert_bytes(&model->weights));
    for (uint32_t drive = 0; drive < storage->mount_count && capacity->cache_share < 1; drive++) {
        struct drive_rate rate;
        if (mount_rate(&storage->mounts[drive]) > 0)
            continue;
        TRY(time_mount(storage, drive, memory_bytes, PROBE_SECONDS, &rate, error));
        storage->mounts[drive].profile.bytes_per_s = rate.bytes_per_s;
    }
    capacity->drive_bytes_per_s = storage_rate(storage);
    return OK;
}

/* ---- Arithmetic ---- */

enum { SIDE = 256, BLOCK_WEIGHTS = 32 };

struct trial_expert {
    float gate[SIDE][SIDE], up[SIDE][SIDE], output[SIDE];
    struct {
        uint16_t scale;
        int8_t weights[BLOCK_WEIGHTS];
    } down[SIDE * SIDE / BLOCK_WEIGHTS]; /* Q8_0 */
};

/* From -1/8 to 1/8, with no rounding. */
static void draw_floats(float *values, size_t count, uint64_t *seed)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (float)((int32_t)(scramble(++*seed) >> 40) - (1 << 23)) * 0x1p-26f;
}

static void draw_expert(struct trial_expert *expert, float *input)
{
    uint64_t seed = 0;
    draw_floats(input, SIDE, &seed);
    for (size_t row = 0; row < SIDE; row++) {
        draw_floats(expert->gate[row], SIDE, &seed);
        draw_floats(expert->up[row], SIDE, &seed);
    }
    for (size_t b = 0; b < COUNT_OF(expert->down); b++) {
        expert->down[b].scale = (uint16_t)(0x2000 | scramble(++seed) >> 54); /* a half of about 1/100 */
        for (size_t w = 0; w < BLOCK_WEIGHTS; w++)
            expert->down[b].weights[w] = (int8_t)((int)(scramble(++seed) % 255) - 127);
    }
}

static struct matrix square(const void *data, enum weight_type type)
{
    return (struct matrix){data, type, SIDE, SIDE, .row_bytes = type_bytes(type, SIDE)};
}

static struct trial_expert *carve_trial(struct carver *carver, struct input *input, struct input *hidden)
{
    *input = carve_input(carver, 1, SIDE, 1u << type_infos[TYPE_F32].form);
    *hidden = carve_input(carver, 1, SIDE, 1u << type_infos[TYPE_Q8_0].form);
    return carve_bytes(carver, sizeof(struct trial_expert));
}

status rank_arithmetic(const sluice_model *model, uint64_t *hash, struct error *error)
{
    struct backend *cpu = processor_backend(&model->processors, ON_CPU);
    struct input input, hidden;
    struct carver counter = {0};
    carve_trial(&counter, &input, &hidden);
    uint8_t *memory = cpu->ops->allocate(cpu, counter.used_bytes);
    if (!memory)
        return FAIL_NO_MEMORY(error);
    struct trial_expert *expert = carve_trial(&(struct carver){memory, 0}, &input, &hidden);
    draw_expert(expert, input.rows[FORM_F32]);
    struct product early = {square(expert->up, TYPE_F32),
                            square(expert->gate, TYPE_F32),
                            input,
                            .token_count = 1,
                            .output = hidden.rows[FORM_F32],
                            .activation = model->blueprint.shape.activation};
    struct product late = {square(expert->down, TYPE_Q8_0), .input = hidden, .token_count = 1,
                           .output = expert->output};
    cpu->ops->quantize(cpu, &input, 1);
    cpu->ops->multiply(cpu, &early, 1);
    cpu->ops->quantize(cpu, &hidden, 1);
    cpu->ops->multiply(cpu, &late, 1);
    *hash = XXH3_64bits_withSeed(hidden.rows[FORM_F32], SIDE * sizeof(float), ARITHMETIC_VERSION);
    *hash = XXH3_64bits_withSeed(expert->output, sizeof expert->output, *hash);
    cpu->ops->release(cpu, memory);
    return OK;
}

/* ---- A share ---- */

status rank_take_share(sluice_model *model, const sluice_options *options, uint32_t row_count, struct error *error)
{
    sluice_cluster *cluster = model->cluster;
    const struct page_sizes *sizes = &model->weights.pages.sizes;
    size_t choice_count = (size_t)row_count * sizes->top_k;
    cluster->foreign = calloc(all_expert_count(model) + 1, sizeof *cluster->foreign);
    cluster->choices = calloc((1 + REACH_LIMIT) * choice_count, sizeof *cluster->choices);
    if (!cluster->foreign || !cluster->choices)
        return FAIL_NO_MEMORY(error);
    cluster->guesses = cluster->choices + choice_count;

    uint32_t most_count = 0; /* in one layer, as each size of expert has a cache of its own */
    for (size_t layer = 0, i = 0; layer < sizes->layer_count; layer++) {
        uint32_t count = 0;
        for (uint32_t expert = 0; expert < sizes->expert_count; expert++, i++) {
            cluster->foreign[i] = cluster->owners[i] != cluster->link->rank;
            count += !cluster->foreign[i];
        }
        most_count = MAX(most_count, count);
    }
    model->weights.pages.foreign = cluster->foreign;
    model->portion.foreign_share = 1 - (double)most_count / sizes->expert_count;
    model->portion.row_count = row_count;
    TRY(model_replan(model, options, error));
    model->keeping.pin_share = model->budget.pin_share;
    return OK;
}

struct rank_counts rank_counts(const sluice_model *model)
{
    struct pager_stats stats = model->pager ? pager_stats(model->pager) : (struct pager_stats){0};
    uint64_t cache_bytes = model->budget.ram.cache_bytes;
    for (unsigned c = 0; c < model->budget.card_count; c++)
        cache_bytes += model->budget.cards[c].tier.cache_bytes;
    return (struct rank_counts){cache_bytes, stats.read_bytes, stats.expert_hits, stats.expert_misses};
}

void rank_forget_model(sluice_cluster *cluster)
{
    free(cluster->owners);
    free(cluster->foreign);
    free(cluster->choices);
    cluster->owners = NULL;
    cluster->foreign = NULL;
    cluster->choices = NULL;
    cluster->is_open = false;
}
