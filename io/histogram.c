#include "io/histogram.h"

enum { STEP_COUNT = 1 << HISTOGRAM_STEP_BITS };

/* A bucket's number is a small float: how many low bits were dropped, then the bits that were kept. */
void histogram_add(struct histogram *histogram, uint64_t ns)
{
    ns = MIN(ns, (UINT64_C(1) << HISTOGRAM_RANGE_BITS) - 1);
    uint64_t dropped = (uint64_t)(63 - HISTOGRAM_STEP_BITS - __builtin_clzll(ns | STEP_COUNT));
    histogram->buckets[dropped * STEP_COUNT + (ns >> dropped)]++;
    histogram->count++;
}

static uint64_t middle_of(uint64_t bucket)
{
    uint64_t dropped = MAX(bucket / STEP_COUNT, 1) - 1;
    return (2 * (bucket - dropped * STEP_COUNT) + 1) << dropped >> 1;
}

uint64_t histogram_percentile(const struct histogram *histogram, double percent)
{
    uint64_t seen = 0;
    for (size_t bucket = 0; bucket < COUNT_OF(histogram->buckets); bucket++) {
        seen += histogram->buckets[bucket];
        if (seen > 0 && (double)seen * 100 >= percent * (double)histogram->count)
            return middle_of(bucket);
    }
    return 0;
}
