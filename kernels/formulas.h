/* The scalar formulas that define sluice's arithmetic, for C and CUDA alike. Vector code repeats them step by step, so
 * every back end rounds in the same places. The compiler must neither contract nor reorder floating point. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "kernels/activations.h"

#ifdef __CUDACC__
#define FORMULA static __host__ __device__ __forceinline__
#else
#define FORMULA static inline
#endif

FORMULA float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

FORMULA uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#define FLOAT_INFINITY_BITS UINT32_C(0x7f800000)
#define FLOAT_MAGNITUDE_BITS UINT32_C(0x7fffffff)

FORMULA float half_to_float(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fffu;
    if (rest >= 0x7c00)
        return float_from_bits(sign | FLOAT_INFINITY_BITS | rest << 13);
    if (rest < 0x0400)
        return float_from_bits(sign | float_bits((float)rest * 0x1p-24f));
    return float_from_bits(sign | ((rest << 13) + ((127u - 15) << 23)));
}

/* Rounds to nearest, ties to even, as the hardware conversions do. */
FORMULA uint16_t float_to_half(float value)
{
    uint32_t sign = float_bits(value) >> 16 & 0x8000, rest = float_bits(value) & FLOAT_MAGNITUDE_BITS;
    if (rest > FLOAT_INFINITY_BITS)
        return (uint16_t)(sign | 0x7e00);
    if (rest >= float_bits(65520.0f))
        return (uint16_t)(sign | 0x7c00);
    if (rest < float_bits(0x1p-14f))
        return (uint16_t)(sign | (uint32_t)rintf(float_from_bits(rest) * 0x1p24f));
    rest += 0xfff + (rest >> 13 & 1);
    return (uint16_t)(sign | (rest - ((127u - 15) << 23)) >> 13);
}

/* A sum of floats has this many partial sums: term i joins number i mod SUM_LANES. */
enum { SUM_LANES = 16 };

