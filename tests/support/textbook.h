/* What the tests share that hold kernels to the mathematics in double precision. */
#pragma once

#include <criterion/criterion.h>
#include <math.h>

#include "kernels/ops.h"
#include "tests/support/scratch.h"
#include "tests/support/weights.h"

#define FLOATS_IN(array) (sizeof(array) / (sizeof(float)))

static inline struct backend *open_backend(const char *isa, unsigned thread_count)
{
    struct error error;
    struct backend *backend;
    ASSERT_OK(cpu_backend_open(isa, thread_count, (struct numa_choice){0}, &backend, &error));
    return backend;
}

static inline double worse(double worst, double got, double expected)
{
    return isnan(got - expected) ? INFINITY : fmax(worst, fabs(got - expected));
}

static inline double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}
