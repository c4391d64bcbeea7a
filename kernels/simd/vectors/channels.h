/* The rules of kernels/channels.h, with a channel in each lane. Rows go by in turn, and the state stays in its memory,
 * so that all is read in address order. Include a vector layer first. */
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/simd/vectors/lanes.h"

/* Some channels of each row of a state. */
static void take_state(float *to, const float *from, size_t row_count, size_t width, size_t count)
{
    for (size_t at = 0; to != from && at < row_count * width; at += width)
        if (from)
            memcpy(to + at, from + at, count * sizeof *to);
        else
            memset(to + at, 0, count * sizeof *to);
}

static void convolve_channels(const struct convolution *work, size_t first, size_t end)
{
    size_t width = work->width;
    take_state(work->to + first, work->from ? work->from + first : NULL, CONVOLUTION_TAPS - 1, width, end - first);
    for (float *row = work->rows; row < work->rows + work->row_count * width; row += width)
        for (size_t at = first; at < end; at += LANES) {
            floats sum = splat(0), value = load(row + at);
            UNROLLED
            for (size_t tap = 0; tap < CONVOLUTION_TAPS; tap++) {
                floats input = tap + 1 < CONVOLUTION_TAPS ? load(work->to + tap * width + at) : value;
                sum = fused(load(work->taps + tap * width + at), input, sum);
                if (tap > 0)
                    save(work->to + (tap - 1) * width + at, input);
            }
            save(row + at, value + sum);
        }
}

static void empty_pools(float *pools, size_t width)
{
    save(pools, splat(-INFINITY));
    save(pools + width, splat(0));
    save(pools + 2 * width, splat(0));
}

/* pool_with() */
static void add_to_pools(float *pools, size_t width, floats gates, floats values)
{
    floats old_peak = load(pools), peak = larger(gates, old_peak);
    floats old_factor = exponentials(old_peak - peak), new_factor = exponentials(gates - peak);
    save(pools, peak);
    save(pools + width, fused(load(pools + width), old_factor, new_factor));
    save(pools + 2 * width, fused(load(pools + 2 * width), old_factor, values * new_factor));
}

static floats close_pools(float *first, float *last, size_t width)
{
    floats pooled = load(last + 2 * width) / load(last + width);
    take_state(last, first, POOL_STATE_ROWS, width, LANES);
    empty_pools(first, width);
    return pooled;
}

static void pool_channels(const struct pooling *work, size_t first, size_t end)
{
    size_t width = work->width, size = work->size;
    for (size_t channel = first; channel < end; channel += LANES)
        for (size_t at = channel; at < width; at += size)
            if (work->from)
                take_state(work->to + at, work->from + at, POOL_STATE_ROWS, width, LANES);
            else
                empty_pools(work->to + at, width);
    for (size_t row = 0, position = work->position; row < work->row_count; row++, position++) {
        const float *biases = work->biases + position % work->ratio * width;
        bool is_whole = completes_entry((uint32_t)position, work->ratio);
        for (size_t channel = first; channel < end; channel += LANES) {
            for (size_t at = channel; at < width; at += size)
                add_to_pools(work->to + at, width, load(work->gates + row * width + at) + load(biases + at),
                             load(work->values + row * width + at));
            save(work->output + row * size + channel,
                 is_whole ? close_pools(work->to + channel, work->to + width - size + channel, width) : splat(0));
        }
    }
}
