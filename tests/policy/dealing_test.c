#include "policy/dealing.h"

#include <criterion/criterion.h>

enum { LAYERS = 3, EXPERTS = 64, TOP_K = 8 };

static struct dealing two_ranks(struct rank_capacity first, struct rank_capacity second)
{
    return (struct dealing){LAYERS, EXPERTS, TOP_K, "reuse", NULL, 2, {first, second}};
}

static double second_weight(struct rank_capacity first, struct rank_capacity second)
{
    double weights[2];
    struct dealing dealing = two_ranks(first, second);
    deal_weights(&dealing, weights);
    cr_assert_float_eq(weights[0] + weights[1], 1, 1e-9);
    return weights[1];
}

Test(dealing, weights_follow_whatever_limits_a_rank)
{
    const struct rank_capacity plain = {0, 1, 1e9, 50e9};
    cr_assert_float_eq(second_weight(plain, (struct rank_capacity){0, 1, 3e9, 50e9}), 0.75, 1e-6);
    cr_assert_float_eq(second_weight((struct rank_capacity){1, 1, 0, 10e9}, (struct rank_capacity){1, 1, 0, 40e9}), 0.8,
                       1e-6);
    cr_assert_float_eq(second_weight(plain, (struct rank_capacity){0, 0.1, 3e9, 50e9}), 0.1, 1e-6);
    cr_assert_gt(second_weight(plain, (struct rank_capacity){0.2, 1, 1e9, 50e9}), 0.65);
}

Test(dealing, each_rank_gets_its_part_of_the_use_and_of_the_experts)
{
    float prior[LAYERS][EXPERTS];
    uint64_t takers[LAYERS * EXPERTS];
    uint8_t owners[LAYERS][EXPERTS];
    for (uint32_t i = 0; i < LAYERS * EXPERTS; i++) {
        prior[i / EXPERTS][i % EXPERTS] =
            i % 4 == 0 ? 0.41f : 0.03f; /* dealing in turn would give one all the hot ones */
        takers[i] = 3;
    }
    struct rank_capacity any = {.room_share = 1};
    struct dealing dealing = two_ranks(any, any);
    dealing.prior = *prior;
    cr_assert(deal_experts(&dealing, (double[]){0.25, 0.75}, takers, *owners));
    for (uint32_t layer = 0; layer < LAYERS; layer++) {
        double use = 0, count = 0;
        for (uint32_t expert = 0; expert < EXPERTS; expert++) {
            use += owners[layer][expert] * prior[layer][expert] / TOP_K;
            count += owners[layer][expert];
        }
        cr_assert_float_eq(use, 0.75, 0.03);
        cr_assert_float_eq(count, 48, 2);
    }
}

Test(dealing, an_expert_goes_to_a_taker_with_room_or_to_rank_0)
{
    uint64_t takers[LAYERS * EXPERTS];
    uint8_t owners[LAYERS * EXPERTS];
    for (uint32_t i = 0; i < LAYERS * EXPERTS; i++)
        takers[i] = i % 2 ? 2 : 1;
    struct dealing dealing =
        two_ranks((struct rank_capacity){.room_share = 1}, (struct rank_capacity){.room_share = 0.25});
    cr_assert(deal_experts(&dealing, (double[]){0.1, 0.9}, takers, owners));
    unsigned count = 0;
    for (uint32_t i = 0; i < LAYERS * EXPERTS; i++) {
        cr_assert(i % 2 || owners[i] == 0);
        count += owners[i];
    }
    cr_assert_eq(count, LAYERS * EXPERTS / 4);
}

/* Eight tosses of a coin give its commoner side 1304 / 256 times. */
Test(dealing, the_busiest_rank_has_more_than_its_part)
{
    struct rank_capacity uncached = {0, 1, 1e9, 50e9}, cached = {0.5, 1, 1e9, 50e9};
    struct dealing dealing = two_ranks(uncached, cached);
    struct layer_outlook outlook = deal_outlook(&dealing, (double[]){0.5, 0.5});
    cr_assert_float_eq(outlook.most_used, 1304.0 / 256, 1e-9);
    cr_assert_float_eq(outlook.most_missed, 4, 1e-9);
    cr_assert_float_eq(outlook.hit_rate, 0.5, 1e-9);
}
