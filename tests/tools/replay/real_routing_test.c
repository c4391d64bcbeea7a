#include <criterion/criterion.h>
#include <stdio.h>
#include <unistd.h>

#include "policy/replay.h"
#include "tests/support/scratch.h"
#include "tools/trace.h"

static struct error error;
static struct routing routing;

static void read_shared(const char *name)
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/%s.trace.gz", source_path("../shared/traces").text, name);
    if (access(path, R_OK) != 0)
        cr_skip_test("../shared/traces is not there");
    ASSERT_OK(trace_read(path, &routing, &error));
}

static double percent_of(const char *policy, double share, uint32_t history_count)
{
    struct replay_setup setup = {policy, replay_capacity(&routing, share), 0, history_count, .prior = NULL};
    struct replay_score score;
    cr_assert(replay(&routing, &setup, &score));
    return 100.0 * (double)score.hit_count / (double)score.lookup_count;
}

Test(real_routing, hit_rates_match_those_of_another_simulator)
{
    read_shared("qwen3-30b-a3b");
    cr_assert_float_eq(percent_of("lru", 0.1, 14), 49.3, 0.1);
    cr_assert_float_eq(percent_of("layer-lru", 0.05, 14), 37.6, 0.1);
    cr_assert_float_eq(percent_of(REPLAY_BELADY, 0.05, 14), 56.0, 0.1);
    trace_free(&routing);
}

Test(real_routing, reuse_lies_between_layer_lru_and_belady)
{
    static const char *const names[] = {"qwen3-30b-a3b-generated", "hy3-reap", "kimi-linear-48b", "olmoe-1b-7b"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        read_shared(names[i]);
        double reuse = percent_of("reuse", 0.05, 0);
        cr_assert_gt(reuse, percent_of("layer-lru", 0.05, 0) + 4, "%s", names[i]);
        cr_assert_lt(reuse, percent_of(REPLAY_BELADY, 0.05, 0), "%s", names[i]);
        trace_free(&routing);
    }
}
