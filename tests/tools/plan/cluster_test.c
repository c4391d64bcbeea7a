#include <criterion/criterion.h>

#include "tests/support/runs.h"

static struct outcome plan(const char *assumed, const char *flag)
{
    static struct path path;
    if (!path.text[0]) {
        path = scratch_path("m.gguf");
        SLUICE("synth", "qwen3moe", "--preset", "qwen3-30b-a3b", "--layers", "4", "--vocab", "512", "--sparse", "--out",
               path.text);
    }
    return SLUICE("plan", path.text, "-t", "1", "--ram", "300M", "--cache", "2%", "--assume", assumed, flag);
}

/* The processor is timed, so the drive or the link is slow enough for that not to matter. */
Test(machines, more_of_them_gain_unless_the_link_eats_it)
{
    struct outcome two = plan("drive=1M,machines=2,link=10Gbit", "--json"),
                   four = plan("drive=1M,machines=4,link=10", "--json");
    double gain = json_field(two, "predicted.cluster.gain");
    cr_assert(gain > 1.5 && gain < 2.2, "%g", gain);
    cr_assert_gt(json_field(four, "predicted.cluster.gain"), 1.3 * gain);
    cr_assert_gt(json_field(four, "predicted.cluster.hit_rate"), json_field(two, "predicted.cluster.hit_rate"));
    cr_assert_eq(json_field(four, "predicted.cluster.link_bits_s"), 1e10);
    ASSERT_SAYS(four.out, "\"link_eats_gain\": false");
    ASSERT_SAYS(plan("drive=7G,machines=4,link=1Mbit/s", NULL).out, "The link would eat all of the gain");
}

Test(machines, doubtful_values_are_refused)
{
    const char *const doubtful[] = {"machines=4",           "link=1Gbit",          "machines=0,link=1",
                                    "machines=65,link=1",   "machines=2x,link=1",  "machines=2,link=1GB",
                                    "machines=2,link=fast", "machines=2,link=nan", "machines",
                                    "machines=2,link=1GBps"};
    for (size_t i = 0; i < COUNT_OF(doubtful); i++)
        cr_assert_eq(plan(doubtful[i], NULL).exit_status, 2, "%s", doubtful[i]);
}
