#include <criterion/criterion.h>

#include "io/base.h"
#include "policy/predict.h"

Test(predict, hit_rates_follow_the_trace_and_end_at_0_and_1)
{
    cr_assert_float_eq(predict_hit_rate("reuse", 0.02, 128, 8), 0.241, 0.002);
    cr_assert_float_eq(predict_hit_rate("layer-lru", 0.1, 128, 8), 0.545, 0.002);
    cr_assert_float_eq(predict_hit_rate("lru", 0.05, 128, 8), 0, 0.002);
    cr_assert_eq(predict_hit_rate("reuse", 0, 128, 8), 0);
    cr_assert_eq(predict_hit_rate("reuse", 1, 896, 16), 1);
}

/* One layer, whose tokens go round four of ten experts. A miss takes a second to read, and a token 0.2 s to compute,
 * half of it in the trunk. With no cache the unaided bound is thus 1.1 s. */
static void predict_for_a_cycle(struct curve_point *points, size_t count)
{
    static const uint64_t expert_bytes[] = {1000};
    struct routed_token tokens[12] = {0};
    uint32_t choices[COUNT_OF(tokens)];
    for (uint32_t t = 0; t < COUNT_OF(tokens); t++) {
        tokens[t].is_prompt = t < 4;
        choices[t] = 6 + t % 4;
    }
    struct curve_setup setup = {
        .routing = &(struct routing){1, 10, 1, COUNT_OF(tokens), tokens, choices},
        .policy = "lru",
        .expert_bytes = expert_bytes,
        .trunk_s = 0.1,
        .experts_s = 0.1,
        .drive_bytes_per_s = 1000,
    };
    cr_assert(predict_curve(&setup, points, count));
}

Test(predict, with_nothing_measured_the_curve_is_the_unaided_bound)
{
    struct curve_point points[] = {{.share = 0}, {.share = 0.4}};
    predict_for_a_cycle(points, COUNT_OF(points));
    cr_assert_eq(points[0].missed_bytes, 1000);
    cr_assert_float_eq(points[0].tok_s, 1 / 1.1, 1e-9);
    cr_assert_float_eq(points[0].ceiling_tok_s, 1, 1e-9);
    cr_assert_float_eq(points[0].doubled_tok_s, 1 / 0.6, 1e-9);
    cr_assert_eq(points[1].hit_rate, 1, "the warm-up is not scored");
    cr_assert_float_eq(points[1].tok_s, 5, 1e-9);
}

Test(predict, a_measurement_corrects_the_sizes_that_miss_and_no_others)
{
    struct curve_point points[] = {{.share = 0, .measured_tok_s = 0.5}, {.share = 0.2}, {.share = 1}};
    predict_for_a_cycle(points, COUNT_OF(points));
    cr_assert_float_eq(points[0].tok_s, 0.5, 1e-9);
    cr_assert_float_eq(points[1].tok_s, 0.5, 1e-9);
    cr_assert_float_eq(points[2].tok_s, 5, 1e-9);
}

Test(predict, no_prediction_passes_the_ceiling)
{
    struct curve_point points[] = {{.share = 0, .measured_tok_s = 3}, {.share = 0.2}};
    predict_for_a_cycle(points, COUNT_OF(points));
    cr_assert_float_eq(points[1].tok_s, 1, 1e-9);
    cr_assert_float_eq(points[1].doubled_tok_s, 1.1 / 0.6, 1e-9, "the same share of its unaided bound");
}

static const struct running_pace slow_pace = {.policy = "reuse",
                                              .expert_count = 128,
                                              .top_k = 8,
                                              .cache_share = 0.1,
                                              .hit_rate = 0.5,
                                              .used_bytes = 1e9,
                                              .compute_s = 0.1,
                                              .wait_s = 0.2,
                                              .drive_bytes_per_s = 2e9};

Test(predict, a_pace_gives_a_curve_through_itself_from_the_drive_to_computing)
{
    cr_assert_float_eq(predict_from_pace(&slow_pace, 0.1), 0.3, 1e-9);
    cr_assert_float_eq(predict_from_pace(&slow_pace, 0), 0.5, 1e-9);
    cr_assert_float_eq(predict_from_pace(&slow_pace, 1), 0.1, 1e-9);
    for (int percent = 1; percent <= 100; percent++)
        cr_assert_lt(predict_from_pace(&slow_pace, percent / 100.0),
                     predict_from_pace(&slow_pace, (percent - 1) / 100.0));
}

Test(predict, a_pace_without_misses_takes_the_drives_rate)
{
    struct running_pace pace = slow_pace;
    pace.cache_share = pace.hit_rate = 1;
    pace.wait_s = 0;
    cr_assert_float_eq(predict_from_pace(&pace, 0), 0.6, 1e-9);
}
