#include <criterion/criterion.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/backend_checks.h"
#include "tests/support/scratch.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

/* Each test is a process of its own. */
static struct backend *card;
static struct error error;

static void open_card(void)
{
    if (cuda_card_count() == 0) {
        cuda_backend_open(0, &card, &error);
        cr_skip_test("%s", error.message);
    }
    ASSERT_OK(cuda_backend_open(0, &card, &error));
}

static void close_card(void)
{
    if (card)
        card->ops->destroy(card);
}

TestSuite(cuda, .fini = close_card);

/* This takes whichever way the machine offers: a build without CUDA, no driver, or a driver that shows no card. */
Test(cuda, without_a_card_none_is_counted_and_opening_names_a_cure)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    cr_assert_eq(cuda_card_count(), 0);
    cr_assert_eq(cuda_backend_open(0, &card, &error), FAILED);
    cr_assert_null(card);
    cr_assert(strstr(error.message, "--gpu off") || strstr(error.message, "built without CUDA"), "%s", error.message);
}

Test(cuda, card_beyond_the_last_is_refused)
{
    open_card();
    struct backend *other;
    cr_assert_eq(cuda_backend_open(cuda_card_count(), &other, &error), FAILED);
    ASSERT_SAYS(error.message, "There is no GPU");
}

Test(cuda, has_every_weight_type)
{
    open_card();
    for (enum weight_type type = 0; type < TYPE_COUNT; type++)
        cr_assert(backend_has_type(card, type), "%s", type_infos[type].name);
}

Test(cuda, products_equal_the_reference)
{
    open_card();
    check_backend_products(card);
}

Test(cuda, attention_equals_the_reference)
{
    open_card();
    check_backend_attention(card);
    check_backend_deep_attention(card);
    check_backend_large_attention(card);
}

Test(cuda, choices_among_up_to_a_million_entries_equal_the_reference)
{
    open_card();
    check_backend_large_choosing(card);
}

Test(cuda, all_other_operations_equal_the_reference)
{
    open_card();
    check_backend_vectors(card);
}

struct expert_case {
    enum weight_type type;
    uint32_t width, hidden_width, token_count;
};

static struct matrix put_weights(struct trial *trial, enum weight_type type, uint32_t row_count, uint32_t width)
{
    size_t row_bytes = type_bytes(type, width);
    void *host = malloc(row_count * row_bytes);
    random_weights(trial->seed++, type, host, (size_t)row_count * width);
    struct matrix matrix = {trial_put(trial, host, row_count * row_bytes), type, row_count, width,
                            .row_bytes = row_bytes};
    free(host);
    if (type_has_scales_apart(type)) {
        size_t bytes;
        host = random_scales(trial->seed++, &matrix, &bytes);
        move_scales(&matrix, trial_put(trial, host, bytes));
        free(host);
    }
    return matrix;
}

static float *queue_layer(struct trial *trial, struct product product, float *values, uint32_t token_count)
{
    enum input_form form = type_infos[product.weights.type].form;
    product.input = (struct input){{values}, token_count, product.weights.width};
    if (form != FORM_F32)
        product.input.rows[form] = trial_poison(trial, token_count * input_row_bytes(form, product.weights.width));
    product.token_count = token_count;
    product.output_stride = product.weights.row_count;
    product.output = trial_poison(trial, token_count * product.output_stride * sizeof(float));
    trial->ops->quantize(trial->backend, &product.input, 1);
    trial->ops->multiply(trial->backend, &product, 1);
    return product.output;
}

static void play_expert(struct trial *trial, const void *parameters)
{
    const struct expert_case *shape = parameters;
    struct product up = {0}, down = {0};
    up.gate = put_weights(trial, shape->type, shape->hidden_width, shape->width);
    up.weights = put_weights(trial, shape->type, shape->hidden_width, shape->width);
    down.weights = put_weights(trial, shape->type, shape->width, shape->hidden_width);
    size_t count = (size_t)shape->token_count * shape->width;
    float *hidden = queue_layer(trial, up, trial_floats(trial, count, 0.2f), shape->token_count);
    trial_keep(trial, queue_layer(trial, down, hidden, shape->token_count), count);
}

