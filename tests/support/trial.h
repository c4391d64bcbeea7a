/* Plays one scenario on a back end and on the reference, and compares what it kept. Failures end the test. */
#pragma once

#include "kernels/ops.h"

/* One playing. It owns the memory that the functions below return, and frees it at the end. */
struct trial {
    struct backend *backend;
    const struct backend_ops *ops;
    uint64_t seed; /* for the next random values */
    void **buffers;
    size_t buffer_count;
    float *kept;
    size_t kept_count, kept_capacity;
};

typedef void scenario(struct trial *trial, const void *parameters);

/* The format describes the case, for the message of a failure. */
void trial_compare(struct backend *backend, scenario *play, const void *parameters, const char *format, ...)
    PRINTF_LIKE(4);

/* Back-end memory with a copy of `host`, which may go at once. */
void *trial_put(struct trial *trial, const void *host, size_t bytes);

/* Back-end memory with every bit set: NaN, as floats and as halves. */
void *trial_poison(struct trial *trial, size_t bytes);

/* Back-end memory with random floats within ±`size`. */
float *trial_floats(struct trial *trial, size_t count, float size);

/* Overwrites one float of back-end memory. */
void trial_set(struct trial *trial, float *at, float value);

/* Adds back-end memory to what is compared. */
void trial_keep(struct trial *trial, const float *values, size_t count);
void trial_keep_halves(struct trial *trial, const void *halves, size_t count);

/* Asserts that two runs of floats have the same bits, but for which NaN they hold. */
void assert_same_floats(const float *got, const float *expected, size_t count, const char *what);
