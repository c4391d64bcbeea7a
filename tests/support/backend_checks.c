/* Outputs start as poison and are kept with their gaps, so that a value left out or written astray shows. */
#include "tests/support/backend_checks.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/kernels.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

#define NO_GATE TYPE_COUNT

static uint32_t random_below(struct trial *trial, uint32_t limit)
{
    return scramble(trial->seed++) % limit;
}

/* Products */

struct product_case {
    enum weight_type type, gate_type;
    uint32_t row_count, width, token_count;
    bool picks;
    bool gaps;   /* between rows of weights, as where gate and up alternate, and between rows of output */
    bool faults; /* inputs with zeros, tiny and huge values, infinity and NaN; needs 6 tokens */
};

struct product_list {
    const struct product_case *cases;
    size_t count;
};

static struct matrix put_matrix(struct trial *trial, enum weight_type type, const struct product_case *shape)
{
    size_t step = shape->gaps ? 2 : 1, weight_count = ((shape->row_count - 1) * step + 1) * shape->width;
    size_t skew = random_below(trial, 8), bytes = type_bytes(type, weight_count);
    if (trial->backend->device_bytes > 0)
        skew = 0;
    uint8_t *host = calloc(skew + bytes, 1);
    random_weights(trial->seed++, type, host + skew, weight_count);
    const uint8_t *data = trial_put(trial, host, skew + bytes);
    free(host);
    struct matrix matrix = {data + skew, type, shape->row_count, shape->width,
                            .row_bytes = step * type_bytes(type, shape->width)};
    if (type_has_scales_apart(type)) {
        host = random_scales(trial->seed++, &matrix, &bytes);
        move_scales(&matrix, trial_put(trial, host, bytes));
        free(host);
    }
    return matrix;
}

static void plant_faults(struct trial *trial, float *rows, size_t width)
{
    trial->ops->copy(trial->backend, rows, trial_floats(trial, width, 0), width * sizeof(float));
    trial->ops->copy(trial->backend, rows + width, trial_floats(trial, width, 0x1p-110f), width * sizeof(float));
    trial_set(trial, rows + 2 * width + 3, 3e4f);
    trial_set(trial, rows + 3 * width + 5, -INFINITY);
    trial_set(trial, rows + 5 * width - 1, NAN);
}

static struct input put_input(struct trial *trial, const struct product_case *shape)
{
    struct input input = {.row_count = shape->token_count + (shape->picks ? 3 : 0), .width = shape->width};
    input.rows[FORM_F32] = trial_floats(trial, (size_t)input.row_count * input.width, 2);
    if (shape->faults)
        plant_faults(trial, input.rows[FORM_F32], input.width);
    for (enum input_form form = FORM_F32 + 1; form < FORM_COUNT; form++)
        if (type_infos[shape->type].form == form ||
            (shape->gate_type != NO_GATE && type_infos[shape->gate_type].form == form))
            input.rows[form] = trial_poison(trial, input.row_count * input_row_bytes(form, input.width));
    return input;
}

static const uint32_t *put_picks(struct trial *trial, uint32_t count, uint32_t limit)
{
    uint32_t *host = calloc(count + 1, sizeof *host);
    for (uint32_t i = 0; i < count; i++)
        host[i] = random_below(trial, limit);
    const uint32_t *picks = trial_put(trial, host, count * sizeof *host);
    free(host);
    return picks;
}

static struct product put_product(struct trial *trial, const struct product_case *shape)
{
    struct product product = {.token_count = shape->token_count, .output_stride = shape->row_count + 5 * shape->gaps};
    product.weights = put_matrix(trial, shape->type, shape);
    if (shape->gate_type != NO_GATE)
        product.gate = put_matrix(trial, shape->gate_type, shape);
    product.input = put_input(trial, shape);
    if (shape->picks)
        product.picks = put_picks(trial, shape->token_count, product.input.row_count);
    product.output = trial_poison(trial, (shape->token_count + 1) * product.output_stride * sizeof(float));
    return product;
}

static void play_products(struct trial *trial, const void *parameters)
{
    const struct product_list *list = parameters;
    struct product *products = calloc(list->count, sizeof *products);
    struct input *inputs = calloc(list->count, sizeof *inputs);
    for (size_t i = 0; i < list->count; i++) {
        products[i] = put_product(trial, &list->cases[i]);
        inputs[i] = products[i].input;
    }
    trial->ops->quantize(trial->backend, inputs, list->count);
    trial->ops->multiply(trial->backend, products, 0);
    trial->ops->multiply(trial->backend, products, list->count);
    for (size_t i = 0; i < list->count; i++)
        trial_keep(trial, products[i].output, (products[i].token_count + 1) * products[i].output_stride);
    free(inputs);
    free(products);
}

static void check_product(struct backend *backend, struct product_case shape)
{
    trial_compare(backend, play_products, &(struct product_list){&shape, 1}, "%s, gate %s, %u rows of %u, %u tokens",
                  type_infos[shape.type].name, shape.gate_type == NO_GATE ? "none" : type_infos[shape.gate_type].name,
                  shape.row_count, shape.width, shape.token_count);
}

