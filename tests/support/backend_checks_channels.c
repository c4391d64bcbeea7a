/* The checks of the operations that take each channel through a sequence's rows. */
#include <math.h>

#include "tests/support/backend_checks.h"
#include "tests/support/trial.h"

/* Every other call works in place. The last has NaN in one value of its first row. */
struct channels_case {
    uint32_t size;
    uint32_t row_counts[7]; /* of each call, up to the first 0 */
    uint32_t ratio;
    bool overlaps;
};

static float *put_rows(struct trial *trial, const uint32_t *row_count, size_t width, float size)
{
    float *rows = trial_floats(trial, *row_count * width + 1, size);
    if (row_count[1] == 0)
        trial_set(trial, rows + trial->seed % width, NAN);
    return rows;
}

static void keep_states(struct trial *trial, const float *from, const float *to, size_t count)
{
    trial_keep(trial, to, count + 1);
    if (from)
        trial_keep(trial, from, count);
}

static void play_convolution(struct trial *trial, const void *parameters)
{
    const struct channels_case *shape = parameters;
    size_t width = shape->size, state_floats = (CONVOLUTION_TAPS - 1) * width;
    struct convolution convolution = {.taps = trial_floats(trial, CONVOLUTION_TAPS * width, 1), .width = width};
    for (size_t call = 0; shape->row_counts[call] > 0; call++) {
        convolution.row_count = shape->row_counts[call];
        convolution.rows = put_rows(trial, shape->row_counts + call, width, 3);
        convolution.from = convolution.to;
        if (call % 2 == 0)
            convolution.to = trial_poison(trial, (state_floats + 1) * sizeof(float));
        trial->ops->convolve(trial->backend, &convolution);
        trial_keep(trial, convolution.rows, convolution.row_count * width + 1);
        keep_states(trial, convolution.from, convolution.to, state_floats);
    }
}

static void play_pooling(struct trial *trial, const void *parameters)
{
    const struct channels_case *shape = parameters;
    size_t width = (size_t)shape->size * (1 + shape->overlaps), state_floats = POOL_STATE_ROWS * width;
    struct pooling pooling = {.ratio = shape->ratio, .size = shape->size, .width = width};
    pooling.biases = trial_floats(trial, shape->ratio * width, 2);
    for (size_t call = 0; shape->row_counts[call] > 0; call++) {
        size_t output_floats = (size_t)shape->row_counts[call] * shape->size;
        pooling.position += pooling.row_count;
        pooling.row_count = shape->row_counts[call];
        pooling.values = put_rows(trial, shape->row_counts + call, width, 3);
        pooling.gates = put_rows(trial, shape->row_counts + call, width, call == 1 ? 100 : 4);
        pooling.output = trial_poison(trial, (output_floats + 1) * sizeof(float));
        pooling.from = pooling.to;
        if (call % 2 == 0)
            pooling.to = trial_poison(trial, (state_floats + 1) * sizeof(float));
        trial->ops->pool(trial->backend, &pooling);
        trial_keep(trial, pooling.output, output_floats + 1);
        keep_states(trial, pooling.from, pooling.to, state_floats);
    }
}

void check_backend_channels(struct backend *backend)
{
    static const struct channels_case cases[] = {
        {CHANNEL_UNIT, {1, 1, 2, 4, 3, 2}, 4, true},
        {48, {2, 531, 1, 9}, 4, true},
        {32, {127, 1, 70, 200}, 128, false},
        {1040, {5, 14}, 2, false},
    };
    for (const struct channels_case *shape = cases; shape < cases + COUNT_OF(cases); shape++) {
        trial_compare(backend, play_convolution, shape, "convolve, %u channels", shape->size);
        trial_compare(backend, play_pooling, shape, "pool, %u channels in groups of %u", shape->size, shape->ratio);
    }
}
