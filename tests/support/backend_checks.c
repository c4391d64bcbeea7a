/* The checks of the operations on rows. */
#include "tests/support/backend_checks.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

#include "tests/support/scratch.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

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
    trial->ops->norm(trial->backend, output, input, NULL, shape->row_count, shape->width, 1e-6f);
    trial_keep(trial, output, count + 1);
}

static void play_standardize(struct trial *trial, const void *parameters)
{
    const struct rows_case *shape = parameters;
    size_t count = (size_t)shape->row_count * shape->width;
    struct standardizing standardizing = {.row_count = shape->row_count, .width = shape->width, .epsilon = 1e-6f};
    standardizing.rows = trial_floats(trial, count + 1, 30);
    standardizing.weights = trial_floats(trial, shape->width, 2);
    standardizing.biases = trial_floats(trial, shape->width, 1);
    if (shape->row_count > 1)
        trial_set(trial, standardizing.rows + count - 1, NAN);
    trial->ops->standardize(trial->backend, &standardizing);
    trial_keep(trial, standardizing.rows, count + 1);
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
        shares[i].part = scramble(trial->seed++) % PART_COUNT;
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

static void play_copy_rows(struct trial *trial, const void *parameters)
{
    const struct rows_case *shape = parameters;
    struct row_copy copy = {
        .to_stride = shape->width + 3, .from_stride = shape->width + 8, shape->row_count, shape->width};
    size_t count = shape->row_count * copy.to_stride;
    float *to = trial_poison(trial, count * sizeof(float));
    copy.to = to + 1;
    copy.from = trial_floats(trial, shape->row_count * copy.from_stride, 1) + 5;
    trial->ops->copy_rows(trial->backend, &copy);
    trial_keep(trial, to, count);
}

/* Keeps the result of each operation that treats every value by itself, and the value after them. */
static void play_values(struct trial *trial, const void *parameters)
{
    const struct rows_case *shape = parameters;
    size_t count = (size_t)shape->row_count * shape->width;
    for (enum activation activation = 0; activation <= ACTIVATION_SIGMOID; activation++) {
        float *values = trial_floats(trial, count + 1, 10), *gates = trial_floats(trial, count, 12);
        trial_set(trial, values + count / 2, NAN);
        trial_set(trial, gates + count / 3, NAN);
        trial->ops->activate(trial->backend, activation, values, gates, count);
        trial_keep(trial, values, count + 1);
    }
    float *values = trial_floats(trial, count + 1, 3);
    trial_set(trial, values + count / 2, -INFINITY);
    trial_set(trial, values + count / 3, NAN);
    trial->ops->scale(trial->backend, values, 53.07f, count);
    trial_keep(trial, values, count + 1);
    trial->ops->cap(trial->backend, values, 30, count);
    trial_keep(trial, values, count + 1);
}

/* In a case, any pointer that is not NULL stands for memory. */
static void play_streams(struct trial *trial, const void *parameters)
{
    struct stream_weighing weighing = *(const struct stream_weighing *)parameters;
    size_t count = weighing.stream_count, logit_count = count * (weighing.outward ? count + 2 : 1);
    size_t inward_count = (size_t)weighing.row_count * weighing.live_count + 1;
    size_t outward_count = weighing.row_count * count * (count + 1) + 1;
    float *logits = trial_floats(trial, weighing.row_count * logit_count, 6);
    if (weighing.row_count > 2) {
        trial_set(trial, logits + logit_count, NAN);
        trial_set(trial, logits + 3 * logit_count - 1, NAN);
    }
    weighing.logits = logits;
    weighing.inward = trial_poison(trial, inward_count * sizeof(struct share));
    weighing.outward = weighing.outward ? trial_poison(trial, outward_count * sizeof(struct share)) : NULL;
    weighing.biases = weighing.biases ? trial_floats(trial, logit_count, 2) : NULL;
    weighing.scales = weighing.biases ? trial_floats(trial, 3, 1.5f) : NULL;
    trial->ops->weigh_streams(trial->backend, &weighing);
    trial_keep(trial, (const float *)weighing.inward, 2 * inward_count);
    if (weighing.outward)
        trial_keep(trial, (const float *)weighing.outward, 2 * outward_count);
}

static void check_streams(struct backend *backend)
{
    static const float some[1];
    static struct share shares[1];
    static const struct stream_weighing cases[] = {
        {.row_count = 1, 1, 1},
        {.row_count = 70, 9, 6, .epsilon = 0.5f},
        {.biases = some, .row_count = 5, 4, 4, .epsilon = 1e-6f},
        {.outward = shares, .biases = some, .row_count = 37, 4, 4, 20, 1e-6f},
        {.outward = shares, .biases = some, .row_count = 1, 1, 1, 0, 1e-6f},
        {.outward = shares, .biases = some, .row_count = 4, 7, 7, 1, 0.01f},
        {.outward = shares, .biases = some, .row_count = 2, STREAM_COUNT_LIMIT, STREAM_COUNT_LIMIT, 3, 1e-6f},
    };
    for (const struct stream_weighing *shape = cases; shape < cases + COUNT_OF(cases); shape++)
        trial_compare(backend, play_streams, shape, "%u rows of %u streams", shape->row_count, shape->stream_count);
}

enum { ROUTED_ROWS = 9, FIRST_FAULTY_ROW = 5 };

/* Row 1 is all zeros, of either sign, and row 2 has many ties. */
static const float *put_logits(struct trial *trial, uint32_t count)
{
    float *logits = calloc((size_t)ROUTED_ROWS * count, sizeof *logits);
    float *faulty = logits + (size_t)FIRST_FAULTY_ROW * count;
    random_floats(trial->seed++, logits, (size_t)ROUTED_ROWS * count);
    for (uint32_t i = 0; i < count; i++) {
        logits[count + i] *= 0;
        logits[2 * count + i] = rintf(3 * logits[2 * count + i]);
        logits[3 * count + i] *= 200;
        faulty[i] = NAN;
    }
    faulty[2 * count - 1] = -NAN;
    faulty[2 * count + count / 2] = -INFINITY;
    faulty[3 * count + count / 3] = INFINITY;
    const float *put = trial_put(trial, logits, (size_t)ROUTED_ROWS * count * sizeof *logits);
    free(logits);
    return put;
}

static void assert_sound_routing(struct trial *trial, const struct router *router)
{
    struct error error;
    for (size_t row = 0; row < ROUTED_ROWS; row++) {
        uint32_t choices[ROUTER_LIST_LIMIT], top_k = router->top_k;
        struct share shares[ROUTER_LIST_LIMIT];
        trial->ops->queue_download(trial->backend, choices, router->choices + row * top_k, top_k * sizeof *choices);
        ASSERT_OK(trial->ops->download(trial->backend, shares, router->shares + row * router->share_count,
                                       top_k * sizeof *shares, &error));
        bool is_sound = true;
        for (uint32_t rank = 0; rank < top_k; rank++) {
            is_sound &= choices[rank] < router->expert_count && shares[rank].part == row * top_k + rank &&
                        (isnan(shares[rank].weight) != 0) == (row >= FIRST_FAULTY_ROW);
            is_sound &= row != 1 || router->biases || choices[rank] == rank;
            for (uint32_t earlier = 0; earlier < rank; earlier++)
                is_sound &= choices[earlier] != choices[rank];
        }
        cr_assert(is_sound, "row %zu, %u of %u experts", row, top_k, router->expert_count);
    }
}

/* They may repeat. */
static uint32_t *put_told_choices(struct trial *trial, const struct router *router)
{
    uint32_t choices[ROUTED_ROWS * ROUTER_LIST_LIMIT + 1];
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        choices[i] = scramble(trial->seed++) % router->expert_count;
    return trial_put(trial, choices, sizeof choices);
}

/* In a case, any pointer that is not NULL stands for random values. Whole numbers are kept as the floats of their bits.
 */
static void play_route(struct trial *trial, const void *parameters)
{
    struct router router = *(const struct router *)parameters;
    size_t choice_count = (size_t)ROUTED_ROWS * router.top_k, share_count = (size_t)ROUTED_ROWS * router.share_count;
    router.row_count = ROUTED_ROWS;
    router.logits = put_logits(trial, router.expert_count + router.rival_count);
    router.shared_logits = router.shared_logits ? trial_floats(trial, ROUTED_ROWS, 4) : NULL;
    router.biases = router.biases ? trial_floats(trial, router.expert_count, 0.6f) : NULL;
    router.scales = router.scales ? trial_floats(trial, router.expert_count, 2) : NULL;
    router.ratings = trial_poison(trial, (size_t)ROUTED_ROWS * router.expert_count * sizeof(float));
    for (int weighs = 0; weighs < 2; weighs++) {
        router.choices = router.is_told ? put_told_choices(trial, &router)
                                        : trial_poison(trial, (choice_count + 1) * sizeof *router.choices);
        router.shares = weighs ? trial_poison(trial, (share_count + 1) * sizeof *router.shares) : NULL;
        trial->ops->route(trial->backend, &router);
        trial_keep(trial, (const float *)router.choices, choice_count + 1);
    }
    trial_keep(trial, (const float *)router.shares, 2 * (share_count + 1));
    if (!router.is_told)
        assert_sound_routing(trial, &router);
}

void check_backend_routing(struct backend *backend)
{
    static const float some[1];
    static const struct router cases[] = {
        {.expert_count = 1, 1, 1, .rating = RATE_BY_SOFTMAX, .scale = 1},
        {.expert_count = 8, 8, 9, .rating = RATE_BY_SOFTMAX, .renormalize = true, .scale = 1},
        {.shared_logits = some, .expert_count = 60, 4, 5, .rating = RATE_BY_SOFTMAX, .scale = 1},
        {.scales = some, .expert_count = 128, 8, 8, .rating = RATE_BY_SOFTMAX, .renormalize = true, .scale = 1},
        {.expert_count = 33, 3, 4, 1, 1, .scale = 1.8f},
        {.biases = some, .expert_count = 256, 8, 9, 8, 4, .renormalize = true, .scale = 2.5f},
        {.expert_count = 128, 6, 6, ROUTER_LIST_LIMIT, 3, .renormalize = true, .scale = 1},
        {.biases = some, .expert_count = 897, ROUTER_LIST_LIMIT, ROUTER_LIST_LIMIT + 1, 3, 2, .scale = 1},
        {.biases = some, .expert_count = 256, 6, 7, .rating = RATE_BY_ROOT, .renormalize = true, .scale = 1.5f},
        {.expert_count = 10, 6, 7, .rating = RATE_BY_ROOT, .is_told = true, .renormalize = true, .scale = 1.5f},
        {.biases = some, .expert_count = 35, 6, 8, .rival_count = 2, .renormalize = true, .scale = 8},
        {.expert_count = 70, 3, 43, .rival_count = 40, .renormalize = true, .scale = 1},
    };
    for (const struct router *router = cases; router < cases + COUNT_OF(cases); router++)
        trial_compare(backend, play_route, router, "route, %u of %u experts", router->top_k, router->expert_count);
}

void check_backend_vectors(struct backend *backend)
{
    static const struct rows_case cases[] = {{1, 1}, {3, 7}, {2, 64}, {5, 93}, {1, 2048}, {301, 333}};
    for (const struct rows_case *shape = cases; shape < cases + COUNT_OF(cases); shape++) {
        trial_compare(backend, play_norm, shape, "norm, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_standardize, shape, "standardize, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_rotate, shape, "rotate, %u rows of %u pairs", shape->row_count, shape->width);
        trial_compare(backend, play_mix, shape, "mix, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_add, shape, "add, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_copy_rows, shape, "copy, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_values, shape, "values, %u rows of %u", shape->row_count, shape->width);
    }
    check_backend_transposed_products(backend);
    check_backend_recurrence(backend);
    check_backend_routing(backend);
    check_backend_entries(backend);
    check_backend_channels(backend);
    check_streams(backend);
}
