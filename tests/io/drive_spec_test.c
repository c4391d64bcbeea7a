#include <criterion/criterion.h>

#include "io/drive_spec.h"
#include "tests/support/scratch.h"

static struct error error;
static struct drive_spec spec;

static void make_home(void)
{
    scratch_file("ssd/file", "", 0);
    scratch_file("disk@2/file", "", 0);
    setenv("HOME", scratch_path(".").text, 1);
}

TestSuite(drive_spec, .init = make_home);

Test(drive_spec, folders_and_rates_read_as_typed)
{
    static const struct {
        const char *text, *name;
        double bytes_per_s;
    } cases[] = {{"~/ssd/", "/ssd", 0},        {"~/ssd@500M", "/ssd", 500 * MIB}, {"~/ssd/@1.5GB/s", "/ssd", 1.5 * GIB},
                 {"~/ssd@2", "/ssd", 2 * GIB}, {"~/disk@2", "/disk@2", 0},        {"~/disk@2@1m", "/disk@2", MIB}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ASSERT_OK(drive_spec_parse(cases[i].text, &spec, &error));
        cr_assert_str_eq(strrchr(spec.folder, '/'), cases[i].name);
        cr_assert_eq(spec.bytes_per_s, cases[i].bytes_per_s);
    }
}

Test(drive_spec, mistakes_are_named_with_their_cure)
{
    static const char *const cases[][2] = {{"~/ssd@fast", "such as 500M"}, {"~/ssd@0", "1K or more"},
                                           {"~/ssd@", "such as 500M"},     {"~/gone@1G", "\"~/gone\" as a drive"},
                                           {"~/me@home", "is mounted"},    {"~/ssd/file", "the folder that holds"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_neq(drive_spec_parse(cases[i][0], &spec, &error), OK);
        ASSERT_SAYS(error.message, cases[i][1]);
    }
}
