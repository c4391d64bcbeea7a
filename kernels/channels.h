/* The rules of convolve(), pool() and standardize(), for C and CUDA alike. */
#pragma once

#include "kernels/formulas.h"
#include "kernels/ops.h"

/* Takes one channel through all rows. The taps are chained by fma from the oldest, from 0. */
FORMULA void convolve_channel(const struct convolution *work, size_t channel)
{
    size_t width = work->width;
    float inputs[CONVOLUTION_TAPS];
    for (size_t tap = 1; tap < CONVOLUTION_TAPS; tap++)
        inputs[tap] = work->from ? work->from[(tap - 1) * width + channel] : 0.0f;
    for (size_t row = 0; row < work->row_count; row++) {
        float sum = 0, *value = &work->rows[row * width + channel];
        for (size_t tap = 0; tap < CONVOLUTION_TAPS; tap++) {
            inputs[tap] = tap + 1 < CONVOLUTION_TAPS ? inputs[tap + 1] : *value;
            sum = fmaf(work->taps[tap * width + channel], inputs[tap], sum);
        }
        *value += sum;
    }
    for (size_t tap = 1; tap < CONVOLUTION_TAPS; tap++)
        work->to[(tap - 1) * width + channel] = inputs[tap];
}

/* One channel's softmax so far. The state has a row for each member. */
struct pool {
    float peak, total, sum;
};

FORMULA struct pool pool_with(struct pool pool, float gate, float value)
{
    struct softmax_join join = softmax_join(pool.peak, gate);
    struct pool next = {join.peak, softmax_joined(join, pool.total, 1.0f), softmax_joined(join, pool.sum, value)};
    return next;
}

/* Takes one channel of the output through all rows, with the one or two of the input that feed it. */
FORMULA void pool_channel(const struct pooling *work, size_t channel)
{
    const struct pool empty = {-INFINITY, 0, 0};
    size_t width = work->width, half_count = width / work->size;
    struct pool pools[2] = {empty, empty};
    for (size_t half = 0, at = channel; work->from && half < half_count; half++, at += work->size) {
        struct pool kept = {work->from[at], work->from[width + at], work->from[2 * width + at]};
        pools[half] = kept;
    }
    for (size_t row = 0, position = work->position; row < work->row_count; row++, position++) {
        for (size_t half = 0, at = channel; half < half_count; half++, at += work->size)
            pools[half] = pool_with(pools[half],
                                    work->gates[row * width + at] + work->biases[position % work->ratio * width + at],
                                    work->values[row * width + at]);
        struct pool *last = &pools[half_count - 1];
        bool is_whole = completes_entry((uint32_t)position, work->ratio);
        work->output[row * work->size + channel] = is_whole ? last->sum / last->total : 0.0f;
        if (is_whole) {
            *last = pools[0];
            pools[0] = empty;
        }
    }
    for (size_t half = 0, at = channel; half < half_count; half++, at += work->size) {
        work->to[at] = pools[half].peak;
        work->to[width + at] = pools[half].total;
        work->to[2 * width + at] = pools[half].sum;
    }
}

struct standard {
    float mean, factor;
};

/* Rows are short, so both sums are single chains. */
FORMULA struct standard standard_of(const struct standardizing *work, const float *values)
{
    float sum = 0, square_sum = 0;
    for (uint32_t i = 0; i < work->width; i++)
        sum += values[i];
    float mean = sum / (float)work->width;
    for (uint32_t i = 0; i < work->width; i++)
        square_sum = fmaf(values[i] - mean, values[i] - mean, square_sum);
    struct standard standard = {mean, norm_factor(square_sum, work->width, work->epsilon)};
    return standard;
}

FORMULA float standardized(const struct standardizing *work, struct standard standard, const float *values, uint32_t i)
{
    return fmaf((values[i] - standard.mean) * standard.factor, work->weights[i], work->biases[i]);
}

FORMULA void standardize_row(const struct standardizing *work, size_t row)
{
    float *values = work->rows + row * work->width;
    struct standard standard = standard_of(work, values);
    for (uint32_t i = 0; i < work->width; i++)
        values[i] = standardized(work, standard, values, i);
}