/* Either side of the number of tokens at which the kernels change, and rows that end within a step where a type can. */
Test(cuda, whole_experts_of_real_size_equal_the_reference)
{
    open_card();
    static const uint32_t token_counts[] = {1, 4, 5, 37};
    for (enum weight_type type = 0; type < TYPE_COUNT; type++)
        for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
            struct expert_case shape = {type, 2048 + type_infos[type].block_weights * (i % 2), 768, token_counts[i]};
            trial_compare(card, play_expert, &shape, "%s, %u tokens", type_infos[type].name, shape.token_count);
        }
}

static void play_product(struct trial *trial, const void *parameters)
{
    const struct expert_case *shape = parameters;
    struct product product = {.weights = put_weights(trial, shape->type, shape->hidden_width, shape->width)};
    float *input = trial_floats(trial, (size_t)shape->token_count * shape->width, 2);
    trial_keep(trial, queue_layer(trial, product, input, shape->token_count),
               (size_t)shape->token_count * shape->hidden_width);
}

static void check_product(struct expert_case shape)
{
    trial_compare(card, play_product, &shape, "%s, %u columns, %u tokens", type_infos[shape.type].name, shape.width,
                  shape.token_count);
}

/* A type for each way of adding a block up, with every number of fragments of 8 tokens in a tile, and one beyond. */
Test(cuda, partly_filled_tiles_equal_the_reference)
{
    open_card();
    static const enum weight_type types[] = {TYPE_Q8_0, TYPE_Q5_1, TYPE_Q2_K, TYPE_Q4_K, TYPE_Q6_K, TYPE_IQ2_XXS};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        for (uint32_t token_count = 8; token_count <= 72; token_count += 7)
            check_product((struct expert_case){types[i], 512 + type_infos[types[i]].block_weights, 70, token_count});
}

/* One token's blocks are chained 128 at a time. */
Test(cuda, rows_of_several_rounds_equal_the_reference)
{
    open_card();
    for (enum weight_type type = FLOAT_TYPE_COUNT; type < TYPE_COUNT; type++)
        check_product((struct expert_case){type, 261 * type_infos[type].block_weights, 11, 1});
}

struct context_case {
    uint32_t head_count, kv_head_count, head_size, past, row_count;
    uint32_t latent_size, window;
    bool sinks;
};

static uint8_t *put_blocks(struct trial *trial, const struct context_case *shape, uint32_t block_count)
{
    size_t head_bytes = (shape->latent_size ? kv_latent_bytes : kv_head_bytes)(KV_F16, shape->head_size);
    return (uint8_t *)put_weights(trial, TYPE_F16, block_count * shape->kv_head_count, head_bytes / 2).data;
}

/* Blocks start full of random halves, which stand for the past. */
static void play_context(struct trial *trial, const void *parameters)
{
    const struct context_case *shape = parameters;
    uint8_t *blocks[128];
    struct row_place places[256];
    uint32_t block_count = divide_up(shape->past + shape->row_count, KV_BLOCK_POSITIONS);
    cr_assert(block_count <= COUNT_OF(blocks) && shape->row_count <= COUNT_OF(places));
    for (uint32_t b = 0; b < block_count; b++)
        blocks[b] = put_blocks(trial, shape, 1);
    for (uint32_t r = 0; r < shape->row_count; r++)
        places[r] = (struct row_place){shape->past + r, 0};

    size_t head_floats = (size_t)shape->row_count * shape->head_size, count = head_floats * shape->head_count;
    struct attention attention = {.row_count = shape->row_count,
                                  .head_count = shape->head_count,
                                  .kv_head_count = shape->kv_head_count,
                                  .head_size = shape->head_size,
                                  .score_scale = 0.1f,
                                  .latent_size = shape->latent_size,
                                  .window = shape->window};
    if (shape->window)
        attention.ring = put_blocks(trial, shape, kv_ring_blocks(shape->window));
    if (shape->sinks)
        attention.sinks = trial_floats(trial, shape->head_count, 6);
    attention.output = trial_poison(trial, count * sizeof(float));
    attention.queries = trial_floats(trial, count, 8);
    attention.keys = trial_floats(trial, head_floats * shape->kv_head_count, 1);
    attention.values = trial_floats(trial, head_floats * shape->kv_head_count, 1);
    attention.places = trial_put(trial, places, shape->row_count * sizeof *places);
    attention.blocks = trial_put(trial, blocks, block_count * sizeof *blocks);
    trial->ops->attend(trial->backend, &attention);
    trial_keep(trial, attention.output, count);
}

