#include <criterion/criterion.h>

#include "policy/prefill.h"

/* A token computes for 0.1 s, and a long pass reads for so many seconds. */
static struct prefill_costs costs_reading(double seconds)
{
    return (struct prefill_costs){.token_s = 0.1,
                                  .doubling_position = 1e12,
                                  .absent_bytes = seconds * 1e9,
                                  .chosen_share = 1.0 / 16,
                                  .drive_bytes_per_s = 1e9,
                                  .row_limit = 4000};
}

Test(prefill, a_pass_computes_for_a_minute_or_four_times_its_reading)
{
    struct prefill_costs in_ram = costs_reading(0), streamed = costs_reading(100);
    cr_assert_float_eq((double)prefill_pass_rows(&in_ram, 0, 20000), 600, 1);
    cr_assert_float_eq((double)prefill_pass_rows(&streamed, 0, 20000), 4000, 1);
    cr_assert_eq(prefill_pass_rows(&in_ram, 0, 700), 700);
    in_ram.doubling_position = 10000;
    cr_assert_float_eq((double)prefill_pass_rows(&in_ram, 10000, 20000), 298, 2);
    in_ram.token_s = 1000;
    cr_assert_eq(prefill_pass_rows(&in_ram, 0, 20000), 1);
}

Test(prefill, a_prompt_takes_its_computing_or_a_reading_for_each_pass)
{
    struct prefill_costs fast = costs_reading(10), slow = costs_reading(1000);
    cr_assert_float_eq(prefill_seconds(&fast, 0, 10000), 1000, 1);
    cr_assert_float_eq(prefill_seconds(&slow, 0, 10000), 3000, 1);
    cr_assert_float_eq(prefill_seconds(&slow, 0, 1), 1000.0 / 16, 1);
    cr_assert_eq(prefill_seconds(&slow, 50, 0), 0);
}

Test(prefill, costs_follow_what_is_measured)
{
    struct prefill_costs costs = costs_reading(10);
    for (int layer = 0; layer < 20; layer++)
        prefill_learn(&costs, 0, 1000, 500, 300);
    cr_assert_float_eq(costs.token_s, 0.2, 0.001);
    cr_assert_float_eq(prefill_pass_seconds(&costs, 0, 1000), 500, 1);
    for (int layer = 0; layer < 20; layer++)
        prefill_learn(&costs, 0, 1000, 50, 0);
    cr_assert_float_eq(prefill_pass_seconds(&costs, 0, 1000), 50, 1);
}
