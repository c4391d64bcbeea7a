/* What every policy promises, and what sets them apart. */
#include <criterion/criterion.h>
#include <string.h>

#include "io/base.h"
#include "policy/eviction.h"

enum { LAYERS = 3, EXPERTS = 16, TOP_K = 2, TOTAL = LAYERS * EXPERTS };

static struct eviction *policy;
static bool held[TOTAL]; /* what a cache that follows the policy would hold */
static float prior[TOTAL];
static uint64_t draw_count;

static uint32_t draw(uint32_t limit)
{
    return scramble(draw_count++) % limit;
}

static bool keeps(uint32_t index)
{
    return policy->ops->keeps(policy, index / EXPERTS, index % EXPERTS);
}

static bool adopt(uint32_t index)
{
    return held[index] = policy->ops->adopt(policy, index / EXPERTS, index % EXPERTS);
}

static void note_drop(void *context, uint32_t layer, uint32_t expert)
{
    (void)context;
    if (!held[layer * EXPERTS + expert])
        cr_assert_fail("expert %u of layer %u was dropped, but was not kept", expert, layer);
    held[layer * EXPERTS + expert] = false;
}

static void destroy(void)
{
    if (policy)
        policy->ops->destroy(policy);
}

/* The prior favours the lowest indices, so all pins fall on the first layers. */
static void create(const char *name, uint32_t capacity, uint32_t pin_count)
{
    destroy();
    memset(held, 0, sizeof held);
    for (uint32_t i = 0; i < TOTAL; i++)
        prior[i] = 0.9f / (float)(i + 1);
    struct eviction_setup setup = {LAYERS, EXPERTS, TOP_K, capacity, note_drop, NULL, prior, pin_count, NULL};
    policy = eviction_create(name, &setup);
    cr_assert_not_null(policy);
}

static void route(uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    bool before[TOTAL];
    memcpy(before, held, sizeof held);
    policy->ops->route(policy, layer, choices, token_count);
    for (uint32_t i = 0; i < token_count * TOP_K; i++) {
        uint32_t index = layer * EXPERTS + choices[i];
        held[index] |= !before[index] && keeps(index);
    }
}

static void route_at_random(uint32_t layer, uint32_t token_count)
{
    uint32_t choices[8 * TOP_K] = {0};
    for (uint32_t t = 0; t < token_count; t++) {
        choices[TOP_K * t] = draw(EXPERTS);
        choices[TOP_K * t + 1] = (choices[TOP_K * t] + 1 + draw(EXPERTS - 1)) % EXPERTS;
    }
    route(layer, choices, token_count);
}

static uint32_t checked_count(void)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < TOTAL; i++) {
        if (held[i] != keeps(i))
            cr_assert_fail("expert %u came or went unannounced", i);
        count += held[i];
    }
    return count;
}

static void act_at_random(uint32_t *capacity)
{
    uint32_t action = draw(20), index = draw(TOTAL), count = checked_count();
    if (action == 0) {
        policy->ops->resize(policy, *capacity = draw(TOTAL + 2));
    } else if (action == 1) {
        policy->ops->forget(policy, index / EXPERTS, index % EXPERTS);
        held[index] = false;
    } else if (action < 5) {
        adopt(index);
        cr_assert_geq(checked_count(), count);
    } else {
        route_at_random(index / EXPERTS, action < 9 ? draw(9) : 1);
    }
}

TestSuite(eviction, .fini = destroy);

Test(eviction, knows_its_names)
{
    cr_assert_str_eq(eviction_name(0), "reuse");
    cr_assert(eviction_exists("lru") && eviction_exists("layer-lru"));
    cr_assert_not(eviction_exists("belady"), "no live cache knows the future");
    cr_assert_null(eviction_create("fifo", &(struct eviction_setup){0}));
}

Test(eviction, stays_within_its_capacity_and_tells_of_every_drop)
{
    for (size_t i = 0; eviction_name(i / 2); i++) {
        uint32_t capacity = 12;
        create(eviction_name(i / 2), capacity, i % 2 ? 7 : 0);
        for (int step = 0; step < 3000; step++) {
            act_at_random(&capacity);
            if (checked_count() > capacity)
                cr_assert_fail("%s keeps more than %u", eviction_name(i / 2), capacity);
        }
    }
}

Test(eviction, adopts_as_many_as_fit)
{
    for (size_t i = 0; eviction_name(i / 2); i++) {
        for (uint32_t capacity = 0; capacity <= TOTAL; capacity++) {
            create(eviction_name(i / 2), capacity, i % 2 ? 7 : 0);
            for (uint32_t index = 0; index < TOTAL; index++)
                adopt(index);
            cr_assert_eq(checked_count(), capacity);
        }
    }
}

Test(eviction, an_adopted_expert_goes_before_one_that_was_used)
{
    for (size_t i = 0; eviction_name(i); i++) {
        create(eviction_name(i), 5 * LAYERS, 0);
        route(0, (uint32_t[]){14, 15}, 1);
        for (int t = 0; t < 3000; t++)
            route(0, (uint32_t[]){12, 13}, 1);
        cr_assert(adopt(0));
        for (uint32_t index = EXPERTS; index < TOTAL; index++)
            adopt(index);
        route(0, (uint32_t[]){12, 11}, 1);
        cr_assert(keeps(11) && keeps(14) && keeps(15), "%s", eviction_name(i));
    }
}

Test(eviction, pins_stay_through_any_routing_and_shrink_coldest_first)
{
    for (size_t i = 0; eviction_name(i); i++) {
        create(eviction_name(i), 6, 3);
        route(0, (uint32_t[]){0, 2}, 1);
        cr_assert(!keeps(1) && adopt(1));
        for (uint32_t step = 0; step < 300; step++)
            route_at_random(step % LAYERS, 1);
        cr_assert(keeps(0) && keeps(1) && keeps(2));
        policy->ops->resize(policy, 2);
        cr_assert(keeps(0) && keeps(1) && checked_count() == 2);
    }
}

Test(eviction, a_long_prompt_leaves_its_favourites_and_not_its_last_strays)
{
    enum { TOKENS = 5000 };
    static uint32_t choices[TOKENS][TOP_K];
    for (uint32_t t = 0; t < TOKENS; t++) {
        choices[t][0] = t + 1 < TOKENS ? 14 + t % 2 : 13;
        choices[t][1] = draw(13);
    }
    create("reuse", 2 * LAYERS, 0);
    for (uint32_t layer = 0; layer < LAYERS; layer++)
        route(layer, choices[0], TOKENS);
    for (uint32_t layer = 0; layer < LAYERS; layer++)
        cr_assert(keeps(layer * EXPERTS + 14) && keeps(layer * EXPERTS + 15), "layer %u", layer);
}

Test(eviction, takes_modest_memory_for_the_largest_models)
{
    cr_assert_lt(eviction_bytes(92, 896), 40 * MIB);
}
