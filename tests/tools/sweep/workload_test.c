/* What a workload makes up for simulated drafts. */
#include <criterion/criterion.h>

#include "tools/bench/workload.h"

Test(workload, drafts_are_right_as_often_as_asked_whatever_came_before)
{
    enum { COUNT = 20000 };
    for (int tenths = 0; tenths <= 10; tenths += 5) {
        struct workload workload = {.vocabulary_size = 3, .seed = 1, .acceptance = tenths / 10.0};
        double right_count = 0, pair_count = 0;
        for (uint64_t index = 0, was_right = 0; index < COUNT; index++) {
            bool is_right = workload_draft(&workload, index) == workload_token(&workload, index);
            right_count += is_right;
            pair_count += is_right && was_right;
            was_right = is_right;
        }
        cr_assert_float_eq(right_count / COUNT, workload.acceptance, 0.015);
        cr_assert_float_eq(pair_count / COUNT, workload.acceptance * workload.acceptance, 0.015);
    }
}

Test(workload, a_wrong_draft_is_routed_as_a_distant_token_of_its_request)
{
    struct routed_token tokens[62] = {[40].starts_request = true, [60].starts_request = true};
    struct workload workload = {.routing = {.token_count = COUNT_OF(tokens), .tokens = tokens}};
    for (uint64_t draw = 0; draw < 100; draw++) {
        uint64_t other = workload_elsewhere(&workload, 62 + 50, draw);
        cr_assert((other >= 40 && other <= 45) || (other >= 55 && other < 60));
        cr_assert_eq(workload_elsewhere(&workload, 61, draw), 60);
    }
}
