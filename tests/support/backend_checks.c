/* The checks of the operations on rows. */
#include "tests/support/backend_checks.h"

#include <math.h>
#include <stdlib.h>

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

void check_backend_vectors(struct backend *backend)
{
    static const struct rows_case cases[] = {{1, 1}, {3, 7}, {2, 64}, {5, 93}, {1, 2048}, {301, 333}};
    for (const struct rows_case *shape = cases; shape < cases + COUNT_OF(cases); shape++) {
        trial_compare(backend, play_norm, shape, "norm, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_rotate, shape, "rotate, %u rows of %u pairs", shape->row_count, shape->width);
        trial_compare(backend, play_mix, shape, "mix, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_add, shape, "add, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_copy_rows, shape, "copy, %u rows of %u", shape->row_count, shape->width);
        trial_compare(backend, play_values, shape, "values, %u rows of %u", shape->row_count, shape->width);
    }
    check_backend_transposed_products(backend);
    check_backend_recurrence(backend);
}
