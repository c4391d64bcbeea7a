/* Counts durations, for their percentiles. A zeroed histogram is empty; one thread at a time may use it. */
#pragma once

#include "io/base.h"

/* Each doubling is cut into 16 buckets, up to 2^40 ns (18 minutes). */
enum { HISTOGRAM_STEP_BITS = 4, HISTOGRAM_RANGE_BITS = 40 };

struct histogram {
    uint64_t count;
    uint64_t buckets[(HISTOGRAM_RANGE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS];
};

void histogram_add(struct histogram *histogram, uint64_t ns);

/* The duration that `percent` (0 to 100) of all did not exceed, to within about 3%; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, double percent);
