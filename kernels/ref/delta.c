/* The delta rule, one value at a time. This file defines its bits. */
#include "kernels/formulas.h"
#include "kernels/ref/vectors.h"

static void fade_keys(const struct recurrence *recurrence, uint32_t key_head)
{
    struct delta_heads heads = recurrence->heads;
    const float *keys = delta_convolved(recurrence, heads.key_count + key_head);
    float *retentions = delta_retentions(recurrence, key_head), *faded = delta_faded_keys(recurrence, key_head);
    for (size_t at = 0; at < (size_t)recurrence->row_count * heads.size; at++) {
        size_t row = at / heads.size, channel = (size_t)key_head * heads.size + at % heads.size;
        retentions[at] =
            channel_retention(recurrence->rates[key_head], recurrence->decays[row * delta_decay_count(heads) + channel],
                              recurrence->decay_biases[channel], heads.decay_floor);
        faded[at] = keys[at] * retentions[at];
    }
}

void ref_convolve(const struct recurrence *recurrence, uint32_t head)
{
    struct delta_heads heads = recurrence->heads;
    const float *taps = recurrence->taps + (size_t)head * heads.size;
    float *output = delta_convolved(recurrence, head);
    for (size_t row = 0; row < recurrence->row_count; row++, output += heads.size) {
        for (uint32_t d = 0; d < heads.size; d++) {
            float sum = 0;
            for (size_t tap = 0; tap < DELTA_TAPS; tap++)
                sum = fmaf(taps[tap * delta_channels(heads) + d], delta_inputs(recurrence, head, row + tap)[d], sum);
            output[d] = times_sigmoid(sum, sum);
        }
        if (head >= 2 * heads.key_count)
            continue;
        float factor = l2_factor(ref_square_sum(output, heads.size), head < heads.key_count, heads.size);
        for (uint32_t d = 0; d < heads.size; d++)
            output[d] *= factor;
    }
    if (heads.decay_floor != 0 && head / heads.key_count == 1)
        fade_keys(recurrence, head - heads.key_count);
}

static float dot(const float *a, const float *b, uint32_t count)
{
    float sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum = fmaf(a[i], b[i], sum);
    return sum;
}

static void recur_column(const struct recurrence *recurrence, const struct strip *strip, size_t column, float *entries)
{
    size_t size = recurrence->heads.size, head_count = recurrence->heads.value_count, head = strip->value_head;
    for (size_t i = 0; i < size; i++)
        entries[i] = strip->from ? strip->from[i * size + column] : 0;
    for (size_t row = 0; row < recurrence->row_count; row++) {
        const float *key = strip->keys + row * size;
        size_t at = row * head_count + head;
        const float *retentions = strip->retentions ? strip->retentions + row * size : NULL;
        float retention = retentions ? 1
                                     : delta_retention(recurrence->rates[head], recurrence->decays[at],
                                                       recurrence->decay_biases[head]);
        float change =
            delta_change(retention, times_sigmoid(1, recurrence->strengths[at]), strip->values[row * size + column],
                         dot(strip->recalling_keys + row * size, entries, size));
        for (size_t i = 0; i < size; i++)
            entries[i] = delta_updated(entries[i], retentions ? retentions[i] : retention, key[i], change);
        strip->output[row * head_count * size + column] = dot(strip->queries + row * size, entries, size);
    }
    for (size_t i = 0; i < size; i++)
        strip->to[i * size + column] = entries[i];
}

void ref_recur(const struct recurrence *recurrence, uint32_t first, uint32_t end, void *scratch)
{
    for (uint32_t number = first; number < end; number++) {
        struct strip strip = strip_numbered(recurrence, number);
        for (size_t column = 0; column < DELTA_HEAD_UNIT; column++)
            recur_column(recurrence, &strip, column, scratch);
    }
}