/* Joins partial sums by a fixed tree: the upper half is added to the lower, four times. */
FORMULA float join_lanes(float lanes[SUM_LANES])
{
    for (int half = SUM_LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

#define EXP_LOWEST (-87.0f)
#define EXP_HIGHEST 88.0f
#define EXP_LOG2_E 1.44269504f
#define EXP_LN2_HIGH 0.693359375f
#define EXP_LN2_LOW (-2.12194440e-4f)
/* Taylor's series for Horner's rule, after its leading term. */
#define EXP_LEADING_TERM (1.0f / 720)
#define EXP_TERMS(X) X(1.0f / 120) X(1.0f / 24) X(1.0f / 6) X(0.5f) X(1.0f) X(1.0f)

/* e to the x, within 3 parts in 10^7. It is 0 below EXP_LOWEST and stops growing at EXP_HIGHEST; NaN stays NaN. */
FORMULA float exponential(float x)
{
    if (!(x >= EXP_LOWEST))
        return x < EXP_LOWEST ? 0.0f : x;
    x = x > EXP_HIGHEST ? EXP_HIGHEST : x;
    float n = rintf(x * EXP_LOG2_E);
    float r = fmaf(n, -EXP_LN2_LOW, fmaf(n, -EXP_LN2_HIGH, x));
    float series = EXP_LEADING_TERM;
#define HORNER_STEP(term) series = fmaf(series, r, term);
    EXP_TERMS(HORNER_STEP)
#undef HORNER_STEP
    return series * float_from_bits((uint32_t)((int)n + 127) << 23);
}

/* value · σ(x) */
FORMULA float times_sigmoid(float value, float x)
{
    return value / (1.0f + exponential(-x));
}

/* limit · tanh(value / limit), within 3 parts in 10^7 of the limit. */
FORMULA float capped(float value, float limit)
{
    float growth = exponential(value * (2.0f / limit));
    return fabsf(value) < INFINITY ? (growth - 1.0f) / (growth + 1.0f) * limit : value;
}

/* (1 + tanh(y)) / 2 is σ(2y), so these are 2 sqrt(2 / π), and 0.044715 times that. */
#define GELU_LINEAR 1.59576912f
#define GELU_CUBIC 0.0713548163f
#define CLAMPED_STEEPNESS 1.702f

/* NaN stays NaN. */
FORMULA float activated(enum activation activation, float gate, float up)
{
    const float clamp = activation == ACTIVATION_BOUNDED ? ACTIVATION_BOUND : ACTIVATION_CLAMP;
    switch (activation) {
    case ACTIVATION_GELU:
        return times_sigmoid(gate, gate * fmaf(gate * gate, GELU_CUBIC, GELU_LINEAR)) * up;
    case ACTIVATION_CLAMPED:
    case ACTIVATION_BOUNDED:
        gate = gate > clamp ? clamp : gate;
        up = up > clamp ? clamp : up < -clamp ? -clamp : up;
        return activation == ACTIVATION_BOUNDED ? times_sigmoid(gate, gate) * up
                                                : times_sigmoid(gate, gate * CLAMPED_STEEPNESS) * (up + 1.0f);
    case ACTIVATION_SITU:
        return times_sigmoid(capped(gate, SITU_GATE_CAP), gate) * capped(up, SITU_UP_CAP);
    case ACTIVATION_SIGMOID:
        return times_sigmoid(up, gate);
    default:
        return times_sigmoid(gate, gate) * up;
    }
}

/* The series of 2 atanh(s) / s in s², likewise. */
#define LOG_LEADING_TERM (2.0f / 15)
#define LOG_TERMS(X) X(2.0f / 13) X(2.0f / 11) X(2.0f / 9) X(2.0f / 7) X(2.0f / 5) X(2.0f / 3) X(2.0f)

/* ln(1 + x), for x from 0 to 1. */
FORMULA float log_of_one_plus(float x)
{
    float s = x / (2.0f + x), square = s * s, series = LOG_LEADING_TERM;
#define HORNER_STEP(term) series = fmaf(series, square, term);
    LOG_TERMS(HORNER_STEP)
#undef HORNER_STEP
    return series * s;
}

/* ln(1 + e to the x), within 5 parts in 10^7. */
FORMULA float softplus(float x)
{
    return (x > 0.0f ? x : 0.0f) + log_of_one_plus(exponential(-fabsf(x)));
}

/* What RMS normalisation multiplies a vector by, before its weights. */
FORMULA float norm_factor(float square_sum, uint32_t width, float epsilon)
{
    return 1.0f / sqrtf(square_sum / (float)width + epsilon);
}

/* How one block of activations becomes int8: code = rint(x * inverse), and x is about code * scale. */
struct input_scale {
    float scale, inverse;
};

/* `peak_bits` is the block's largest magnitude, compared as an integer so that NaN wins. A block that is not finite
 * gets a NaN scale, which carries the fault on to the checks downstream; its codes may be anything within ±127. */
FORMULA struct input_scale input_scale(uint32_t peak_bits)
{
    float peak = float_from_bits(peak_bits);
    struct input_scale result = {0.0f, 0.0f};
    if (peak_bits >= FLOAT_INFINITY_BITS) {
        result.scale = NAN;
    } else if (peak >= 0x1p-100f) {
        result.scale = peak / 127.0f;
        result.inverse = 127.0f / peak;
    }
    return result;
}

/* Adds one weight block to a quantized product. Its exact integer sums are, over the block's groups,
 * `sum` = Σ scale · Σ weight code · input code and `min_sum` = Σ min · Σ input code. Blocks join in ascending order.
 * For a type without minimums the middle step changes no bit and may be left out. */
FORMULA float chain_block(float total, float d, int32_t sum, float dmin, int32_t min_sum, float input_scale)
{
    float term = d * (float)sum;
    term = fmaf(-dmin, (float)min_sum, term);
    return fmaf(input_scale, term, total);
}

/* Attention joins blocks of positions in ascending order. Each has a peak score, and sums weighted by
 * exponential(score - peak). The running state starts with sums of 0, and with a peak of -INFINITY and a total of 0 or,
 * if there is a sink, with that as its peak and a total of 1. Blocks and positions outside a window are left out. */
struct softmax_join {
    float peak, old_factor, new_factor;
};

FORMULA struct softmax_join softmax_join(float old_peak, float new_peak)
{
    float peak = new_peak > old_peak ? new_peak : old_peak;
    struct softmax_join join = {peak, exponential(old_peak - peak), exponential(new_peak - peak)};
    return join;
}

FORMULA float softmax_joined(struct softmax_join join, float old_sum, float new_sum)
{
    return fmaf(old_sum, join.old_factor, new_sum * join.new_factor);
}

/* The delta rule. A channel's convolution is chained by fma from the oldest tap, from 0; SiLU of it is
 * times_sigmoid(x, x). A query or key is then multiplied by l2_factor() of its SUM_LANES partial sums of squares. Each
 * column of S is on its own from there:
 *
 *   recalled = Σ k[i] · S[i]
 *   change   = delta_change(retention, times_sigmoid(1, strength), v, recalled)
 *   S[i]     = delta_updated(S[i], retention, k[i], change)
 *   output   = Σ q[i] · S[i]
 *
 * Both sums are chained by fma in ascending i, from 0. Where each row of S has a retention of its own, `recalled` takes
 * k[i] times that in place of k[i], and delta_change() gets a retention of 1. */
FORMULA float l2_factor(float square_sum, bool is_query, uint32_t head_size)
{
    return 1.0f / sqrtf((square_sum + 1e-6f) * (is_query ? (float)head_size : 1.0f));
}

FORMULA float delta_retention(float rate, float decay, float decay_bias)
{
    return exponential(rate * softplus(decay + decay_bias));
}

FORMULA float channel_retention(float rate, float decay, float decay_bias, float floor)
{
    return exponential(times_sigmoid(floor, -rate * (decay + decay_bias)));
}

FORMULA float delta_change(float retention, float strength, float value, float recalled)
{
    return fmaf(-retention, recalled, value) * strength;
}

FORMULA float delta_updated(float entry, float retention, float key, float change)
{
    return fmaf(key, change, entry * retention);
}

/* Orders scores as unsigned numbers. NaN stands highest, so a fault is chosen and shows. Never 0. */
FORMULA uint32_t merit_of(float score)
{
    uint32_t bits = float_bits(score), magnitude = bits & FLOAT_MAGNITUDE_BITS, zero = UINT32_C(1) << 31;
    return magnitude > FLOAT_INFINITY_BITS ? UINT32_MAX : bits >> 31 ? zero - magnitude : zero + magnitude;
}
