/* The routines of `struct vector_kernels` that take one row. Include a vector layer first. */
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/simd/vectors/lanes.h"

static float square_sum(const float *values, uint32_t count)
{
    floats sums[SUM_VECTORS] = {0};
    float tail[SUM_LANES] = {0};
    uint32_t whole = count / SUM_LANES * SUM_LANES;
    if (whole < count)
        memcpy(tail, values + whole, (count - whole) * sizeof(float));
    for (uint32_t i = 0; i < count; i += SUM_LANES) {
        UNROLLED
        for (int v = 0; v < SUM_VECTORS; v++) {
            floats x = load((i < whole ? values + i : tail) + v * LANES);
            sums[v] = fused(x, x, sums[v]);
        }
    }
    return join_sums(sums);
}

/* `output` may be `input`. */
static inline void write_scaled(float *output, const float *input, float factor, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        save(output + i, load(input + i) * factor);
    for (; i < count; i++)
        output[i] = input[i] * factor;
}

static void scale_values(float *values, float factor, size_t count)
{
    write_scaled(values, values, factor, count);
}

static void norm(float *output, const float *input, const float *weights, uint32_t width, float epsilon)
{
    float factor = norm_factor(square_sum(input, width), width, epsilon);
    if (!weights) {
        write_scaled(output, input, factor, width);
        return;
    }
    uint32_t i = 0;
    for (; i + LANES <= width; i += LANES)
        save(output + i, load(input + i) * factor * load(weights + i));
    for (; i < width; i++)
        output[i] = input[i] * factor * weights[i];
}

static void activate(enum activation activation, float *values, const float *gates, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        save(values + i, activated_lanes(activation, load(gates + i), load(values + i)));
    for (; i < count; i++)
        values[i] = activated(activation, gates[i], values[i]);
}

static void cap(float *values, float limit, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        save(values + i, capped_lanes(load(values + i), limit));
    for (; i < count; i++)
        values[i] = capped(values[i], limit);
}

static void add(float *sum, const float *addend, float scale, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        save(sum + i, fused(splat(scale), load(addend + i), load(sum + i)));
    for (; i < count; i++)
        sum[i] = fmaf(scale, addend[i], sum[i]);
}

/* These two turn as many pairs as fill whole vectors, and return how many that was. */
static uint32_t rotate_adjacent(float *head, const float *cosines, const float *sines, uint32_t pair_count)
{
    static const float signs[] = {-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1};
    uint32_t i = 0;
    for (; i + LANES / 2 <= pair_count; i += LANES / 2) {
        floats pairs = load(head + 2 * i), signed_sines = load_doubled(sines + i) * load(signs);
        save(head + 2 * i, pairs * load_doubled(cosines + i) + swap_neighbours(pairs) * signed_sines);
    }
    return i;
}

static uint32_t rotate_halves(float *head, const float *cosines, const float *sines, uint32_t pair_count)
{
    uint32_t i = 0;
    for (; i + LANES <= pair_count; i += LANES) {
        floats x = load(head + i), y = load(head + pair_count + i), cosine = load(cosines + i), sine = load(sines + i);
        save(head + i, x * cosine - y * sine);
        save(head + pair_count + i, y * cosine + x * sine);
    }
    return i;
}

static void rotate(float *head, const float *turns, uint32_t pair_count, enum rope_pairing pairing)
{
    const float *sines = turns + pair_count;
    bool adjacent = pairing == PAIR_ADJACENT;
    uint32_t step = adjacent ? 2 : 1, distance = adjacent ? 1 : pair_count;
    uint32_t i = (adjacent ? rotate_adjacent : rotate_halves)(head, turns, sines, pair_count);
    for (; i < pair_count; i++) {
        float x = head[i * step], y = head[i * step + distance];
        head[i * step] = x * turns[i] - y * sines[i];
        head[i * step + distance] = y * turns[i] + x * sines[i];
    }
}
