/* The checks of attention. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/kernels.h"
#include "tests/support/backend_checks.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

/* Rows of a sequence that already holds `past` positions. */
struct stretch {
    uint32_t past, row_count;
};

struct attention_case {
    uint32_t head_count, kv_head_count, head_size;
    struct stretch stretches[4];
    uint32_t repeats; /* further copies of all stretches, each a sequence of its own */
    float query_size; /* above 10, most weights vanish */
    bool faults;      /* NaN in the last row's key and value, and in one query of the first */
    bool f16_only;    /* it tests how work is shared out, which is the same for all types */
    bool sinks;
    uint32_t latent_size;
    uint32_t window; /* takes one stretch, within one block */
    uint32_t reach;  /* of a relation, if not 0 */
    enum kv_type kv_type;
};

static size_t head_bytes_of(const struct attention_case *shape)
{
    return (shape->latent_size ? kv_latent_bytes : kv_head_bytes)(shape->kv_type, shape->head_size);
}

static size_t block_bytes_of(const struct attention_case *shape)
{
    return 2 * shape->kv_head_count * head_bytes_of(shape); /* two layers, of which the second is used */
}

/* Fills the positions from `first` up to `past` of one KV head's part of a block. */
static void put_past(struct trial *trial, const struct attention_case *shape, uint8_t *head, uint32_t first,
                     uint32_t past)
{
    size_t bytes = head_bytes_of(shape);
    void *stored = malloc(bytes);
    memset(stored, 0xff, bytes);
    for (uint32_t slot = first; slot < MIN(past, KV_BLOCK_POSITIONS); slot++) {
        float key_and_value[2 * HEAD_SIZE_LIMIT];
        random_floats(trial->seed++, key_and_value, 2 * shape->head_size);
        ref_vectors.store(shape->kv_type, stored, slot, key_and_value,
                          shape->latent_size ? NULL : key_and_value + shape->head_size, shape->head_size);
    }
    trial->ops->copy(trial->backend, head, trial_put(trial, stored, bytes), bytes);
    free(stored);
}

static uint8_t *put_block(struct trial *trial, const struct attention_case *shape, uint32_t past)
{
    size_t bytes = block_bytes_of(shape);
    uint8_t *block = trial_poison(trial, bytes);
    for (size_t at = bytes / 2; past > 0 && at < bytes; at += head_bytes_of(shape))
        put_past(trial, shape, block + at, 0, past);
    return block;
}

static size_t ring_bytes_of(const struct attention_case *shape)
{
    return kv_ring_blocks(shape->window) * shape->kv_head_count * head_bytes_of(shape);
}

/* What the first row may not see is poison. */
static uint8_t *put_ring(struct trial *trial, const struct attention_case *shape)
{
    uint8_t *ring = trial_poison(trial, ring_bytes_of(shape));
    uint32_t past = shape->stretches[0].past, first = left_after(past + 1, shape->window);
    for (uint32_t block = first / KV_BLOCK_POSITIONS; block * KV_BLOCK_POSITIONS < past; block++)
        for (size_t kv_head = 0; kv_head < shape->kv_head_count; kv_head++) {
            size_t place = block % kv_ring_blocks(shape->window) * shape->kv_head_count + kv_head;
            uint32_t base = block * KV_BLOCK_POSITIONS;
            put_past(trial, shape, ring + place * head_bytes_of(shape), left_after(first, base), past - base);
        }
    return ring;
}

struct sequences {
    uint8_t *blocks[1024];
    struct row_place places[1024];
    uint32_t block_count, row_count;
};

static void add_sequence(struct trial *trial, const struct attention_case *shape, struct stretch stretch,
                         struct sequences *all)
{
    for (uint32_t i = 0; i < stretch.row_count; i++)
        all->places[all->row_count++] = (struct row_place){stretch.past + i, all->block_count};
    for (uint32_t first = 0; !shape->window && first < stretch.past + stretch.row_count; first += KV_BLOCK_POSITIONS)
        all->blocks[all->block_count++] = put_block(trial, shape, stretch.past - MIN(first, stretch.past));
}

static void play_attention(struct trial *trial, const void *parameters)
{
    const struct attention_case *shape = parameters;
    struct sequences all = {0};
    for (size_t i = 0; i < (shape->repeats + 1) * COUNT_OF(shape->stretches); i++)
        add_sequence(trial, shape, shape->stretches[i % COUNT_OF(shape->stretches)], &all);

    size_t query_floats = (size_t)all.row_count * shape->head_count * shape->head_size;
    size_t output_floats = query_floats / shape->head_size * value_size_of(shape->head_size, shape->latent_size);
    size_t key_floats = (size_t)all.row_count * shape->kv_head_count * shape->head_size;
    float *queries = trial_floats(trial, query_floats, shape->query_size);
    float *keys = trial_floats(trial, key_floats, 1), *values = trial_floats(trial, key_floats, 3);
    if (shape->faults) {
        trial_set(trial, queries + 1, NAN);
        trial_set(trial, keys + key_floats - 1, NAN);
        trial_set(trial, values + key_floats - shape->kv_head_count * shape->head_size, NAN);
    }
    struct attention attention = {
        .output = trial_poison(trial, (output_floats + 1) * sizeof(float)),
        .queries = queries,
        .keys = keys,
        .values = shape->latent_size ? NULL : values,
        .places = trial_put(trial, all.places, all.row_count * sizeof *all.places),
        .blocks = trial_put(trial, all.blocks, all.block_count * sizeof *all.blocks),
        .layer_offset = block_bytes_of(shape) / 2,
        .row_count = all.row_count,
        .head_count = shape->head_count,
        .kv_head_count = shape->kv_head_count,
        .head_size = shape->head_size,
        .score_scale = 1 / sqrtf((float)shape->head_size),
        .kv_type = shape->kv_type,
        .sinks = shape->sinks ? trial_floats(trial, shape->head_count, 6) : NULL,
        .latent_size = shape->latent_size,
        .window = shape->window,
        .ring = shape->window ? put_ring(trial, shape) : NULL,
    };
    if (shape->reach)
        attention.relation =
            (struct relation){trial_floats(trial, (size_t)all.row_count * shape->head_count * RELATION_SIZE, 2),
                              trial_floats(trial, (size_t)RELATION_SIZE * shape->reach, 1), shape->reach};
    trial->ops->attend(trial->backend, &attention);
    trial_keep(trial, attention.output, output_floats + 1);
    if (shape->window)
        trial_keep_halves(trial, attention.ring, ring_bytes_of(shape) / sizeof(uint16_t));
    for (uint32_t b = 0; b < all.block_count; b++)
        trial_keep_halves(trial, all.blocks[b], block_bytes_of(shape) / sizeof(uint16_t));
}

