/* The formulas of kernels/formulas.h on whole vectors, with the same roundings. Include a vector layer first. */
#pragma once

#include "kernels/formulas.h"

/* For code whose vectors must stay in registers. Emulated or sanitized, they cannot, and it would compile slowly. */
#if defined(EMULATED_INTRINSICS) || defined(__SANITIZE_ADDRESS__)
#define UNROLLED
#define SPECIALISED static
#else
#define UNROLLED _Pragma("GCC unroll 24")
#define SPECIALISED static inline __attribute__((always_inline))
#endif

typedef uint32_t words __attribute__((vector_size(sizeof(floats))));

/* This many vectors hold the partial sums of one sum. */
enum { SUM_VECTORS = SUM_LANES / LANES };

enum { LINE_BYTES = 64 };

/* Into the second-level cache. Unless they are inlined, gcc drops calls of these two for having no effect. */
SPECIALISED void fetch_line(const void *line)
{
    __builtin_prefetch(line, 0, 2);
}

SPECIALISED void fetch_lines(const void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += LINE_BYTES)
        fetch_line((const uint8_t *)start + at);
}

static inline floats load(const float *values)
{
    floats vector;
    memcpy(&vector, values, sizeof vector);
    return vector;
}

static inline void save(float *values, floats vector)
{
    memcpy(values, &vector, sizeof vector);
}

static inline floats magnitudes(floats x)
{
    return (floats)((words)x & FLOAT_MAGNITUDE_BITS);
}

/* exponential() */
static inline floats exponentials(floats x)
{
    /* Adding this rounds a float to a whole number, and leaves that number in the low bits. */
    const float rounder = 0x1.8p23f;
    x = smaller(splat(EXP_HIGHEST), x);
    floats rounded = x * EXP_LOG2_E + rounder, n = rounded - rounder;
    floats r = fused(n, splat(-EXP_LN2_LOW), fused(n, splat(-EXP_LN2_HIGH), x));
    floats series = splat(EXP_LEADING_TERM);
#define HORNER_STEP(term) series = fused(series, r, splat(term));
    EXP_TERMS(HORNER_STEP)
#undef HORNER_STEP
    return if_less(x, splat(EXP_LOWEST), splat(0), series * (floats)(((words)rounded + 127) << 23));
}

/* times_sigmoid() */
static inline floats times_sigmoids(floats values, floats x)
{
    return values / (1.0f + exponentials(-x));
}

/* capped() */
static inline floats capped_lanes(floats values, float limit)
{
    floats growth = exponentials(values * (2.0f / limit));
    return if_less(magnitudes(values), splat(INFINITY), (growth - 1.0f) / (growth + 1.0f) * limit, values);
}

/* activated() */
SPECIALISED floats activated_lanes(enum activation activation, floats gate, floats up)
{
    floats clamp = splat(activation == ACTIVATION_BOUNDED ? ACTIVATION_BOUND : ACTIVATION_CLAMP);
    switch (activation) {
    case ACTIVATION_GELU:
        return times_sigmoids(gate, gate * fused(gate * gate, splat(GELU_CUBIC), splat(GELU_LINEAR))) * up;
    case ACTIVATION_CLAMPED:
        gate = smaller(clamp, gate);
        return times_sigmoids(gate, gate * CLAMPED_STEEPNESS) * (larger(-clamp, smaller(clamp, up)) + 1.0f);
    case ACTIVATION_BOUNDED:
        gate = smaller(clamp, gate);
        return times_sigmoids(gate, gate) * larger(-clamp, smaller(clamp, up));
    case ACTIVATION_SITU:
        return times_sigmoids(capped_lanes(gate, SITU_GATE_CAP), gate) * capped_lanes(up, SITU_UP_CAP);
    case ACTIVATION_SIGMOID:
        return times_sigmoids(up, gate);
    default:
        return times_sigmoids(gate, gate) * up;
    }
}

/* softplus() */
static inline floats softpluses(floats x)
{
    floats small = exponentials(-magnitudes(x)), s = small / (2.0f + small), series = splat(LOG_LEADING_TERM);
#define HORNER_STEP(term) series = fused(series, s * s, splat(term));
    LOG_TERMS(HORNER_STEP)
#undef HORNER_STEP
    return larger(x, splat(0)) + series * s;
}
