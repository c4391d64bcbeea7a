#include <criterion/criterion.h>

#include "io/base.h"
#include "io/units.h"

Test(units, sizes_take_the_largest_unit_that_fits)
{
    cr_assert_str_eq(size_text(1).text, "1 byte");
    cr_assert_str_eq(size_text(MIB - 1).text, "1.0 MiB");
    cr_assert_str_eq(size_text(3 * GIB / 2).text, "1.5 GiB");
    cr_assert_str_eq(size_text(UINT64_MAX).text, "16.0 EiB");
}

Test(units, suggested_flags_round_the_safe_way)
{
    cr_assert_str_eq(size_flag_below(100 * MIB - 1).text, "99M");
    cr_assert_str_eq(size_flag_above(100 * MIB + 1).text, "101M");
    cr_assert_str_eq(size_flag_below(13 * GIB - 1).text, "12.5G");
    cr_assert_str_eq(size_flag_above(13 * GIB + 1).text, "13.5G");
}

Test(units, durations_keep_two_units)
{
    cr_assert_str_eq(duration_text(7.6).text, "8 s");
    cr_assert_str_eq(duration_text(200).text, "3 min 20 s");
    cr_assert_str_eq(duration_text(7500).text, "2 h 05 min");
}