static void compare_attention(struct backend *backend, const struct attention_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        unsigned type_count = cases[i].f16_only ? KV_F16 + 1 : backend->kv_type_count;
        for (struct attention_case shape = cases[i]; shape.kv_type < type_count; shape.kv_type++)
            trial_compare(backend, play_attention, &shape, "attention case %zu, %u heads on %u of size %u in %s", i,
                          shape.head_count, shape.kv_head_count, shape.head_size, kv_type_infos[shape.kv_type].name);
    }
}

void check_backend_attention(struct backend *backend)
{
    static const struct attention_case cases[] = {
        {1, 1, 16, {{0, 1}}, .query_size = 4},
        {16, 2, 128, {{700, 1}}, .query_size = 4, .f16_only = true},
        {4, 2, 64, {{0, 131}}, .query_size = 4, .f16_only = true},
        {3, 3, 48, {{50, 90}}, .query_size = 200, .f16_only = true},
        {14, 2, 80, {{63, 1}, {120, 11}, {64, 1}, {0, 3}}, .query_size = 8},
        {70, 1, 32, {{62, 3}}, .query_size = 4, .f16_only = true},
        {5, 1, HEAD_SIZE_LIMIT, {{125, 5}}, .query_size = 4},
        {4, 2, 32, {{60, 21}}, .query_size = 4, .faults = true},
        {2, 1, 16, {{3, 1}, {0, 2}, {9, 1}, {1, 1}}, .repeats = 130, .query_size = 4, .f16_only = true},
        {6, 2, 32, {{60, 9}, {0, 1}}, .query_size = 4, .sinks = true},
        {16, 2, 64, {{300, 1}}, .query_size = 4, .sinks = true, .window = 128},
        {2, 1, 16, {{256, 64}}, .query_size = 8, .window = 128},
        {3, 1, 32, {{140, 30}}, .query_size = 4, .faults = true, .window = 90},
        {4, 2, 16, {{0, 20}}, .query_size = 4, .f16_only = true, .sinks = true, .window = 5},
        {1, 1, 16, {{64, 3}}, .query_size = 4, .f16_only = true, .window = 1},
        {7, 1, 576, {{70, 1}}, .query_size = 4, .latent_size = 512},
        {20, 1, 48, {{58, 9}, {130, 1}}, .query_size = 8, .faults = true, .latent_size = 32},
        {128, 1, 32, {{63, 2}}, .query_size = 4, .f16_only = true, .latent_size = 32},
        {3, 1, 512, {{64, 2}}, .query_size = 4, .sinks = true, .latent_size = 512},
        {6, 2, 16, {{125, 6}, {0, 3}}, .query_size = 4, .reach = 75},
        {2, 1, 32, {{140, 20}}, .query_size = 4, .f16_only = true, .window = 90, .reach = 128},
        {2, 2, 16, {{60, 8}}, .query_size = 4, .f16_only = true, .reach = 3},
    };
    compare_attention(backend, cases, COUNT_OF(cases));
}

void check_backend_deep_attention(struct backend *backend)
{
    static const struct attention_case cases[] = {
        {16, 2, 32, {{1100, 1}}, .query_size = 200},
        {7, 1, 80, {{1020, 6}, {70, 1}, {0, 2}, {1300, 1}}, .query_size = 8},
        {70, 1, 16, {{1023, 1}}, .query_size = 4, .f16_only = true},
        {2, 1, 16, {{1086, 3}}, .query_size = 4, .faults = true},
        {4, 1, 32, {{2050, 1}}, .query_size = 4, .sinks = true, .window = 1024},
        {2, 1, 16, {{1317, 4}}, .query_size = 4, .sinks = true, .window = 1000},
        {20, 1, 80, {{1100, 1}}, .query_size = 8, .latent_size = 64},
        {4, 2, 16, {{1200, 2}}, .query_size = 4, .f16_only = true, .reach = 1024},
    };
    compare_attention(backend, cases, COUNT_OF(cases));
}

void check_backend_large_attention(struct backend *backend)
{
    static const struct attention_case shape = {128, 8, 64, {{0, 100}, {30, 101}}, .query_size = 4, .reach = 50};
    compare_attention(backend, &shape, 1);
}
