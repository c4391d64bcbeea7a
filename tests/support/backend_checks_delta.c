/* The checks of the delta rule. */
#include <math.h>
#include <stdlib.h>

#include "tests/support/backend_checks.h"
#include "tests/support/trial.h"

struct delta_case {
    struct delta_heads heads;
    uint32_t row_counts[4]; /* of each call, up to the first 0. Every other one works in place. */
    bool faults;            /* NaN in one value of the last call's first row */
};

/* From heads that forget almost nothing to those that forget all. */
static const float *put_rates(struct trial *trial, uint32_t count)
{
    float *host = calloc(count, sizeof *host);
    for (uint32_t i = 0; i < count; i++)
        host[i] = -ldexpf(0.003f, (int)(i * 5 % 16));
    const float *rates = trial_put(trial, host, count * sizeof *host);
    free(host);
    return rates;
}

static void play_recurrence(struct trial *trial, const void *parameters)
{
    const struct delta_case *shape = parameters;
    struct delta_heads heads = shape->heads;
    size_t channels = delta_channels(heads), state_floats = delta_state_bytes(heads) / sizeof(float);
    struct recurrence recurrence = {.heads = heads};
    recurrence.taps = trial_floats(trial, DELTA_TAPS * channels, 1);
    recurrence.rates = put_rates(trial, heads.value_count);
    recurrence.decay_biases = trial_floats(trial, delta_decay_count(heads), 2);
    for (size_t call = 0; shape->row_counts[call] > 0; call++) {
        size_t row_count = shape->row_counts[call], output_floats = row_count * heads.value_count * heads.size;
        float *inputs = trial_floats(trial, row_count * channels, 3);
        if (shape->faults && shape->row_counts[call + 1] == 0)
            trial_set(trial, inputs + channels - 1, NAN);
        recurrence.row_count = row_count;
        recurrence.inputs = inputs;
        recurrence.output = trial_poison(trial, (output_floats + 1) * sizeof(float));
        recurrence.scratch = trial_poison(trial, row_count * delta_scratch_floats(heads) * sizeof(float));
        recurrence.decays = trial_floats(trial, row_count * delta_decay_count(heads), 8);
        recurrence.strengths = trial_floats(trial, row_count * heads.value_count, 5);
        recurrence.from = recurrence.to;
        if (call % 2 == 0)
            recurrence.to = trial_poison(trial, (state_floats + 1) * sizeof(float));
        trial->ops->recur(trial->backend, &recurrence);
        trial_keep(trial, recurrence.output, output_floats + 1);
        trial_keep(trial, recurrence.to, state_floats + 1);
        if (recurrence.from)
            trial_keep(trial, recurrence.from, state_floats);
    }
}

void check_backend_recurrence(struct backend *backend)
{
    static const struct delta_case cases[] = {
        {{1, 1, DELTA_HEAD_UNIT, false, 0}, .row_counts = {1, 1, 2}},
        {{2, 6, 32, false, 0}, .row_counts = {35, 2, 3}, .faults = true},
        {{2, 4, 96, true, 0}, .row_counts = {2, 9, 1}},
        {{1, 3, 128, false, 0}, .row_counts = {3, 1}},
        {{1, 1, DELTA_HEAD_LIMIT, true, 0}, .row_counts = {1, 2}},
        {{4, 4, 32, .decay_floor = -5}, .row_counts = {19, 1, 2}, .faults = true},
        {{2, 2, 128, .decay_floor = -5}, .row_counts = {1, 3, 1}},
        {{1, 1, 160, .decay_floor = -0.3f}, .row_counts = {2, 1}},
    };
    for (const struct delta_case *shape = cases; shape < cases + COUNT_OF(cases); shape++)
        trial_compare(backend, play_recurrence, shape, "the delta rule, %u heads on %u of size %u",
                      shape->heads.value_count, shape->heads.key_count, shape->heads.size);
}
