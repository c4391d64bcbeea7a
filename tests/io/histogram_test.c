#include <criterion/criterion.h>

#include "io/histogram.h"

Test(histogram, percentiles_are_close_at_every_scale)
{
    for (uint64_t unit = 1; unit <= 1000000000; unit *= 10) {
        struct histogram histogram = {0};
        cr_assert_eq(histogram_percentile(&histogram, 50), 0);
        for (uint64_t i = 1; i <= 100; i++)
            histogram_add(&histogram, i * unit);
        for (unsigned percent = 1; percent <= 100; percent++)
            cr_assert_float_eq((double)histogram_percentile(&histogram, percent) / (double)(percent * unit), 1, 0.032);
    }
}

Test(histogram, extremes_fall_in_the_outer_buckets)
{
    struct histogram histogram = {0};
    histogram_add(&histogram, 0);
    histogram_add(&histogram, UINT64_MAX);
    cr_assert_eq(histogram_percentile(&histogram, 50), 0);
    cr_assert_gt(histogram_percentile(&histogram, 100), UINT64_C(1000000000000));
}