static void check_product_type(struct backend *backend, enum weight_type type)
{
    uint32_t block = type_infos[type].block_weights, odd_width = block == 256 ? 768 : block > 1 ? 160 : 83;
    enum weight_type other = (type + 4) % backend->type_count;
    const struct product_case cases[] = {
        {type, NO_GATE, 1, block, .token_count = 1},
        {type, NO_GATE, 97, odd_width, .token_count = 1},
        {type, NO_GATE, 9, 2304, .token_count = 2, .gaps = true},
        {type, NO_GATE, 35, odd_width, .token_count = 6, .faults = true},
        {type, type, 65, 256, .token_count = 1, .picks = true, .gaps = true},
        {type, other, 33, 256, .token_count = 19, .picks = true, .gaps = true, .faults = true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_product(backend, cases[i]);
}

/* As an MoE block asks: many experts, some without a token. */
static void check_product_list(struct backend *backend)
{
    assert(backend->type_count > 0);
    struct product_case cases[150];
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        enum weight_type type = i % backend->type_count;
        cases[i] = (struct product_case){type,
                                         i % 4 == 0 ? type : NO_GATE,
                                         1 + scramble(i) % 40,
                                         256,
                                         .token_count = i % 50 == 7 ? 17 : i % 5 % 3,
                                         .picks = i % 2};
    }
    trial_compare(backend, play_products, &(struct product_list){cases, COUNT_OF(cases)}, "a list of products");
}

void check_backend_products(struct backend *backend)
{
    for (enum weight_type type = 0; type < backend->type_count; type++)
        check_product_type(backend, type);
    check_product_list(backend);
    check_product(backend, (struct product_case){TYPE_Q8_0, TYPE_Q4_0, 131, 32, .token_count = 301, .picks = true});
    check_product(backend, (struct product_case){TYPE_Q4_K, NO_GATE, 34, 256, .token_count = 259, .gaps = true});
    check_product(backend, (struct product_case){TYPE_F32, NO_GATE, 5, 2048, .token_count = 70});
    check_product(backend, (struct product_case){TYPE_Q4_0, TYPE_F16, 17001, 32, .token_count = 1});
}

/* Attention */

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
    enum kv_type kv_type;
};

static size_t block_bytes_of(const struct attention_case *shape)
{
    return 2 * shape->kv_head_count *
           kv_head_bytes(shape->kv_type, shape->head_size); /* two layers, of which the second is used */
}

/* Fills the positions below `past` of one KV head's part of a block. */
static void put_past(struct trial *trial, const struct attention_case *shape, uint8_t *head, uint32_t past)
{
    size_t bytes = kv_head_bytes(shape->kv_type, shape->head_size);
    void *stored = malloc(bytes);
    memset(stored, 0xff, bytes);
    for (uint32_t slot = 0; slot < MIN(past, KV_BLOCK_POSITIONS); slot++) {
        float key_and_value[2 * HEAD_SIZE_LIMIT];
        random_floats(trial->seed++, key_and_value, 2 * shape->head_size);
        ref_vectors.store(shape->kv_type, stored, slot, key_and_value, key_and_value + shape->head_size,
                          shape->head_size);
    }
    trial->ops->copy(trial->backend, head, trial_put(trial, stored, bytes), bytes);
    free(stored);
}

static uint8_t *put_block(struct trial *trial, const struct attention_case *shape, uint32_t past)
{
    size_t bytes = block_bytes_of(shape);
    uint8_t *block = trial_poison(trial, bytes);
    for (size_t at = bytes / 2; past > 0 && at < bytes; at += kv_head_bytes(shape->kv_type, shape->head_size))
        put_past(trial, shape, block + at, past);
    return block;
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
    for (uint32_t first = 0; first < stretch.past + stretch.row_count; first += KV_BLOCK_POSITIONS)
        all->blocks[all->block_count++] = put_block(trial, shape, stretch.past - MIN(first, stretch.past));
}

static void play_attention(struct trial *trial, const void *parameters)
{
    const struct attention_case *shape = parameters;
    struct sequences all = {0};
    for (size_t i = 0; i < (shape->repeats + 1) * COUNT_OF(shape->stretches); i++)
        add_sequence(trial, shape, shape->stretches[i % COUNT_OF(shape->stretches)], &all);

    size_t query_floats = (size_t)all.row_count * shape->head_count * shape->head_size;
    size_t key_floats = (size_t)all.row_count * shape->kv_head_count * shape->head_size;
    float *queries = trial_floats(trial, query_floats, shape->query_size);
    float *keys = trial_floats(trial, key_floats, 1), *values = trial_floats(trial, key_floats, 3);
    if (shape->faults) {
        trial_set(trial, queries + 1, NAN);
        trial_set(trial, keys + key_floats - 1, NAN);
        trial_set(trial, values + key_floats - shape->kv_head_count * shape->head_size, NAN);
    }
    struct attention attention = {
        .output = trial_poison(trial, (query_floats + 1) * sizeof(float)),
        .queries = queries,
        .keys = keys,
        .values = values,
        .places = trial_put(trial, all.places, all.row_count * sizeof *all.places),
        .blocks = trial_put(trial, all.blocks, all.block_count * sizeof *all.blocks),
        .layer_offset = block_bytes_of(shape) / 2,
        .row_count = all.row_count,
        .head_count = shape->head_count,
        .kv_head_count = shape->kv_head_count,
        .head_size = shape->head_size,
        .score_scale = 1 / sqrtf((float)shape->head_size),
        .kv_type = shape->kv_type,
    };
    trial->ops->attend(trial->backend, &attention);
    trial_keep(trial, attention.output, query_floats + 1);
    for (uint32_t b = 0; b < all.block_count; b++)
        trial_keep_halves(trial, all.blocks[b], block_bytes_of(shape) / sizeof(uint16_t));
}