/* Contexts of several rounds, with rows enough that heads go alone, in twos and in fours, whole and not. */
Test(cuda, long_contexts_equal_the_reference)
{
    open_card();
    static const struct context_case cases[] = {
        {32, 4, 128, .past = 5000, .row_count = 1},
        {32, 4, 128, .past = 500, .row_count = 70},
        {16, 8, 64, .past = 1000, .row_count = 130},
        {9, 3, 64, .past = 200, .row_count = 240, .sinks = true},
        {14, 2, HEAD_SIZE_LIMIT, .past = 170, .row_count = 160},
        {64, 8, 64, .past = 645, .row_count = 50, .window = 128, .sinks = true},
        {20, 10, 32, .past = 1280, .row_count = 64, .window = 1024},
        {22, 1, HEAD_SIZE_LIMIT, .past = 270, .row_count = 50, .latent_size = 512},
    };
    for (const struct context_case *shape = cases; shape < cases + COUNT_OF(cases); shape++)
        trial_compare(card, play_context, shape, "%u heads, %u rows after %u positions", shape->head_count,
                      shape->row_count, shape->past);
}

enum { SLAB_FLOATS = 4 * MIB, SLAB_BYTES = SLAB_FLOATS * sizeof(float) };

static void *pin_slab(void *slab)
{
    return card->ops->pin_host(card, slab, SLAB_BYTES) ? slab : NULL;
}

static void assert_round_trip(float *slab, uint64_t seed)
{
    enum { SKEW = 3, COUNT = SLAB_FLOATS - SKEW };
    float *device = card->ops->allocate(card, SLAB_BYTES), *back = malloc(SLAB_BYTES);
    random_floats(seed, slab, SLAB_FLOATS);
    card->ops->upload(card, device, slab + SKEW, COUNT * sizeof(float));
    ASSERT_OK(card->ops->download(card, back, device, COUNT * sizeof(float), &error));
    assert_same_floats(back, slab + SKEW, COUNT, "what came back");
    card->ops->release(card, device);
    free(back);
}

Test(cuda, uploads_arrive_before_and_after_another_thread_pins_them)
{
    open_card();
    float *slab = aligned_alloc(2 * MIB, SLAB_BYTES);
    assert_round_trip(slab, 1);

    pthread_t thread;
    void *pinned;
    cr_assert_eq(pthread_create(&thread, NULL, pin_slab, slab), 0);
    pthread_join(thread, &pinned);
    cr_assert_not_null(pinned);
    cr_assert_null(pin_slab(slab), "a second pinning is refused, and must leave no failure behind");
    assert_round_trip(slab, 2);

    card->ops->unpin_host(card, slab);
    assert_round_trip(slab, 3);
    free(slab);
}

Test(cuda, refused_allocation_leaves_the_card_working)
{
    open_card();
    cr_assert_gt(card->device_bytes, 0);
    cr_assert_null(card->ops->allocate(card, 4096 * GIB));
    card->ops->release(card, NULL);
    check_backend_vectors(card);
}

Test(cuda, failure_is_kept_until_the_next_wait_and_reported_once)
{
    open_card();
    float value = 1, *device = card->ops->allocate(card, sizeof value);
    card->ops->upload(card, NULL, &value, sizeof value);
    card->ops->upload(card, device, &value, sizeof value);
    cr_assert_eq(card->ops->wait(card, &error), FAILED);
    ASSERT_SAYS(error.message, "GPU 0 failed");
    ASSERT_SAYS(error.message, "--gpu off");
    ASSERT_OK(card->ops->wait(card, &error));
    card->ops->release(card, device);
}
