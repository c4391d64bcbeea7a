#include <criterion/criterion.h>

#include "policy/drive_choice.h"

static void read_for(struct gauge *gauge, unsigned seconds, double bytes_per_s)
{
    for (unsigned i = 0; i < 40 * seconds; i++)
        gauge_add(gauge, (uint64_t)(bytes_per_s / 40), 1.0 / 40);
}

Test(drive_choice, the_gauge_notices_a_sag_but_not_a_dip)
{
    struct gauge gauge = gauge_start(2e9);
    read_for(&gauge, 10, 3e9);
    read_for(&gauge, 1, 5e8);
    cr_assert_not(gauge_has_sagged(&gauge));
    read_for(&gauge, 10, 5e8);
    cr_assert(gauge_has_sagged(&gauge));
}

Test(drive_choice, a_read_goes_where_it_finishes_first_or_to_a_drive_long_idle)
{
    struct drive_load loads[] = {{1e8, 0, 0}, {1e9, 0, 0}};
    cr_assert_eq(choose_drive(loads, 3, 100000), 1);
    cr_assert_eq(choose_drive(loads, 1, 100000), 0);
    loads[1].queued_bytes = 10000000;
    cr_assert_eq(choose_drive(loads, 3, 100000), 0);
    loads[1].idle_seconds = 60;
    cr_assert_eq(choose_drive(loads, 3, 100000), 1);
}