static void compare_attention(struct backend *backend, const struct attention_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        unsigned type_count = cases[i].f16_only ? KV_F16 + 1 : backend->kv_type_count;
        for (struct attention_case shape = cases[i]; shape.kv_type < type_count; shape.kv_type++)
            trial_compare(backend, play_attention, &shape, "attention, %u heads on %u of size %u in %s",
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
    };
    compare_attention(backend, cases, COUNT_OF(cases));
}

/* The other operations */

struct rows_case {
    uint32_t row_count, width;
};

static void play_norm(struct trial *trial, const void *parameters)
{
    const struct rows_case *shape = parameters;
    size_t count = (size_t)shape->row_count * shape->width;
    float *input = trial_floats(trial, count, 30), *weights = trial_floats(trial, shape->width, 2);
    float *output = trial_poison(trial, (count + 1) * sizeof(float));
    if (shape->row_count > 1)
        trial_set(trial, input + count - 1, NAN);
    trial->ops->norm(trial->backend, output, input, weights, shape->row_count, shape->width, 1e-6f);
    trial->ops->norm(trial->backend, input, input, weights, shape->row_count, shape->width, 0.5f);
    trial_keep(trial, output, count + 1);
    trial_keep(trial, input, count);
}

/* `width` is the number of pairs. Heads are turned whole, and then with dimensions to spare. */
static void play_rotate(struct trial *trial, const void *parameters)
{
    const struct rows_case *shape = parameters;
    for (uint32_t variant = 0; variant < 4; variant++) {
        struct rotation rotation = {.row_count = shape->row_count,
                                    .head_count = 3,
                                    .head_size = 2 * shape->width + variant / 2 * 6,
                                    .pair_count = shape->width,
                                    .pairing = variant % 2 ? PAIR_HALVES : PAIR_ADJACENT};
        size_t count = (size_t)rotation.row_count * rotation.head_count * rotation.head_size;
        rotation.heads = trial_floats(trial, count + 1, 5);
        rotation.turns = trial_floats(trial, 2 * (size_t)shape->row_count * shape->width, 1);
        trial->ops->rotate(trial->backend, &rotation);
        trial_keep(trial, rotation.heads, count + 1);
    }
}

static void play_mix(struct trial *trial, const void *parameters)
{
    enum { PART_COUNT = 11, SHARE_COUNT = 5 };
    const struct rows_case *shape = parameters;
    size_t share_count = (size_t)shape->row_count * SHARE_COUNT, count = (size_t)shape->row_count * shape->width;
    struct share *shares = calloc(share_count, sizeof *shares);
    for (size_t i = 0; i < share_count; i++) {
        shares[i].part = random_below(trial, PART_COUNT);
        random_floats(trial->seed++, &shares[i].weight, 1);
    }
    struct mixture mixture = {.row_count = shape->row_count, .share_count = SHARE_COUNT, .width = shape->width};
    mixture.output = trial_poison(trial, (count + 1) * sizeof(float));
    mixture.parts = trial_floats(trial, PART_COUNT * (size_t)shape->width, 4);
    mixture.shares = trial_put(trial, shares, share_count * sizeof *shares);
    free(shares);
    trial->ops->mix(trial->backend, &mixture);
    trial_keep(trial, mixture.output, count + 1);
}

static void play_add(struct trial *trial, const void *parameters)
{
    const struct rows_case *shape = parameters;
    size_t count = (size_t)shape->row_count * shape->width;
    float *sum = trial_floats(trial, count + 2, 4), *copy = trial_poison(trial, (count + 1) * sizeof(float));
    trial->ops->add(trial->backend, sum + 1, trial_floats(trial, count, 4), 0.22f, count);
    trial->ops->copy(trial->backend, copy, sum + 1, count * sizeof(float));
    trial_keep(trial, sum, count + 2);
    trial_keep(trial, copy, count + 1);
}

void check_backend_vectors(struct backend *backend)
{
    static const struct rows_case cases[] = {{1, 1}, {3, 7}, {2, 64}, {5, 93}, {1, 2048}, {301, 333}};
    for (const struct rows_case *shape = cases; shape < cases + COUNT_OF(cases); shape++) {
        trial_compare(backend, play_norm, shape, "norm, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_rotate, shape, "rotate, %u rows of %u pairs", shape->row_count, shape->width);
        trial_compare(backend, play_mix, shape, "mix, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_add, shape, "add, %u rows of %u", shape->row_count, shape->width);
    }
}
