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
